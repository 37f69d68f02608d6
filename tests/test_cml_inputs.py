"""Graphs, tables and walks mean to a CML what they mean to the libraries that made them."""

import itertools
import threading
from collections import deque, namedtuple
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.cml import experience

KINDS = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
MISSING = [
    None, float("nan"), np.float32("nan"), Decimal("nan"), complex("nan"), pd.NA, pd.NaT,
    np.datetime64("NaT"), np.timedelta64("NaT", "s"), np.ma.masked, np.ma.array([1, 2], mask=[0, 1]),
    (1, float("nan")), (1, pd.NA), [1, np.datetime64("NaT")], np.array([1, np.nan]),
]  # fmt: skip


class Tensor:
    """Hashed by identity, as PyTorch's are."""

    def __init__(self, value):
        self.value = value

    def tolist(self):
        return self.value


class Metres(float):
    units = "m"


def steps_of(cml):
    return {(u, action, v) for (u, v), action in zip(cml.graph.edges(), cml.graph.actions, strict=True)}


def one_edge(cost):
    return hd.CML.from_graph(nx.DiGraph([("c", "a", {"w": 1}), ("a", "b", {"w": cost})]), weight="w", rng=0)


@pytest.mark.parametrize("gap", MISSING, ids=repr)
def test_a_missing_value_is_never_a_state_or_an_action(gap):
    for place, make in itertools.product(range(3), [hd.CML.from_transitions, hd.CML.from_walks]):
        step = tuple(gap if i == place else part for i, part in enumerate(["b", "go", "c"]))
        with pytest.raises(ValueError, match="missing value"):
            make([("a", "go", "b"), step], rng=0)
    with pytest.raises(ValueError, match="missing value"):
        hd.CML.from_transitions([("a", "go", "b")], nodes=[gap])
    if gap is not None and not isinstance(gap, list | np.ndarray):  # which networkx itself refuses
        with pytest.raises(ValueError, match="missing value"):
            hd.CML.from_graph(nx.Graph([("a", gap)]))


@pytest.mark.parametrize("dtype", [object, float, "Int64", "Float32", "string", "category", "datetime64[ns]"])
def test_a_gap_in_a_table(dtype):
    table = pd.DataFrame({"state": [1, 2], "action": "go", "next": pd.Series([2, None]).astype(dtype)})
    with pytest.raises(ValueError, match="missing value"):
        hd.CML.from_transitions(table)


def test_none_is_a_label_inside_a_tuple_and_no_label_on_an_edge():
    cml = hd.CML.from_transitions([(("hall", None), "take", ("hall", "key"))], rng=0)
    assert cml.plan(("hall", None), ("hall", "key")).actions == ["take"]
    graph = nx.DiGraph([(0, 1, {"by": np.str_("bus")}), (1, 2, {"by": np.nan}), (2, 3, {"by": [4, 5]})])
    assert repr(hd.CML.from_graph(graph, action="by", rng=0).plan(0, 3).actions) == "['bus', (1, 2), (4, 5)]"


@pytest.mark.parametrize("wrap", [np.int8, np.uint64, np.float32, np.array, Tensor, Decimal, Fraction, str])
def test_scalars_of_any_library_as_costs(wrap):
    assert one_edge(wrap(3)).plan("c", "b").cost == 4


@pytest.mark.parametrize("wrap", [np.int8, np.float32, Tensor, lambda i: (np.int64(i), Tensor(0))])
def test_scalars_of_any_library_as_nodes(wrap):
    plain = [(i, 0) if isinstance(wrap(i), tuple) else i for i in range(5)]
    graph = nx.Graph((wrap(i), wrap(i + 1)) for i in range(4))
    states = {wrap(i): vector for i, vector in enumerate(hd.random_vectors(5, 64, rng=0))}
    cml = hd.CML.from_graph(graph, weight=lambda u, v, _: graph.number_of_edges(u, v), states=states)
    assert cml.plan(wrap(0), wrap(4)) == hd.Plan(plain, list(itertools.pairwise(plain)), 4)
    assert not any(isinstance(node, np.generic) for node in cml.states)


