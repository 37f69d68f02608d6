"""The matrices decide, learning carries on, and chance is weighed: each against an independent oracle."""

import copy
import itertools
import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph

import hdcml as hd
from hdcml.cml.module import drive
from hdcml.cml.rules import RULES

MAKERS = [hd.CML.from_walks, hd.CML.from_transitions]


def share_arriving(cml):
    arrived = 0
    for start, goal in (pairs := list(itertools.permutations(cml.states, 2))):
        try:
            plan = cml.plan(start, goal)
        except hd.PlanningError:
            continue
        assert set(itertools.pairwise(plan.nodes)) <= set(cml.graph.edges())
        arrived += 1
    return arrived / len(pairs)


def ring_steps(n, times=1):
    return [(i, turn, (i + turn) % n) for i in range(n) for turn in (1, -1)] * times


# The matrices decide


@pytest.mark.parametrize("rule", [None, *RULES])
def test_every_rule_is_lost_without_its_actions(rule):
    cml = hd.CML.train(nx.grid_2d_graph(4, 4), 256, rule=rule, rng=0)
    assert share_arriving(cml) == share_arriving(cml.with_matrices(cml.S, cml.A)) == 1
    for spoiled in (0 * cml.A, np.random.default_rng(0).permutation(cml.A, axis=1)):
        assert share_arriving(cml.with_matrices(A=spoiled)) < 0.3


@pytest.mark.parametrize("make", [hd.CML.train, hd.CML.from_graph])
@pytest.mark.parametrize("d", [100, 1000])
def test_four_bits_change_no_plan_even_with_more_nodes_than_dimensions(make, d):
    cml = make(hd.hanoi_graph(5), d, rng=0)
    coarse = cml.with_matrices(hd.quantize(cml.S, 4), hd.quantize(cml.A, 4))
    for pair in itertools.product(cml.states.labels[::17], repeat=2):
        assert coarse.plan(*pair) == cml.plan(*pair)


@pytest.mark.parametrize("noise", [0.1, 0.4, 1])
def test_predictions_are_equation_2_and_cleanup(noise):
    cml, rng = hd.CML.train(nx.gnm_random_graph(40, 90, seed=0), 100, rng=0), np.random.default_rng(0)
    noisy = cml.with_matrices(A=cml.A + rng.normal(0, noise, cml.A.shape))
    literal = hd.similarity((noisy.S @ noisy.G.T + noisy.A).T, noisy.S.T).argmax(axis=1)
    np.testing.assert_array_equal(noisy.map.predicted.heads, literal)


def test_a_local_lesion_is_routed_round_and_heals_with_use():
    cml = hd.CML.from_walks(ring_steps(9), rng=0)
    A = cml.A.copy()
    A[:, cml.graph.edges().index((0, 1))] = 0
    hurt = cml.with_matrices(A=A)
    assert len(hurt.plan(0, 1)) == 8 and len(cml.plan(0, 1)) == 1
    assert len(hurt.learn([(0, 1, 1)] * 3).plan(0, 1)) == 1
    with pytest.raises(hd.PlanningError, match="mispredict"):
        cml.with_matrices(A=0 * A).plan(0, 1)


@pytest.mark.parametrize("method", ["monolithic", "partial", "mapping", "composite", "stacked"])
def test_hanoi_is_not_solved_by_rings_without_actions(method, monkeypatch):
    assert len(hd.solve_hanoi("111", "222", method=method, rng=0).moves) == 7
    train = hd.CML.train

    def lesioned(*arguments, **options):
        cml = train(*arguments, **options)
        return cml.with_matrices(A=0 * cml.A)

    monkeypatch.setattr(hd.CML, "train", lesioned)
    with pytest.raises((hd.PlanningError, hd.OrchestrationError)):
        hd.solve_hanoi("111", "222", method=method, rng=0)


