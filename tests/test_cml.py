"""The CML as a module: eq. 16, its rules, its copies and its errors."""

import copy
import itertools
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import hdcml as hd
from hdcml.cml.module import drive
from hdcml.cml.planning import Rule
from hdcml.cml.rules import RULES


def walk_by_vectors(cml, target, start, **options):
    nodes, state = [start], cml.states[start]
    while not np.array_equal(state, state := cml(target, state, **options)):
        nodes.append(cml.recognize(state).label)
        assert len(nodes) <= len(cml.states)
        np.testing.assert_array_equal(state, cml.states[nodes[-1]])
    return nodes


@pytest.mark.parametrize("rule", RULES)
def test_the_module_call_steps_and_plan_agree_and_survive_a_rebuild(rule):
    graph = nx.grid_2d_graph(4, 5)
    cml = hd.CML.train(graph, rule=rule, rng=0)
    cml.plan((0, 0), (3, 4))
    twins = [pickle.loads(pickle.dumps(cml)), copy.deepcopy(cml)]
    for start, goal in itertools.product(list(graph)[::3], graph):
        plan = cml.plan(start, goal)
        assert walk_by_vectors(cml, cml.states[goal], start) == plan.nodes
        assert list(drive(cml, start, goal)) == plan.nodes[1:]
        assert [(step.action, step.node) for step in cml.steps(start, goal)] == list(
            zip(plan.actions, plan.nodes[1:], strict=True)
        )
        assert [twin.plan(start, goal) for twin in twins] == [plan, plan]


class Downhill(Rule):
    def utilities(self, node, goal):
        return -np.abs(self.graph.heads - goal)


def test_a_rule_of_ones_own_plans_reroutes_and_is_saved_only_with_consent(tmp_path):
    graph = nx.cycle_graph(9)
    cml = hd.CML.from_graph(graph, rule=Downhill, rng=0)
    assert cml.rule == "Downhill"
    assert cml.plan(1, 8).nodes == walk_by_vectors(cml, cml.states[8], 1) == list(range(1, 9))
    assert cml.with_rule(None).plan(1, 8).nodes == [1, 0, 8]
    with pytest.raises(hd.PlanningError, match="oscillates between 3 and 4"):
        cml.without_edges([(4, 5)]).plan(1, 8)
    hd.save(cml, tmp_path / "own.hdcml")
    with pytest.raises(ValueError, match="allow_pickle"):
        hd.load(tmp_path / "own.hdcml")
    assert hd.load(tmp_path / "own.hdcml", allow_pickle=True).plan(1, 8) == cml.plan(1, 8)


@pytest.mark.parametrize("values", [np.zeros(3), np.full(4, np.nan)])
def test_a_rule_must_value_every_action(values):
    class Careless(Rule):
        def utilities(self, node, goal):
            return values

    with pytest.raises(ValueError, match="each of 4 actions"):
        hd.CML.from_graph(nx.path_graph(3), rule=Careless, rng=0).plan(0, 2)


def test_drive_goes_on_from_what_is_observed():
    cml = hd.CML.from_graph(nx.path_graph(9), rng=0)
    assert list(drive(cml, 0, 8, lambda node: cml.states[6 if node == 2 else node])) == [1, 2, 7, 8]
    with pytest.raises(hd.PlanningError, match="stops at 1, short of 8"):
        list(drive(cml, 0, 8, lambda node: cml.states[0]))


def test_states_with_a_common_mean_hear_no_stranger_and_settle_for_no_other_goal():
    rng, graph = np.random.default_rng(0), nx.disjoint_union(nx.path_graph(20), nx.path_graph(20))
    cml = hd.CML.from_graph(graph, states=rng.random((40, 1000)))
    assert not any(cml(stranger, cml.states[0]).any() for stranger in rng.random((100, 1000)))
    faint = np.where(rng.random(1000) < 0.3, cml.states[39], rng.random(1000))
    assert walk_by_vectors(cml, faint, 20)[-1] == 39
    with pytest.raises(hd.PlanningError, match="39 is unreachable"):
        cml(faint, cml.states[0])


def test_real_valued_calls_on_100_000_states_keep_little():
    cml, rng = hd.CML.from_graph(nx.cycle_graph(100_000), rng=0), np.random.default_rng(0)
    tracemalloc.start()
    answer = cml(cml.states[7] + rng.normal(size=1000), 0.5 * cml.states[0])
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert cml.recognize(answer).label == 1 and kept < 40e6


def composite_states(graph, rings, d):
    pegs = hd.random_vectors(3 * rings, d, rng=0).reshape(rings, 3, d)
    return {state: hd.bundle(pegs[range(rings), np.array(state) - 1]) for state in graph}