@pytest.mark.parametrize(
    "cost",
    [timedelta(hours=1), np.timedelta64(1, "h"), np.timedelta64(5, "ns"), np.array(5, "m8[ns]"),
     pd.Timedelta("1h"), Metres(3), np.datetime64(5, "ns"), -1, -np.inf, np.nan, pd.NA, np.ma.masked,
     10**400, Decimal("1e400"), "3,5", "", "nan", [1], np.ones(1), 2j, {}],
    ids=lambda cost: repr(cost)[:30],
)  # fmt: skip
def test_a_cost_with_a_unit_or_without_a_value_is_named(cost):
    with pytest.raises((TypeError, ValueError), match=r"\('a', 'b'\) has the cost .* its unit"):
        one_edge(cost)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("closed", [None, float("inf"), np.float32("inf"), Tensor(float("inf"))])
def test_closed_edges_against_networkx(kind, closed):
    rng, graph = np.random.default_rng(0), nx.empty_graph(25, kind)
    for u, v in rng.integers(25, size=(70, 2)).tolist():
        graph.add_edge(u, v, km=int(rng.integers(1, 9)), shut=rng.random() < 0.3)
    open_roads = nx.create_empty_copy(graph)
    open_roads.add_edges_from(edge for edge in graph.edges(data=True) if not edge[2]["shut"])
    least = dict(nx.shortest_path_length(open_roads, weight="km"))
    for *_, edge in graph.edges(data=True):
        edge["km"] = closed if edge["shut"] else edge["km"]
    for weight in ("km", lambda u, v, edge: edge.get("km")):
        cml = hd.CML.from_graph(graph, weight=weight, rng=0)
        for start, goal in itertools.permutations(graph, 2):
            if goal in least[start]:
                assert cml.plan(start, goal).cost == least[start][goal]
            else:
                with pytest.raises(hd.PlanningError, match="unreachable"):
                    cml.plan(start, goal)


def test_a_weight_function_may_close_one_direction_of_an_edge():
    cml = hd.CML.train(nx.cycle_graph(5), weight=lambda u, v, _: None if (u, v) == (0, 1) else 1, rng=0)
    assert (cml.plan(0, 1).nodes, cml.plan(1, 0).nodes) == ([0, 4, 3, 2, 1], [1, 0])
    np.testing.assert_allclose(cml.S @ cml.G.T + cml.A, cml.S[:, cml.graph.heads], atol=1e-4)


@pytest.mark.parametrize(
    "weight",
    [
        lambda u, v, keyed: min(edge["m"] for edge in keyed.values()),
        lambda u, v, keyed: min(edge.get("m", 1) for edge in keyed.values()),
        lambda u, v, keyed: keyed[0]["m"],
        lambda u, v, keyed: keyed.get(0, {}).get("m", 1),
        lambda u, v, keyed: 1 / len(keyed),
    ],
)
def test_a_weight_function_for_networkx_multigraphs_is_told_the_difference(weight):
    graph = nx.MultiDiGraph([("a", "b", {"m": 4}), ("a", "b", {"m": 3})])
    assert nx.shortest_path_length(graph, "a", "b", weight) > 0
    with pytest.raises(TypeError, match="one parallel edge at a time"):
        hd.CML.from_graph(graph, weight=weight)


def test_a_misspelt_attribute_is_refused():
    graph = nx.Graph([(0, 1, {"minutes": 3})])
    for role in ("weight", "action"):
        with pytest.raises(ValueError, match=r"'minuets' is an attribute of no edge.*minutes"):
            hd.CML.from_graph(graph, **{role: "minuets"})


def test_an_action_that_could_not_be_saved_is_refused():
    lock = threading.Lock()
    graphs = [(nx.Graph([(0, 1, {"by": lock})]), "by"), (nx.MultiGraph([(0, 1, lock, {})]), None)]
    for graph, action in graphs:
        with pytest.raises(TypeError, match="saved"):
            hd.CML.from_graph(graph, action=action)
    with pytest.raises(TypeError, match="saved"):
        hd.CML.from_transitions([(0, lock, 1)])


WALK = [(0, 7, 1), (1, 8, 2), (2, 7, 3), (3, 9, 0)]