@pytest.mark.parametrize("make", [hd.CML.train, hd.CML.from_graph])
def test_the_matrices_are_read_only_and_copied(make):
    cml = make(nx.path_graph(4), rng=0)
    for matrix in (cml.S, cml.A):
        with pytest.raises(ValueError, match="read-only"):
            matrix[:] = 0
    S, A = cml.S.astype(np.float32, order="F"), cml.A.astype(np.float32, order="F")
    other = cml.with_matrices(S, A)
    S[:], A[:] = 0, 0
    np.testing.assert_allclose(other.A, cml.A, atol=1e-7)
    assert cml.with_matrices(A=cml.A).states is cml.states


def test_the_rule_does_not_change_the_training():
    graph = nx.grid_2d_graph(6, 6)
    plain, asked = hd.CML.train(graph, rng=0), hd.CML.train(graph, rule="hebbian", rng=0)
    changed = plain.with_rule("hebbian")
    assert plain.states == asked.states
    assert all(asked.plan(*pair) == changed.plan(*pair) for pair in itertools.permutations(graph, 2))


@pytest.mark.parametrize("prescribed", [False, True])
def test_rates_epochs_and_states_are_those_of_the_printed_rule(prescribed):
    graph, d, given = nx.cycle_graph(6), 64, hd.random_vectors(6, 64, rng=1)
    options = {"states": given} if prescribed else {"state_rate": 0.2}
    cml = hd.CML.train(graph, d, action_rate=0.3, epochs=7, rng=0, **options)
    noise = np.random.default_rng(0).standard_normal((18, d), np.float32)
    S, A = given / 8 if prescribed else 0.1 * noise[:6], noise[6:]
    for _ in range(7):
        errors = S[cml.graph.heads] - S[cml.graph.tails] - A
        A = A + 0.3 * errors
        np.subtract.at(S, cml.graph.heads, 0.2 * errors * (not prescribed))
        S /= np.linalg.norm(S, axis=1, keepdims=True)
    np.testing.assert_allclose(np.hstack([cml.S, cml.A]), np.vstack([S, A]).T, atol=1e-4)
    assert len(cml.history) == 7 and share_arriving(hd.CML.train(graph, epochs=0, rng=0)) < 1


@pytest.mark.parametrize("make", MAKERS)
def test_steps_on_prescribed_states(make):
    book = hd.Codebook.random("cab", rng=0)
    cml = make([("a", "go", "b"), ("a", "go", "a"), ("b", "go", "c")], states=book)
    assert cml.states is book and cml.outcomes("a", "go") == {"a": 0.5, "b": 0.5}
    new = hd.random_vectors(1, rng=1)[0]
    cml.learn(("c", "go", "d"), states={"d": new})
    assert (cml.states["d"] == new).all() and cml.plan("a", "d").nodes == list("abcd")


# It keeps learning


def random_world(rng, n, spread):
    """{(state, action): (results, chances, cost)}; the last state is a dead end."""
    return {
        (state, action): (
            rng.choice(n, size, replace=False),
            rng.dirichlet([2] * size),
            int(rng.integers(1, 5)),
        )
        for state, action in itertools.product(range(n - 1), "abc")
        for size in [rng.integers(1, spread + 1)]
    }


def random_steps(world, rng, count):
    pairs = list(world)
    drawn = (pairs[i] for i in rng.integers(len(pairs), size=count))
    return [(*pair, int(rng.choice(world[pair][0], p=world[pair][1])), world[pair][2]) for pair in drawn]


def counted(steps):
    """{(state, action): ({result: frequency}, cost)}, without the actions that never moved."""
    results, costs = {}, {}
    for state, action, after, *cost in steps:
        results.setdefault((state, action), Counter())[after] += 1
        costs[state, action] = cost[0] if cost else 1
    return {
        pair: ({after: count / seen.total() for after, count in seen.items()}, costs[pair])
        for pair, seen in results.items()
        if set(seen) != {pair[0]}
    }