def test_correlated_states_do_not_stop_a_step_early():
    graph = hd.hanoi_graph(5)
    cml = hd.CML.from_graph(graph, states=composite_states(graph, 5, 2000))
    start, goal = (1,) * 5, (2,) * 5
    target = hd.flip(cml.states[goal], 0.1, rng=0)
    assert walk_by_vectors(cml, target, start) == cml.plan(start, goal).nodes
    assert walk_by_vectors(cml, target, start, phi=0.3)[-1] != goal
    cut_off = cml.without_edges(graph.edges(goal))
    with pytest.raises(hd.PlanningError, match="unreachable"):  # rather than settle for a similar state
        cut_off(target, cml.states[start])


@pytest.mark.parametrize("rule", ["pinv", "pinv-sign"])
@pytest.mark.parametrize("kind", ["uniform", "composite"])
def test_a_raw_noisy_target_enters_equation_7_as_printed(rule, kind):
    graph, rng = hd.hanoi_graph(3), np.random.default_rng(0)
    states = rng.uniform(-1, 1, (27, 1000)) if kind == "uniform" else composite_states(graph, 3, 1000)
    cml = hd.CML.from_graph(graph, rule=rule, states=states)
    S, inverse, gates = cml.S, np.linalg.pinv(cml.A, rtol=1e-9), cml.G.toarray()
    for node, goal in itertools.permutations(range(27), 2):
        noisy = S[:, goal] + rng.normal(0, 0.1, 1000)
        target = np.sign(noisy) if rule == "pinv-sign" else noisy / np.linalg.norm(noisy)
        action = np.where(gates[:, node], inverse @ (target - S[:, node]), -np.inf).argmax()
        result = cml(noisy, S[:, node], theta=0.1, phi=0.9, cleanup=False)
        np.testing.assert_allclose(hd.normalize(result), S[:, node] + cml.A[:, action], atol=1e-6)


@pytest.mark.parametrize("goals", [2, 3, 4, 7])
def test_a_bundle_of_goals_leads_to_one_that_can_be_reached(goals):
    graph = nx.disjoint_union(nx.cycle_graph(40), nx.path_graph(40))
    for seed in range(20):
        cml, rng = hd.CML.from_graph(graph, rng=seed), np.random.default_rng(seed)
        wanted = [rng.integers(40), *rng.choice(80, goals - 1, replace=False)]
        if len(set(wanted)) == goals:
            target = hd.bundle([cml.states[goal] for goal in wanted])
            assert walk_by_vectors(cml, target, 0)[-1] in wanted


def test_inputs_in_any_form_and_changed_in_place():
    cml = hd.CML.from_graph(nx.path_graph(5), rng=0)
    target, here = cml.states[4].copy(), cml.states[2]
    for form in (target.tolist(), target * 1e-30, target.astype(np.float16), target):
        np.testing.assert_array_equal(cml(form, list(here)), cml.states[3])
    target[300:] = cml.states[0][300:]
    np.testing.assert_array_equal(cml(target, here), cml.states[1])
    cml(target, here)[:] = 0
    np.testing.assert_array_equal(cml(target, here), cml.states[1])
    assert not cml(np.zeros(1000), here, theta=0).any()
    assert not any(cml(noise, here).any() for noise in hd.random_vectors(200, 1000, rng=1))
    assert hd.CML.from_graph(nx.grid_2d_graph(2, 2)).plan([0, 0], np.array([0, 1])).nodes == [(0, 0), (0, 1)]


def test_dropping_one_of_several_parallel_edges():
    graph = nx.MultiGraph(
        [("a", "b", "bus", {"t": 1}), ("a", "b", "walk", {"t": 9}), ("b", "b", "wait", {"t": 1})]
    )
    cml = hd.CML.train(graph, weight="t", rng=0)
    assert cml.without_edges([("b", "a", "bus")]).plan("a", "b").actions == [("a", "b", "walk")]
    assert cml.without_edges(graph.edges(data=True)).A.shape == (1000, 0)
    assert cml.plan("a", "b").cost == 1


@pytest.mark.parametrize(
    ("name", "options", "steps"),
    [
        ("Taxi-v4", {}, 200_000),
        ("CliffWalking-v1", {}, 50_000),
        ("FrozenLake8x8-v1", {"is_slippery": False}, 100_000),
    ],
)
def test_plans_learned_from_random_walks_work_in_gymnasium(name, options, steps):
    env, rng = pytest.importorskip("gymnasium").make(name, **options), np.random.default_rng(0)
    walks, goals, state = [[]], set(), env.reset(seed=0)[0]
    for action in rng.integers(env.action_space.n, size=steps):
        after, reward, done, truncated, _ = env.step(action)
        walks[-1].append((state, action, after))
        goals |= {after} if done and reward != 0 else set()
        walks, state = ([*walks, []], env.reset()[0]) if done or truncated else (walks, after)
    cml = hd.CML.from_walks(walks, rng=0)
    for seed in range(20):
        start = env.reset(seed=seed)[0]
        (goal,) = goals & nx.descendants(cml.graph.to_networkx(), start)
        plan = cml.plan(start, goal)
        outcomes = [env.step(action) for action in plan.actions]
        assert [outcome[0] for outcome in outcomes] == plan.nodes[1:] and outcomes[-1][2]


