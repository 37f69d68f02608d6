"""The CML on anyone's graph, held against Dijkstra."""

import itertools
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph

import hdcml as hd
from hdcml.cml import experience
from hdcml.cml.rules import RULES

COSTS = {
    "equal": lambda rng: 1,
    "uniform": lambda rng: rng.uniform(1, 10),
    "zeros": lambda rng: int(rng.integers(3)),
    "three decades": lambda rng: 10 ** rng.uniform(0, 3),
    "twelve decades": lambda rng: 10 ** rng.uniform(-6, 6),
    "tiny": lambda rng: rng.uniform(1, 5) * 1e-310,
}


def with_costs(graph, costs, seed=0):
    rng = np.random.default_rng(seed)
    for *_, attributes in graph.edges(data=True):
        attributes["weight"] = COSTS[costs](rng)
    return graph


def stretches(cml, graph, goals=6, starts=12):
    """Plan random journeys, check each against the graph, and give cost over least cost."""
    rng, nodes, ratios = np.random.default_rng(1), list(graph), []
    for goal in (nodes[i] for i in rng.choice(len(nodes), goals)):
        least = nx.shortest_path_length(graph, target=goal, weight="weight")
        for start in (nodes[i] for i in rng.choice(len(nodes), starts)):
            if start not in least:
                with pytest.raises(hd.PlanningError, match="unreachable"):
                    cml.plan(start, goal)
                continue
            plan = cml.plan(start, goal)
            assert (plan.nodes[0], plan.nodes[-1]) == (start, goal)
            paid = [graph.edges[action].get("weight", 1) for action in plan.actions]
            assert [action[:2] for action in plan.actions] == list(itertools.pairwise(plan.nodes))
            assert plan.cost == pytest.approx(sum(paid), rel=1e-9, abs=0)
            ratios.append(plan.cost / least[start] if least[start] else 1 + plan.cost)
    return ratios or [1]


@pytest.mark.parametrize("costs", COSTS)
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_random_graphs_with_loops_pieces_and_mixed_labels(kind, costs):
    for seed, n in enumerate([1, 2, 5, 12, 40, 150, 400, 1500]):
        rng = np.random.default_rng(seed)
        labels = [[i, str(i), (i, "x"), frozenset({i}), i + 0.5][i % 5] for i in range(n)]
        graph = nx.empty_graph(labels, kind)
        graph.add_edges_from(
            (labels[i], labels[j]) for i, j in rng.integers(n, size=(rng.integers(n, 3 * n), 2))
        )
        with_costs(graph, costs, seed)
        cml = hd.CML.from_graph(graph, d=64, weight="weight", rng=seed)
        assert np.mean(stretches(cml, graph, goals=3)) <= 1.02
        assert cml.rule == "ridge" or "decades" in costs
        np.testing.assert_allclose(stretches(cml.with_rule("geodesic"), graph, goals=2), 1)
        stretches(cml.with_rule("ridge"), graph, goals=2)  # arrives, however the costs are spread


def chain_with_edges_back(n):
    graph = nx.path_graph(n, nx.DiGraph)
    graph.add_edges_from((i, 0) for i in range(1, n))
    return graph