def best_worths(model, goal, discount):
    """Value iteration, with `discount(cost)` for each action."""
    states = sorted({goal} | {x for (state, _), (seen, _) in model.items() for x in [state, *seen]})
    tails, moves = np.searchsorted(states, [state for state, _ in model]), np.zeros((len(model), len(states)))
    for row, (seen, cost) in zip(moves, model.values(), strict=True):
        row[np.searchsorted(states, list(seen))] = discount(cost) * np.array(list(seen.values()))
    values, before = np.zeros(len(states)), None
    while before is None or np.abs(values - before).max() > 1e-13:
        before, worths, values = values, moves @ values, np.zeros(len(states))
        np.maximum.at(values, tails, worths)
        values[states.index(goal)] = 1
    return dict(zip(model, worths, strict=True))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("spread", [1, 3])
@pytest.mark.parametrize("seed", range(2))
def test_learning_in_pieces_matches_the_counts_and_survives_saving(make, spread, seed, tmp_path):
    rng = np.random.default_rng(seed)
    steps = random_steps(random_world(rng, 15, spread), rng, 400)
    cml, goal, done = make(steps[:5], 256, rng=rng), steps[0][2], 5
    first, twin = dict(cml.states), copy.deepcopy(cml)
    while done < len(steps):
        piece = steps[done : (done := done + int(rng.choice([1, 1, 2, 4, 30])))]
        cml.learn(piece[0] if len(piece) == 1 else piece)
        hd.save(twin.learn(piece), tmp_path / "twin")
        twin, model = hd.load(tmp_path / "twin"), counted(steps[:done])
        assert len(model) == cml.graph.e and twin.states == cml.states and twin.rule == cml.rule
        assert all(cml.outcomes(*pair) == pytest.approx(seen) for pair, (seen, _) in model.items())
        np.testing.assert_allclose(cml.S @ cml.G.T + cml.A, cml.S @ cml.graph.chances.T, atol=1e-4)
        np.testing.assert_allclose(twin.A, cml.A, atol=1e-6)
        mean = np.mean([cost for _, cost in model.values()])
        worths = best_worths(model, goal, lambda cost, mean=mean: np.exp(-cost / mean / 100))
        for state in set(cml.states) - {goal}:
            best = max([worth for (here, _), worth in worths.items() if here == state], default=0)
            assert (cml.chance(state, goal) > 0) == (best > 0)
            if best and cml.rule != "ridge":
                assert worths[state, cml.step(state, goal).action] == pytest.approx(best, rel=1e-5)
                assert cml.plan(state, goal) == twin.plan(state, goal)
    assert all((cml.states[node] == vector).all() for node, vector in first.items())


@pytest.mark.parametrize("rule", [None, *RULES])
def test_a_move_that_stops_working_is_routed_round_and_taken_up_again(rule):
    cml = hd.CML.from_walks(ring_steps(8, 50), 256, rule, rng=0)
    for failures in (10, 1000, 10):
        cml.learn([(0, 1, 0)] * failures)
        assert (0, 1) not in cml.graph.edges()
        assert rule in ("pinv", "pinv-sign", "hebbian") or cml.plan(0, 1).nodes == [0, 7, 6, 5, 4, 3, 2, 1]
        cml = pickle.loads(pickle.dumps(cml)).learn((0, 1, 1))
        assert cml.plan(0, 1).nodes == [0, 1] and cml.outcomes(0, 1) == {1: 1}


@pytest.mark.parametrize("chance", [0.1, 1 / 3, 0.8, 0.99])
def test_honest_frequencies_are_kept(chance):
    for seed in range(5):
        results = (np.random.default_rng(seed).random(3000) < chance).astype(int).tolist()
        cml = hd.CML.from_transitions([], 64, nodes=[0], rng=0).learn([(0, "go", j) for j in results])
        assert cml.outcomes(0, "go")[1] == pytest.approx(np.mean(results))