@pytest.mark.parametrize("rule", ["pinv", "pinv-sign", "hebbian"])
def test_a_rule_that_ignores_costs_refuses_them(rule):
    graph = nx.Graph([(0, 1, {"w": 1, "same": 2}), (1, 2, {"w": 1, "same": 2}), (0, 2, {"w": 9, "same": 2})])
    for make in (hd.CML.from_graph, hd.CML.train):
        with pytest.raises(ValueError, match="ignores the costs"):
            make(graph, weight="w", rule=rule)
    assert hd.CML.train(graph, weight="same", rule=rule, rng=0).plan(0, 2).cost == 2
    assert hd.CML.train(graph, weight="w", rng=0).with_rule(rule).plan(0, 2).cost == 9


PATH = nx.path_graph(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.plan(0, 9), KeyError, "goal 9 is not a node"),
        (lambda c: c.steps("x", 0), KeyError, "start 'x'"),
        (lambda c: c.from_graph(hd.hanoi_graph()).plan("111", "222"), KeyError, r"mean \(1, 1, 1\)"),
        (lambda c: hd.CML(PATH), TypeError, "from_graph"),
        (lambda c: c.from_graph(PATH, weight=["w"]), TypeError, "one edge attribute"),
        (lambda c: c.plan({}, 0), TypeError, "hashable"),
        (lambda c: c(np.ones(10), c.states[0]), ValueError, "dimension 10"),
        (lambda c: c(np.full(1000, np.nan), c.states[0]), ValueError, "nan"),
        (lambda c: c(2, 0), ValueError, "one vector"),
        (lambda c: c(c.states.vectors, c.states[0]), ValueError, "one vector"),
        (lambda c: c(c.states[0], np.zeros(1000)), ValueError, "no state of this CML"),
        (lambda c: c(c.states[0], c.states[1], theta=2), ValueError, "theta"),
        (lambda c: c(c.states[0], c.states[1], cleanup=False), ValueError, "raw target"),
        (lambda c: c.with_rule("dijkstra"), ValueError, "rule must be one of"),
        (lambda c: c.with_rule(Downhill(c.without_edges([]).map)), TypeError, "subclass of"),
        (lambda c: c.with_rule("hebbian"), ValueError, "from_walks"),
        (lambda c: c.without_edges([(0, 2)]), KeyError, "not an edge"),
        (lambda c: c.without_edges((0, 1)), TypeError, "list of"),
        (lambda c: c.from_graph(nx.Graph()), ValueError, "no nodes"),
        (lambda c: c.from_graph({0: [1]}), TypeError, "networkx"),
        (lambda c: c.from_graph(PATH, d=0), ValueError, "d must be"),
        (lambda c: c.from_graph(PATH, d=2, rule="pinv"), ValueError, "n <= d"),
        (lambda c: c.from_graph(PATH, d=10, states=c.states), ValueError, "dimension 1000"),
        (lambda c: c.from_graph(PATH, states=c.S), ValueError, "its transpose"),
        (lambda c: c.from_graph(PATH, states=np.zeros((3, 9))), ValueError, "zero"),
        (lambda c: c.from_graph(nx.path_graph(4), states=c.states), KeyError, "node 3"),
        (lambda c: c.from_graph(PATH, states=np.ones((3, 99))), ValueError, "0 and 1 have the same state"),
        (lambda c: c.from_graph(PATH, states=np.eye(3)[[0, 1, 0]]), ValueError, "0 and 2 have the same"),
        (lambda c: c.from_graph(PATH, states=[[1], [2], [-1]]).recognize([1]), ValueError, "same state"),
        (lambda c: c.train(nx.path_graph(9), d=10**7, rule="x"), ValueError, "rule"),
        (lambda c: c.train(nx.path_graph(999), d=10**7), ValueError, "GiB"),
        (lambda c: c.from_walks([]), ValueError, "no .state, action"),
        (lambda c: c.from_walks(hd.hanoi_graph()), TypeError, "expected a list of"),
        (lambda c: c.from_data(c.states), ValueError, "rebuilt from"),
        (lambda c: c.from_data(c.states, **c.to_data() | {"heads": [1, 0, 2, 7]}), ValueError, "3 states"),
        (lambda c: c.from_data(c.states, **c.to_data() | {"tails": [0]}), ValueError, "each action"),
        (lambda c: c.from_data(c.states, **c.to_data() | {"tails": [2, 1, 1, 0]}), ValueError, "sorted"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(hd.CML.from_graph(PATH, rng=0))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("n", [1, 2])
def test_graphs_without_edges(rule, n):
    cml = hd.CML.train(nx.empty_graph(n), rule=rule, rng=0)
    for each in [cml] + [
        hd.CML.from_graph(nx.empty_graph(n), rule=rule, rng=0) for _ in range(rule != "hebbian")
    ]:
        assert each.plan(0, 0) == hd.Plan([0], [], 0)
        assert each.utilities(0, n - 1).choice is None
        assert each.from_data(each.states, **each.to_data()).A.shape == (1000, 0)