@pytest.mark.parametrize(
    "names",
    [("state", "action", "next_state"), ("State", "Action", "Next State"), ("obs", "act", "next_obs"),
     ("source", "action", "target"), ("from", "move", "to"), ("s", "a", "s'"), ("state", "action", "next")],
)  # fmt: skip
@pytest.mark.parametrize("extra", [(), ("reward", "goal")])
def test_columns_are_read_by_name_in_any_order(names, extra):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(WALK, columns=names).assign(**dict.fromkeys(extra, np.nan))
    for _ in range(6):
        table = whole[rng.permutation(whole.columns)]
        forms = [table, [table[:3], table[3:]], table.to_dict("records"), table.to_records(index=False)]
        forms += [[row for _, row in table.iterrows()], list(table.to_records(index=False))]
        forms += [[table[:3].to_dict("records"), table[1:].to_dict("records")]]
        for form in forms:
            assert steps_of(hd.CML.from_transitions(form, d=64, rng=0)) == set(WALK)


def test_named_tuples_are_read_by_name():
    Transition = namedtuple("Transition", "reward next_state state action")
    steps = [Transition(0.5, after, state, action) for state, action, after in WALK]
    for form in (steps, [steps], [steps[:3], steps[1:]]):
        assert steps_of(hd.CML.from_walks(form, d=64, rng=0)) == set(WALK)


@pytest.mark.parametrize(
    "names", [("action", "here", "there"), ("before", "action", "state"), ("state", "action", "x", "target")]
)
def test_columns_that_cannot_be_told_apart(names):
    with pytest.raises(ValueError, match="name them state, action and next_state"):
        hd.CML.from_transitions(pd.DataFrame([range(len(names))], columns=names))


def test_steps_in_every_form():
    forms = [WALK, [WALK], [WALK[:1], iter(WALK[1:]), []], [deque(WALK)], set(WALK), np.array(WALK)]
    forms += [np.array([WALK, WALK]), pd.DataFrame(WALK), pd.DataFrame(WALK, columns=list("abc"))]
    forms += [pd.Series([WALK[:3], WALK[1:]]), [list(step) for step in WALK], [WALK[:3], WALK[1:]]]
    for form in forms:
        assert steps_of(hd.CML.from_walks(form, d=64, rng=0)) == set(WALK)


def test_steps_between_points_in_space_are_read_rightly_or_refused():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(60):
        moves = np.eye(3, dtype=int)[rng.integers(3, size=rng.integers(1, 5))]
        ends = rng.integers(2, size=3) + moves.cumsum(axis=0)
        array = np.stack([ends - moves, moves, ends], axis=1)
        steps = [tuple(map(tuple, step)) for step in array.tolist()]
        assert steps_of(hd.CML.from_transitions(steps, d=64)) == set(steps)
        for form in (array, array.tolist(), list(map(list, steps))):
            with pytest.raises(ValueError, match=r"one step or a walk.*\[\[step\] for step"):
                hd.CML.from_transitions(form, d=64)
            for make in (hd.CML.from_transitions, hd.CML.from_walks):
                assert steps_of(make([[step] for step in form], d=64, rng=0)) == set(steps)
        try:
            assert steps_of(hd.CML.from_walks(steps, d=64, rng=0)) == set(steps)
        except ValueError:  # these numbers happen to read as walks too
            refused += 1
    assert refused < 30


CUBE = nx.grid_graph([2, 2, 2])  # its nodes look like steps


@pytest.mark.parametrize(
    "bad", ["abc", 3, None, [(0, 1)], [1, 2, 3], [({}, 0, 1)], ["abc"], [[0, 1, 2, 3, 4]], CUBE, [CUBE]]
)
def test_what_is_no_experience(bad):
    with pytest.raises((ValueError, TypeError), match=r"state, action|hashable"):
        hd.CML.from_walks(bad)


def test_tensors_in_walks_are_labels_by_value():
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


def test_an_array_of_times_stays_times():
    days = np.array([["2020-01-01", "2020-01-02", "2020-01-03"]], "M8[ns]")
    assert list(hd.CML.from_transitions(days, rng=0).states) == list(map(pd.Timestamp, days[0, ::2]))