def test_a_slippery_move_that_is_blocked_gets_its_frequencies_back():
    cml = hd.CML.from_walks([(0, "go", 1)] * 70 + [(0, "go", 0)] * 29, rng=0).learn([(0, "go", 0)] * 40)
    assert cml.chance(0, 1) == 0
    assert cml.learn((0, "go", 1)).outcomes(0, "go") == pytest.approx({1: 0.71, 0: 0.29})


def test_a_sure_move_that_turns_slippery_is_learned_as_such():
    results = (np.random.default_rng(0).random(5000) < 0.2).astype(int).tolist()
    cml = hd.CML.from_walks([(0, "go", 1)] * 50, rng=0).learn([(0, "go", j) for j in results])
    assert cml.outcomes(0, "go")[1] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("name", ["cml", "ridge-blunt", "ridge-wide"])
def test_a_file_of_format_1_learns(name):
    cml = hd.load(Path(__file__).parent / f"fixtures/format1-{name}.hdcml")
    (start, end), action = cml.graph.edges()[0], cml.graph.names[0]
    assert cml.learn((end, "on", "new")).plan(start, "new").actions[-1] == "on"
    with pytest.raises(KeyError, match="leads nowhere"):
        cml.learn([(start, action, start)] * 10).outcomes(start, action)


def test_costs_are_the_mean_of_those_given():
    table = pd.DataFrame({"cost": [9, 2, 3], "state": list("aab"), "action": "go", "next": list("cbc")})
    cml = hd.CML.from_walks(table.assign(action=["fly", "go", "go"]), rng=0)
    assert cml.plan("a", "c") == hd.Plan(list("abc"), ["go", "go"], 5)
    assert cml.learn([("a", "go", "b"), ("a", "go", "b", 4)]).plan("a", "c").cost == 6
    assert cml.learn(("b", "go", "c", np.float32(17))).plan("a", "c").actions == ["fly"]


def test_copies_learn_on_their_own():
    cml = hd.CML.from_walks(ring_steps(5), rng=0)
    copies = [cml.with_rule("geodesic"), cml.without_edges([(0, 1)]), cml.with_matrices(), copy.copy(cml)]
    for other in copies:
        assert other.learn((0, "out", "garden")).plan(4, "garden").actions == [1, "out"]
    assert "garden" not in cml.states and (0, 1) not in copies[1].graph.edges()


def test_one_step_in_every_form():
    start, after = (1, 1, 1), (1, 1, 2)
    forms = [(start, "go", after), [list(start), "go", np.array(after)], (start, "go", after, 1.0)]
    forms += [{"next_state": after, "state": start, "action": "go"}, (start, (1, 1, 2), after)]
    forms += [(start, (start, after), after), [[(start, "go", after)]], iter([(start, "go", after)])]
    for form in forms:
        cml = hd.CML.from_transitions([], 64, nodes=[start], rng=0)
        assert cml.learn(form).learn([]).graph.edges() == [(start, after)]


@pytest.mark.parametrize(
    "bad", [(0, 1), "abc", None, (0, "go", None), (0, "go", 7, -1), (0, "go", 7, np.nan), (0, "go", 7, None)]
)
def test_a_bad_step_changes_nothing(bad):
    cml = hd.CML.from_walks(ring_steps(3), rng=0)
    before = pickle.dumps(cml)
    for steps in (bad, [(0, "go", 9), bad]):
        with pytest.raises((TypeError, ValueError)):
            cml.learn(steps)
    assert pickle.dumps(cml) == before


def test_states_that_never_recur_are_sent_to_the_encoder():
    points = np.random.default_rng(0).random((60, 4), np.float32)
    steps, cml = [(a, 0, b) for a, b in itertools.pairwise(points)], hd.CML.from_walks(ring_steps(3), rng=0)
    for call in (hd.CML.from_walks, cml.learn, lambda steps: list(map(cml.learn, steps))):
        with pytest.raises(ValueError, match="FeatureEncoder"):
            call(steps)
    assert len(hd.CML.from_walks(steps * 2, rng=0).plan(points[0], points[-1])) == 59


