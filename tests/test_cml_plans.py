"""Every single plan, on anyone's graph, held against networkx."""

import itertools
import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

import hdcml as hd
from hdcml.cml.potential import Factors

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
        assert max(stretches(cml, graph, goals=3)) <= (1.1 if costs == "equal" else 1 + 1e-9)
        assert n < 5 or cml.rule == ("ridge" if costs == "equal" else "geodesic")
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
    assert max(stretches(cml, graph)) <= 1.1
    asked = stretches(cml.with_rule("ridge"), graph, goals=1, starts=6)  # arrives, whatever the costs
    assert max(asked) <= 1.1 or not cml.graph.equal_costs


def rival_roads(rng, kind):
    """Roads of similar lengths and very different numbers of lanes join a few towns, some of them hubs."""
    graph, towns, fresh = kind(), range(4), itertools.count(4)
    for u, v in [(0, 1), (0, 1), *(rng.choice(4, 2, replace=False).tolist() for _ in range(4))]:
        lanes = int(rng.choice([1, 1, 2, 5]))
        width = 1 if graph.is_multigraph() else lanes
        length = rng.integers(20, 26) + 2 * (lanes > 1)
        layers = [[u], *([next(fresh) for _ in range(width)] for _ in range(length)), [v]]
        for pair in itertools.pairwise(layers):
            graph.add_edges_from(list(itertools.product(*pair)) * (lanes // width))
    for hub in rng.choice([*towns, *graph], rng.integers(3)).tolist():
        graph.add_edges_from((hub, next(fresh)) for _ in range(rng.choice([5, 300, 2000])))
    return graph


def worst_stretch(cml, graph, goals):
    """Over every start that can reach one of `goals`, leaves aside."""
    return max(
        len(cml.plan(start, goal)) / least
        for goal in goals
        if goal in graph
        for start, least in nx.shortest_path_length(graph, target=goal).items()
        if least and graph.degree(start) > 1
    )


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_no_single_plan_is_a_tenth_too_long(kind):
    rng, blunt = np.random.default_rng(0), []
    for _ in range(15):
        graph = rival_roads(rng, kind)
        cml = hd.CML.from_graph(graph, d=64, rng=rng)
        for each in (cml, cml.with_rule("ridge")):
            assert worst_stretch(each, graph, range(4)) <= 1.1
        closed = [edge[:2] for edge in graph.edges if rng.random() < 0.01]
        smaller = graph.edge_subgraph(e for e in graph.edges if e[:2] not in closed)
        assert worst_stretch(cml.without_edges(closed), smaller, range(4)) <= 1.1
        data = cml.to_data() | {"rule": "ridge", "beta": 2.0}
        blunt.append(worst_stretch(hd.CML.from_data(cml.states, **data), graph, [1]))
    assert max(blunt) > 1.1  # so these graphs do test the sharpness


@pytest.mark.parametrize("lanes", [2, 3, 10])
def test_the_bound_is_nearly_reached_and_holds_across_stages(lanes):
    ratios = []
    for length in range(1000, 1130, 10):
        graph = nx.path_graph(1001, nx.MultiDiGraph)
        graph.add_edges_from(lanes * list(itertools.pairwise([0, *range(-length + 1, 0), 1000])))
        ratios.append(len(hd.CML.from_graph(graph, d=8, rule="ridge", rng=0).plan(0, 1000)) / 1000)
    assert 1.04 < max(ratios) <= 1.1


@pytest.mark.parametrize("leaves", [10, 200, 5000])
@pytest.mark.parametrize("length", [20, 2000])
def test_a_short_cut_through_a_hub(length, leaves):
    graph = nx.path_graph(length)
    graph.add_edges_from(("hub", node) for node in [0, 6, *map(str, range(leaves))])
    for rule in (None, "ridge"):
        assert hd.CML.from_graph(graph, rule=rule, rng=0).plan(0, 6).nodes == [0, "hub", 6]


def test_which_rule_is_the_default():
    ridge = [hd.hanoi_graph(7), nx.grid_2d_graph(60, 60), nx.path_graph(1000), nx.star_graph(10_000)]
    geodesic = [hd.hanoi_graph(8), nx.path_graph(1001), with_costs(nx.cycle_graph(9), "uniform")]
    rules = [hd.CML.from_graph(graph, weight="weight", rng=0).rule for graph in ridge + geodesic]
    assert rules == ["ridge"] * len(ridge) + ["geodesic"] * len(geodesic)


def test_a_district_of_tiny_costs_is_not_overlooked():
    district = with_costs(nx.grid_2d_graph(11, 11), "three decades")
    for *_, attributes in district.edges(data=True):
        attributes["weight"] *= 1e-7
    graph = nx.union(nx.convert_node_labels_to_integers(nx.grid_2d_graph(40, 40)), district)
    np.testing.assert_allclose(stretches(hd.CML.from_graph(graph, weight="weight", rng=0), district), 1)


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
    cml = hd.CML.from_graph(graph, d=1000, rule="ridge", rng=0)
    for x in range(500):
        assert len(cml.plan((0, x), (1, x))) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 8 * len(graph)  # less than a potential for each goal, and far less than A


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


@pytest.mark.parametrize("graph", [cave(25), nx.random_regular_graph(4, 2000, seed=0)])
def test_the_ridge_rule_plans_without_a_search(graph, monkeypatch):
    cml, nodes = hd.CML.from_graph(graph, rng=0), list(max(nx.connected_components(graph), key=len))
    for name in ("dijkstra", "breadth_first_order", "shortest_path", "connected_components"):
        monkeypatch.delattr(csgraph, name)
    assert cml.plan(nodes[0], nodes[-1]).nodes[-1] == nodes[-1]


def test_a_plan_does_not_depend_on_earlier_plans():
    graph = with_costs(nx.grid_2d_graph(15, 15), "uniform")
    used, fresh = (hd.CML.from_graph(graph, weight="weight", rule="ridge", rng=0) for _ in range(2))
    used.plan((14, 14), (0, 0))
    assert [used.plan(node, (0, 0)) for node in graph] == [fresh.plan(node, (0, 0)) for node in graph]


@pytest.mark.parametrize("rule", ["ridge", "geodesic"])
def test_threads_that_share_a_cml_plan_as_one_would(rule):
    """The goals are many stages away, so that the threads extend each potential at the same time."""
    graph = with_costs(nx.grid_2d_graph(6, 400), "uniform")
    shared, alone = (hd.CML.from_graph(graph, weight="weight", rule=rule, rng=0) for _ in range(2))
    journeys = [((x % 6, 399 - 9 * x), (0, goal)) for goal in range(25) for x in range(8)]

    def travel(cml, start, goal):
        return cml.plan(start, goal), cml.recognize(cml(cml.states[goal], cml.states[start]))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(lambda journey: travel(shared, *journey), journeys))
    finally:
        sys.setswitchinterval(interval)
    assert together == [travel(alone, *journey) for journey in journeys]
    assert together == [travel(shared, *journey) for journey in journeys]


@pytest.mark.parametrize("stage", range(5))
def test_a_plan_that_is_overtaken_between_stages(stage, monkeypatch):
    """The rare turn of the threads, on demand: another plan to the same goal runs to its end meanwhile."""
    cml, calls = hd.CML.from_graph(nx.path_graph(600), rng=0), itertools.count()
    next_stage, overtaking = Factors.next_stage, []

    def overtaken(*arguments):
        if next(calls) == stage:
            overtaking.append(cml.plan(599, 0).nodes)
        return next_stage(*arguments)

    monkeypatch.setattr(Factors, "next_stage", overtaken)
    route = list(range(599, -1, -1))
    assert cml.plan(599, 0).nodes == route and overtaking == [route]
    assert cml.plan(599, 0).nodes == route


@pytest.mark.parametrize("name", ["blunt", "staged", "wide"])
def test_a_ridge_rule_saved_in_format_1_makes_the_plans_recorded_with_it(name):
    fixtures = Path(__file__).parent / "fixtures"
    cml = hd.load(fixtures / f"format1-ridge-{name}.hdcml")
    routes = json.loads((fixtures / "format1-ridge-plans.json").read_text())[name]
    assert [cml.plan(route[0], route[-1]).nodes for route in routes] == routes


def test_a_saved_geodesic_rule_breaks_ties_as_its_search_does():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(9, 9))
    cml, matrix = hd.CML.from_graph(graph, rule="geodesic", rng=0), nx.to_scipy_sparse_array(graph)
    trees = {
        None: csgraph.dijkstra(matrix, indices=40, return_predecessors=True)[1],  # as in format 1
        cml.to_data()["beta"]: csgraph.breadth_first_order(matrix, 40)[1],
    }
    for beta, onward in trees.items():
        loaded = hd.CML.from_data(cml.states, **cml.to_data() | {"beta": beta})
        assert all(loaded.step(node, 40).node == onward[node] for node in graph if node != 40)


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
