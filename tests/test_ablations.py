"""Each row of the table in "What the vectors do": spoil the vectors, and see what changes."""

from contextlib import suppress
from itertools import permutations

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from minigrid.wrappers import RGBImgPartialObsWrapper

import hdcml as hd
from hdcml.agent import programs
from hdcml.agent.kitchen import Kitchen, perceive_kitchen
from hdcml.minigrid import FirstPerson
from hdcml.orchestration.rounds import Orchestration

GRID = nx.grid_2d_graph(5, 5)
PAIRS = list(permutations(GRID, 2))
STEPS = [(u, (v[0] - u[0], v[1] - u[1]), v) for u, v in GRID.to_directed().edges]


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def scramble_schemas(monkeypatch, rng):
    "Call it, and from then on every vector that a schema encoder makes is nonsense."
    filler = hd.SchemaEncoder.filler
    return lambda: monkeypatch.setattr(hd.SchemaEncoder, "filler", lambda *a: rng.permutation(filler(*a)))


@pytest.fixture
def scramble_broadcasts(monkeypatch, rng):
    "Call it, and from then on every broadcast is nonsense by the time that it is heard."
    listen = Orchestration.listen

    def deaf(self, broadcast, *rest):
        return listen(self, rng.permutation(broadcast), *rest)

    return lambda: monkeypatch.setattr(Orchestration, "listen", deaf)


def routes(cml):
    found = {}
    for pair in PAIRS:
        with suppress(hd.PlanningError):
            found[pair] = cml.plan(*pair)
    return found


def test_cleanup_reads_a_record_from_its_vector(rng):
    words, roles = hd.Codebook.random(range(50), rng=rng), hd.random_vectors(5, rng=rng)
    record = hd.bundle(hd.bind(roles, words.vectors[:5]))
    assert [match.label for match in words.cleanup_many(hd.bind(roles, record))] == list(range(5))
    assert not any(words.cleanup_many(hd.bind(roles, rng.permutation(record))))


def test_a_calculated_cml_plans_alike_with_one_bit_for_a_node(rng):
    intact, spoiled = (routes(hd.CML.from_graph(GRID, d, rng=rng)) for d in (1000, 1))
    assert intact == spoiled and len(intact) == len(PAIRS)


def test_the_states_cancel_from_eq_7(rng):
    first, second = (hd.CML.from_graph(GRID, rule="pinv", rng=rng) for _ in range(2))
    for pair in PAIRS[::7]:
        assert first.utilities(*pair).utility.any()
        np.testing.assert_allclose(first.utilities(*pair).utility, second.utilities(*pair).utility, atol=1e-9)


@pytest.mark.parametrize("rule", [None, "pinv", "readout"])
def test_a_trained_cml_is_lost_without_its_actions(rng, rule):
    cml = hd.CML.train(GRID, rule=rule, rng=rng)
    assert len(routes(cml)) > 0.9 * len(PAIRS)
    for A in (0 * cml.A, rng.permuted(cml.A, axis=0)):
        assert len(routes(cml.with_matrices(A=A))) < len(PAIRS) / 3


def test_counts_decide_what_a_calculated_cml_learns_and_risks(rng):
    slips = [(u, way, v if rng.random() < 0.7 else u) for u, way, v in 20 * STEPS]
    intact, spoiled = (hd.CML.from_transitions(slips[:400], d, rng=rng) for d in (1000, 1))
    before = routes(intact)
    assert routes(intact.learn(slips[400:])) == routes(spoiled.learn(slips[400:])) != before


def test_a_trained_cml_holds_its_chances_in_its_actions(rng):
    steps = [("s", name, end) for name, wins in [("bold", 3), ("safe", 9)] for end in "g" * wins + "x" * 3]
    cml = hd.CML.from_walks(steps, rng=rng)
    assert cml.step("s", "g").action == "safe"
    assert cml.with_matrices(A=cml.A[:, ::-1]).step("s", "g").action == "bold"


def test_shared_actions_give_the_short_cuts_and_two_dimensions_would_do(rng):
    comb = [(u, way, v) for u, way, v in STEPS if u[0] == v[0] or u[1] == 0]
    cml, flat = (hd.CML.from_walks(comb, d, shared_actions=True, rng=rng) for d in (1000, 2))
    assert len(cml.plan((0, 4), (4, 4))) == 4 < len(hd.CML.from_walks(comb, rng=rng).plan((0, 4), (4, 4)))
    assert routes(cml) == routes(flat)
    assert len(routes(cml.with_matrices(A=rng.permuted(cml.A, axis=0)))) < len(PAIRS) / 3


def test_the_readout_holds_the_routes(rng):
    cml = hd.CML.from_graph(GRID, rule="readout", rng=rng)
    assert len(routes(cml)) == len(PAIRS)
    assert len(routes(cml.with_matrices(R=rng.permuted(cml.R, axis=1)))) < len(PAIRS) / 3


def test_a_vector_names_the_goal_of_a_module(rng):
    cml = hd.CML.from_graph(nx.path_graph(5), rng=rng)
    goal, here = cml.states[4], cml.states[2]
    assert cml.recognize(cml(hd.flip(goal, 0.3, rng=rng), here)).label == 3
    assert not cml(rng.permutation(goal), here).any()


@pytest.mark.parametrize("method", ["monolithic", "partial", "mapping", "composite", "stacked"])
def test_vectors_carry_the_orders_of_an_orchestration(rng, scramble_broadcasts, method):
    assert len(hd.solve_hanoi("1111", "2222", method, rng=rng).moves) == 15
    scramble_broadcasts()
    with pytest.raises(hd.OrchestrationError):
        hd.solve_hanoi("1111", "2222", method, rng=rng)