@pytest.mark.parametrize("seed", range(3))
def test_exploring_goes_to_the_nearest_untried_action_until_none_is_left(seed, monkeypatch):
    maze = nx.random_spanning_tree(nx.grid_2d_graph(5, 5), None, seed=seed)
    moves, cell = [(0, 1), (1, 0), (0, -1), (-1, 0)], (0, 0)
    cml, tried = hd.CML.from_transitions([], 64, nodes=[cell], rng=0), Counter()
    for name in ("dijkstra", "breadth_first_order", "shortest_path"):
        monkeypatch.delattr(csgraph, name)
    while way := cml.explore(cell, moves, tries=2):
        hops = nx.shortest_path_length(cml.graph.to_networkx(), cell)
        assert len(way) - 1 == min(hops[x] for x in hops if any(tried[x, move] < 2 for move in moves))
        for move in way.actions:
            beyond = (cell[0] + move[0], cell[1] + move[1])
            tried[cell, move] += 1
            cml.learn((cell, move, cell := beyond if maze.has_edge(cell, beyond) else cell))
    assert len(tried) == 100 and nx.utils.edges_equal(nx.Graph(cml.graph.edges()).edges, maze.edges)
    assert cml.explore("elsewhere").nodes == ["elsewhere", None]


def test_an_orchestration_stays_valid_while_its_modules_learn():
    arm = hd.CML.from_walks(ring_steps(8, 50), rng=0)
    system = hd.CompositeHierarchy(nx.path_graph(2), {"arm": arm}, {0: {"arm": 0}, 1: {"arm": 1}})
    policy = hd.MonolithicPolicy({"arm": arm}, [{"arm": 0}, {"arm": 1}])
    arm.learn([(0, 1, 0)] * 10 + [(0, "out", "shed"), ("shed", "in", 1), ("shed", "in", "shed")])
    assert system.run(0, 1).states == policy.run().states == [{"arm": 0}, {"arm": 1}]
    assert list(drive(arm, 0, 1)) == ["shed", 1]


def test_readers_see_a_whole_map_while_one_thread_learns():
    cml, interval = hd.CML.from_walks(ring_steps(5, 20), 256, rng=0), sys.getswitchinterval()

    def write():
        for i in range(4, 150):
            cml.learn([(i, "on", i + 1), (i, "on", i), (i + 1, "home", 0)])

    def read():
        while not writing.done():
            last = cml.states.labels[-1]
            assert cml.plan(1, last).nodes[-1] == last
            assert cml.recognize(cml(cml.states[2], cml.states[1])).label == 2
            assert pickle.loads(pickle.dumps(cml)).chance(1, last) == 1

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            writing = pool.submit(write)
            for job in [writing, *(pool.submit(read) for _ in range(3))]:
                job.result()
    finally:
        sys.setswitchinterval(interval)
    assert len(cml.states) == 151


# Chance