def corridor_beside_a_highway(length=200, lanes=5):
    """The highway is 30% longer, but has so many routes that a diffuse potential prefers it."""
    layers = [[0], *([(i, lane) for lane in range(lanes)] for i in range(13 * length // 10)), [length - 1]]
    graph = nx.path_graph(length)
    for pair in itertools.pairwise(layers):
        graph.add_edges_from(itertools.product(*pair))
    return graph


def cave(side):
    graph, rng = nx.grid_2d_graph(side, side), np.random.default_rng(0)
    return nx.Graph(graph.subgraph([cell for cell in graph if rng.random() > 0.25]))


SHAPES = {
    "short chain": lambda: chain_with_edges_back(900),
    "long chain": lambda: chain_with_edges_back(10_000),
    "lollipop": lambda: nx.lollipop_graph(200, 3000),
    "star": lambda: nx.star_graph(10_000),
    "broom": lambda: nx.compose(nx.star_graph(10_000), nx.path_graph(range(10_000, 20_000))),
    "wheel": lambda: nx.wheel_graph(10_001),
    "highway": corridor_beside_a_highway,
    "cave": lambda: cave(120),
    "weighted cave": lambda: with_costs(cave(60), "uniform"),
    "free edges": lambda: with_costs(nx.grid_2d_graph(40, 40), "zeros"),
    "cube": lambda: nx.grid_graph([16, 16, 16]),
    "scale-free": lambda: with_costs(nx.barabasi_albert_graph(5000, 3, seed=0), "uniform"),
    "four pegs": lambda: hd.hanoi_graph(6, pegs=4),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_hard_shapes(shape):
    graph = SHAPES[shape]()
    cml = hd.CML.from_graph(graph, weight="weight", rng=0)
    assert cml.rule == "ridge"
    assert np.mean(stretches(cml, graph)) <= 1.02


def test_a_long_corridor_does_not_blunt_the_plans_in_a_small_maze():
    maze = with_costs(nx.grid_2d_graph(20, 20), "uniform")
    cml = hd.CML.from_graph(nx.union(maze, nx.path_graph(20_000)), weight="weight", rng=0)
    assert np.mean(stretches(cml, maze)) <= 1.02


@pytest.mark.parametrize("side", range(40, 48))
def test_a_district_of_tiny_costs_is_not_overlooked(side):
    district = with_costs(nx.grid_2d_graph(11, 11), "three decades")
    for *_, attributes in district.edges(data=True):
        attributes["weight"] *= 1e-7
    graph = nx.union(nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, 40)), district)
    assert np.mean(stretches(hd.CML.from_graph(graph, weight="weight", rng=0), district)) <= 1.02


@pytest.mark.parametrize("parallel", [2, 30, 1000])
def test_many_parallel_actions_do_not_outweigh_a_shorter_route(parallel):
    edges = [("a", "x"), ("x", "goal"), ("a", "b")] + [("b", "c"), ("c", "goal")] * parallel
    triples = [(u, k, v) for k, (u, v) in enumerate(edges)]
    for cml in (hd.CML.from_graph(nx.MultiDiGraph(edges), rng=0), hd.CML.from_transitions(triples, rng=0)):
        assert cml.plan("a", "goal").nodes == ["a", "x", "goal"]


def test_a_path_of_100_000_nodes():
    graph = nx.path_graph(100_000)
    assert hd.CML.from_graph(graph, rng=0).plan(0, 99_999).nodes == list(graph)


def test_many_goals_do_not_fill_the_memory():
    graph = nx.grid_2d_graph(8, 4000)
    tracemalloc.start()
    cml = hd.CML.from_graph(graph, d=1000, rng=0)
    for x in range(500):
        assert len(cml.plan((0, x), (1, x))) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 8 * len(graph)  # less than a potential for each goal, and far less than A


def test_costs_from_a_millionth_to_a_million_take_the_exact_limit():
    graph = with_costs(nx.grid_2d_graph(30, 30), "twelve decades")
    cml = hd.CML.from_graph(graph, weight="weight", rng=0)
    assert cml.rule == "geodesic"
    np.testing.assert_allclose(stretches(cml, graph), 1)


@pytest.mark.parametrize("rings", range(1, 9))
def test_hanoi_is_solved_exactly(rings):
    """Each choice, at every node, comes one move closer: for all goals up to 5 rings, and 60 beyond."""
    graph = hd.hanoi_graph(rings)
    cml, matrix = hd.CML.from_graph(graph, rng=0), nx.to_scipy_sparse_array(graph)
    nodes = cml.graph.nodes
    for goal in np.random.default_rng(0).permutation(len(nodes))[: 243 if rings <= 5 else 60]:
        distance, decision = csgraph.dijkstra(matrix, indices=goal), cml.utilities(nodes[0], nodes[goal])
        best = np.maximum.reduceat(decision.utility, cml.graph.offsets[:-1])[cml.graph.tails]
        chosen = (decision.utility == best) & (cml.graph.tails != goal)
        assert (distance[cml.graph.heads[chosen]] == distance[cml.graph.tails[chosen]] - 1).all()
        assert len(cml.plan(nodes[0], nodes[goal])) == distance[0]


@pytest.mark.parametrize("graph", [cave(50), nx.random_regular_graph(4, 2000, seed=0)])
def test_the_ridge_rule_plans_without_a_search(graph, monkeypatch):
    cml, nodes = hd.CML.from_graph(graph, rng=0), list(max(nx.connected_components(graph), key=len))
    for name in ("dijkstra", "breadth_first_order", "shortest_path", "connected_components"):
        monkeypatch.delattr(csgraph, name)
    assert cml.plan(nodes[0], nodes[-1]).nodes[-1] == nodes[-1]


def test_a_plan_does_not_depend_on_earlier_plans():
    graph = with_costs(nx.grid_2d_graph(15, 15), "uniform")
    used, fresh = (hd.CML.from_graph(graph, weight="weight", rng=0) for _ in range(2))
    used.plan((14, 14), (0, 0))
    assert [used.plan(node, (0, 0)) for node in graph] == [fresh.plan(node, (0, 0)) for node in graph]


@pytest.mark.parametrize(
    ("write", "read"),
    [(nx.write_graphml, nx.read_graphml), (nx.write_gml, nx.read_gml), (nx.write_pajek, nx.read_pajek),
     (nx.write_gexf, nx.read_gexf), (nx.write_weighted_edgelist, nx.read_weighted_edgelist)],
)  # fmt: skip
def test_graphs_from_files(write, read, tmp_path):
    write(with_costs(nx.cycle_graph(30), "uniform"), tmp_path / "graph")
    graph = read(tmp_path / "graph")
    cml = hd.CML.from_graph(graph, weight="weight", rng=0)
    np.testing.assert_allclose(stretches(cml, graph), 1)
    with pytest.raises(KeyError, match="did you mean '3'"):
        cml.plan("0", 3)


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
    twins = [pickle.loads(pickle.dumps(cml)), hd.CML.from_data(cml.states, **cml.to_data())]
    for start, goal in itertools.product(list(graph)[::3], graph):
        plan = cml.plan(start, goal)
        assert walk_by_vectors(cml, cml.states[goal], start) == plan.nodes
        assert [(step.action, step.node) for step in cml.steps(start, goal)] == list(
            zip(plan.actions, plan.nodes[1:], strict=True)
        )
        assert [twin.plan(start, goal) for twin in twins] == [plan, plan]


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


def test_tensors_in_walks_are_labels_by_value():
    class Tensor:
        """Hashed by identity, as PyTorch's are."""

        def __init__(self, value):
            self.tolist = lambda: value

    cml = hd.CML.from_walks([(Tensor([i]), Tensor(7), Tensor([i + 1])) for i in range(4)], rng=0)
    assert cml.plan(Tensor([0]), (4,)).actions == [7] * 4


def test_endless_walks_are_refused_by_their_steps(monkeypatch):
    monkeypatch.setattr(experience, "MAX_STEPS", 1000)
    episodes = itertools.count()
    with pytest.raises(ValueError, match="more than 1,000 steps"):
        hd.CML.from_walks([(0, 0, 1)] * 100 for _ in episodes)
    assert next(episodes) == 11


def test_a_table_of_states_is_read_by_its_index():
    table = pd.DataFrame(hd.random_vectors(3, 64, rng=0), index=[2, 0, 1])
    cml = hd.CML.from_graph(nx.path_graph(3), states=table)
    np.testing.assert_array_equal([cml.states[node] for node in table.index], table)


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