@pytest.mark.parametrize("level", range(2))
def test_vectors_carry_the_orders_on_each_level_of_a_system(rng, level):
    arm, base = (hd.CML.from_graph(nx.path_graph(9), rng=rng) for _ in range(2))
    inner = hd.CompositeHierarchy.from_modules({"arm": arm})
    robot = hd.CompositeHierarchy.from_modules({"inner": inner, "base": base})
    assert robot.run(((0,), 0), ((8,), 8)).states[-1] == {"inner": (8,), "base": 8}
    spoiled = (inner, robot)[level]
    spoiled.broadcasts = hd.Codebook.random(spoiled.broadcasts.labels, rng=rng)
    with pytest.raises(hd.OrchestrationError):
        robot.run(((0,), 0), ((8,), 8))


def test_the_top_graph_and_no_vector_chooses_the_orders(rng):
    first, second = (hd.solve_hanoi("1231", "3312", d=d, rng=rng).states for d in (1000, 3000))
    assert first == second == hd.solve_hanoi("1231", "3312", "flat", d=1, rng=rng).states


def test_vectors_say_what_a_sample_is(rng):
    kinds = np.arange(200) % 10
    samples = rng.normal(size=(10, 20))[kinds] + rng.normal(0, 0.3, (200, 20))
    examples, queries = np.split(hd.FeatureEncoder(rng=rng).fit_transform(samples), 2)

    def right(stored):
        matches = hd.Prototypes(-1).add_many(kinds[:100], stored).cleanup_many(queries)
        return np.mean([match.label for match in matches] == kinds[100:])

    assert right(examples) > 0.95 and right(rng.permuted(examples, axis=1)) < 0.3


def test_symbols_decide_recall_and_vectors_decide_guess_and_nearest(rng, scramble_schemas):
    things = [
        {name: int(rng.integers(1000)) for name in ("kind", "colour", "size", "weight")} for _ in range(30)
    ]

    def right():
        memory = hd.SchemaMemory(
            hd.SchemaEncoder(rng=rng), [hd.Schema(x, "push", i) for i, x in enumerate(things)]
        )
        novel = [thing | {"colour": "new"} for thing in things]
        answers = [
            [memory.recall(thing, "push") for thing in things],
            [memory.guess(thing, "push") for thing in novel],
            [memory.nearest(memory.encoder.encode_pair(thing, "push"))[0] for thing in novel],
        ]
        return [sum(bool(x) and x.result == i for i, x in enumerate(row)) for row in answers]

    assert right() == [30, 30, 30]
    scramble_schemas()
    recalled, *by_similarity = right()
    assert recalled == 30 and max(by_similarity) < 8


def test_distance_decides_a_pose_and_vectors_decide_a_sensed_value(rng, scramble_schemas, monkeypatch):
    sense, near = hd.FeatureEncoder(width=0.2, rng=rng).fit([[0, 0], [1, 1]]), {(1.1, 0.0): {"kind": "wall"}}

    def recalled():
        encoder = hd.SchemaEncoder(pose_tolerance=0.25, features={"look": sense}, rng=rng)
        memory = hd.SchemaMemory(encoder)
        memory.add({}, "walk", "bump", {(1.0, 0.0): {"kind": "wall"}})
        memory.add({"look": [0.5, 0.5]}, "read", "seven")
        return [bool(memory.recall({}, "walk", near)), bool(memory.recall({"look": [0.51, 0.5]}, "read"))]

    assert recalled() == [True, True]
    scramble_schemas()
    transform = hd.FeatureEncoder.transform
    monkeypatch.setattr(hd.FeatureEncoder, "transform", lambda *a: rng.permuted(transform(*a), axis=-1))
    assert recalled() == [True, False]


def test_the_agent_learns_and_acts_the_same_without_vectors(scramble_schemas, monkeypatch):
    def life():
        cook = hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), steps=1000)
        episode = cook.run(Kitchen(), seed=1)
        assert episode.success
        return cook.memory.to_frame().to_dict(), [step.action for step in episode.steps]

    intact = life()
    scramble_schemas()
    monkeypatch.setattr("hdcml.agent.planner.STATE_DIMENSION", 1)
    assert life() == intact


def solved(agent, level, **goal):
    return sum(agent.run(level, layout, 50, **goal).success for layout in range(5))


def test_vectors_say_what_the_agent_sees():
    level, rng = RGBImgPartialObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")), np.random.default_rng(0)
    agent = hd.SchemaAgent(FirstPerson(), rng=rng).learn(level, 600)
    assert solved(agent, level) == 5
    known, agent.prototypes = agent.prototypes, hd.Prototypes(agent.prototypes.threshold)
    for thing in known:
        agent.prototypes.add(thing, rng.permuted(known[thing], axis=1))
    assert solved(agent, level) == 0


def test_a_vector_carries_the_agents_mission(monkeypatch):
    level, rng = gym.make("MiniGrid-DoorKey-5x5-v0"), np.random.default_rng(0)
    agent, unbind = hd.SchemaAgent(FirstPerson(), rng=rng).learn(level, 600), programs.unbind_program
    assert solved(agent, level, goal="pick up a key") == 5
    monkeypatch.setattr(programs, "unbind_program", lambda x, words: unbind(rng.permutation(x), words))
    assert solved(agent, level, goal="pick up a key") == 0