def true_success(table, act, start, goal, limit):
    where = Counter({start: 1.0})
    for _ in range(limit):
        onward = Counter({goal: where.pop(goal, 0)})
        for state in where.keys() & act.keys():
            for chance, after, _, _ in table[state][act[state]]:
                onward[after] += where[state] * chance
        where = onward
    return where[goal]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "options", "start", "goal", "limit", "least"),
    [
        ("FrozenLake-v1", {}, 0, 15, 100, 0.7),
        ("FrozenLake8x8-v1", {}, 0, 63, 200, 0.7),
        ("CliffWalking-v1", {"is_slippery": True}, 36, 47, 100, 0.8),
        ("Taxi-v4", {"is_rainy": True}, 493, 85, 25, 0.5),
    ],
)
def test_within_two_points_of_value_iteration_on_the_same_counts(
    name, options, start, goal, limit, least, seed
):
    table, rng = (
        pytest.importorskip("gymnasium").make(name, **options).unwrapped.P,
        np.random.default_rng(seed),
    )
    times = 50_000 // (len(table) * len(table[0]))
    steps = [
        (state, action, results[i][1])
        for state, row in table.items()
        for action, results in row.items()
        for i in rng.choice(len(results), times, p=[result[0] for result in results])
    ]
    cml, worths = hd.CML.from_walks(steps, 256, rng=0), best_worths(counted(steps), goal, lambda _: 0.99)
    theirs = dict(pair for pair in sorted(worths, key=worths.get) if worths[pair] and pair[0] != goal)
    ours = {state: cml.step(state, goal).action for state in theirs}
    ours, theirs = (true_success(table, act, start, goal, limit) for act in (ours, theirs))
    assert ours > max(theirs - 0.02, least)


@pytest.mark.parametrize("rule", [None, "ridge", "pinv"])
def test_the_chance_of_arriving_is_that_of_the_steps(rule):
    rng = np.random.default_rng(0)
    steps = [step[:3] for step in random_steps(random_world(rng, 12, 3), rng, 600)]
    cml = hd.CML.from_walks(steps, 256, rule, rng=0)
    table = {state: {} for state in cml.states}
    for (state, action), (seen, _) in counted(steps).items():
        table[state][action] = [(chance, after, 0, False) for after, chance in seen.items()]
    for goal in range(4):
        choices = {state: cml.utilities(state, goal).choice for state in cml.states}
        act = {state: cml.graph.actions[k] for state, k in choices.items() if k is not None}
        for within in (0, 1, 5, None):
            expected = true_success(table, act, 7, goal, 2000 if within is None else within)
            assert cml.chance(7, goal, within) == pytest.approx(expected, abs=1e-6)


def test_a_gamble_is_taken_when_it_pays():
    gamble = [("a", "gamble", "b")] + [("a", "gamble", "a")] * 9
    for price, choice in [(9, "pay"), (11, "gamble")]:
        assert hd.CML.from_walks([*gamble, ("a", "pay", "b", price)], rng=0).step("a", "b").action == choice
    cliff = [(0, "leap", 9)] * 4 + [(0, "leap", "pit")] + [(i, "walk", i + 1) for i in range(9)]
    assert hd.CML.from_walks(cliff, rng=0).plan(0, 9).actions == ["walk"] * 9
    rare = hd.CML.from_walks([(0, "try", 1)] * 100 + [(0, "try", "pit")] * 9900, rng=0)
    assert rare.plan(0, 1).nodes == [0, 1] and rare.chance(0, 1) == 0.01


@pytest.mark.parametrize("shape", ["deep", "wide", "free"])
def test_chance_on_hard_shapes(shape):
    graph = nx.random_regular_graph(4, 4000, seed=0) if shape == "wide" else nx.path_graph(4000)
    steps = [(u, v, end, shape != "free") for u, v in graph.to_directed().edges for end in (u, v)]
    cml = hd.CML.from_transitions([(*step[:3], float(step[3])) for step in steps], 64, rng=0)
    assert len(cml.plan(0, 3999)) == nx.shortest_path_length(graph, 0, 3999)
    assert cml.chance(0, 3999) == 1


def test_coming_back_to_a_state_is_no_oscillation():
    cml = hd.CML.from_walks([(i, "on", j) for i in range(3) for j in (0, i + 1)], rng=0)
    reached = iter([1, 0, 0, 1, 2, 0, 1, 2, 3])
    assert list(drive(cml, 0, 3, lambda _: cml.states[next(reached)])) == [1, 2, 1, 1, 2, 3, 1, 2, 3]
    with pytest.raises(hd.PlanningError, match="not reached"):
        list(drive(cml, 0, 3, lambda _: cml.states[0]))


def test_the_chances_are_read_from_the_matrices():
    steps = [
        (0, action, after)
        for action, wins in [("good", 8), ("bad", 2)]
        for after in [1] * wins + [2] * (10 - wins)
    ]
    cml = hd.CML.from_walks(steps, rng=0)
    assert cml.with_matrices(hd.quantize(cml.S, 4), hd.quantize(cml.A, 4)).step(0, 1).action == "good"
    swapped = cml.with_matrices(A=cml.A[:, ::-1])
    assert swapped.step(0, 1).action == "bad" and swapped.chance(0, 1) == 0.2
    assert cml.with_matrices(A=0 * cml.A).chance(0, 1) == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.with_matrices(A=c.A.T), ValueError, "transpose"),
        (lambda c: c.with_matrices(S=c.S[:9]), ValueError, "same d"),
        (lambda c: c.with_matrices(A=c.A * np.nan), ValueError, "nan"),
        (lambda c: c.train(nx.path_graph(3), action_rate=0), ValueError, "action_rate"),
        (lambda c: c.train(nx.path_graph(3), states=c.states, smooth=True), ValueError, "do not learn"),
        (lambda c: c.learn((0, 1, 9), states={9: c.states[0]}), ValueError, "state vector of 0"),
        (lambda c: c.learn((0, 1, 9), states={}), KeyError, "node 9"),
        (lambda c: c.with_rule("pinv").learn([(0, i, i) for i in range(99)]), ValueError, "n <= d"),
        (lambda c: c.explore(0, "go"), TypeError, "list of actions"),
        (lambda c: c.explore(0, tries=0), ValueError, "tries"),
        (lambda c: c.chance(0, 1, -1), ValueError, "within"),
        (lambda c: c.from_data(c.states, **c.to_data() | {"tried": []}), ValueError, "tallies"),
        (lambda c: c.from_data(c.states, **c.to_data() | {"outcomes": [[0, 1, 0.5]]}), ValueError, "add up"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(hd.CML.from_walks(ring_steps(3), 64, rng=0))


def test_two_calls_cannot_give_two_states_one_vector():
    cml, vector = hd.CML.from_walks([("a", "go", "b")], rng=0), hd.random_vectors(1, rng=1)[0]
    cml.learn(("b", "go", "c"), states={"c": vector})
    with pytest.raises(ValueError, match="'d' would have the state vector of 'c'"):
        cml.learn(("c", "go", "d"), states={"d": vector})
    assert cml.states.labels == tuple(cml.plan("a", "c").nodes)


def test_a_geodesic_cml_of_format_1_stays_exact_when_it_learns():
    cml = hd.CML.from_graph(nx.cycle_graph(8), rule="geodesic", rng=0)
    fields = {name: value for name, value in cml.to_data().items() if name != "default"}
    assert hd.CML.from_data(cml.states, **fields).learn((0, "jump", 4)).rule == "geodesic"


def test_a_copy_learns_on_its_own():
    cml = hd.CML.from_walks([("a", "go", "b")], rng=0).learn(("b", "go", "c"))
    other = copy.copy(cml).learn(("c", "go", "d"))
    cml.learn(("c", "go", "e"))
    assert (cml.outcomes("c", "go"), other.outcomes("c", "go")) == ({"e": 1}, {"d": 1})


def test_a_rule_that_ignores_costs_refuses_to_learn_them():
    cml = hd.CML.from_graph(nx.path_graph(3), rule="pinv", rng=0)
    with pytest.raises(ValueError, match="'pinv' ignores the steps' costs"):
        cml.learn((0, "jump", 2, 50))
    assert cml.plan(0, 2).nodes == [0, 1, 2]
    assert cml.with_rule(None).learn((0, "jump", 2, 50)).plan(0, 2).cost == 2
    assert cml.learn((0, "jump", 2, 1)).plan(0, 2).actions == ["jump"]
