"""The general orchestration classes, on modules that have nothing to do with Hanoi."""

import copy
import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd

POLICIES = [hd.MonolithicPolicy, hd.PartialPolicy]
LINE = nx.path_graph(4)
GRID = nx.grid_2d_graph(4, 4)
TABLE = {(x, y): {"x": x, "y": y} for x, y in GRID}
SNAKE = [TABLE[x, y if x % 2 else 3 - y] for x in range(4) for y in range(4)]


def axes(d=5000):
    return {"x": hd.CML.train(LINE, d, rng=1), "y": hd.CML.from_graph(LINE, d, rng=2)}


def hierarchy(kind, modules, graph=GRID, table=TABLE, **options):
    if kind == "composite":
        return hd.CompositeHierarchy(graph, modules, table, **options)
    d = next(module.d for module in modules.values() if isinstance(module, hd.CML))
    return hd.MappingHierarchy(hd.CML.from_graph(graph, d, rng=0, **options), modules, table)


both_hierarchies = pytest.mark.parametrize("kind", ["mapping", "composite"])


@pytest.mark.parametrize("seed", range(25))
def test_random_systems_follow_their_table(seed):
    """Any number of modules, even or odd, with any graphs, shared or not, at the dimension advised."""
    rng = np.random.default_rng(seed)
    graphs = [nx.connected_watts_strogatz_graph(6, 2, 0.5, seed=seed + i) for i in range(seed % 8 + 1)]
    rows = dict.fromkeys(map(tuple, rng.integers(6, size=(20, len(graphs))).tolist()))
    table = {row: dict(enumerate(row)) for row in rows}
    top, shown = nx.path_graph(table), list(table.values())
    d = max(
        *(kind.dimension(table) for kind in (hd.MappingHierarchy, hd.CompositeHierarchy)),
        *(kind.dimension(shown) for kind in POLICIES),
    )
    build = hd.CML.train if seed % 2 else hd.CML.from_graph
    modules = {i: build(graph, d, rng=rng if seed % 3 else 0) for i, graph in enumerate(graphs)}
    first, *_, last = table
    traces = [hierarchy(kind, modules, top, table).run(first, last) for kind in ("mapping", "composite")]
    for trace in traces + [kind(modules, shown).run() for kind in POLICIES]:
        assert trace.states == shown
        for step, name in itertools.product(trace, modules):
            assert nx.is_path(graphs[name], step.paths[name]) and step.paths[name][-1] == step.state[name]


@pytest.mark.parametrize("period", [2, 4])
def test_a_repetitive_demonstration_does_not_echo(period):
    shown = [{"x": t % period} for t in range(120)]
    d = hd.MonolithicPolicy.dimension(shown)
    for seed in range(15):
        assert hd.MonolithicPolicy({"x": hd.CML.from_graph(LINE, d, rng=seed)}, shown).run().states == shown


def test_one_cml_may_be_every_module_and_share_states_with_the_top():
    line = hd.CML.from_graph(LINE, 5000, rng=0)
    modules = {"x": line, "y": line}
    for kind in ("mapping", "composite"):
        assert hierarchy(kind, modules).run((0, 3), (3, 0)).states[-1] == {"x": 3, "y": 0}
    for policy in POLICIES:
        assert policy(modules, SNAKE).run().states == SNAKE


def test_orchestrations_use_only_the_states_and_the_call_of_a_module():
    class Sealed(hd.CML):
        """Forwards hypervectors to a real CML, and has no graph, matrices or planner of its own."""

        states = None

        def __init__(self, cml):
            self.states, self.d, self.recognize, self.call = cml.states, cml.d, cml.recognize, cml.__call__

        def __call__(self, target, current):
            assert target.shape == current.shape == (self.d,)
            return self.call(target, current)

    modules = {name: Sealed(cml) for name, cml in axes().items()}
    for kind in ("mapping", "composite"):
        assert len(hierarchy(kind, modules).run((0, 0), (3, 3))) == 6
    for policy in POLICIES:
        assert policy(modules, SNAKE).run().states == SNAKE


@both_hierarchies
def test_a_module_or_a_top_that_stops_short_is_noticed(kind):
    class Stuck(hd.CML):
        def __call__(self, target, current):
            return current

    system = hierarchy(kind, axes())
    system.swap("x", Stuck.from_graph(LINE, system.d, rng=3))
    with pytest.raises(hd.PlanningError, match="stops at 0, short of 1"):
        system.run((0, 0), (3, 0))
    system.top = Stuck.from_graph(GRID, states=system.top.states)
    with pytest.raises(hd.PlanningError, match=r"short of \(0, 3\)"):
        system.run((0, 0), (0, 3))


def test_the_vectors_decide_the_moves():
    """With its policy or map replaced by noise, an orchestration cannot run."""
    modules, noise = axes(), hd.random_vectors(1, 5000, rng=9)[0]
    monolithic, partial = (policy(modules, SNAKE) for policy in POLICIES)
    mapping = hierarchy("mapping", modules)
    monolithic.vector = partial.vectors["x"] = mapping.maps["x"] = noise
    for run in (monolithic.run, partial.run, lambda: mapping.run((0, 0), (3, 3))):
        with pytest.raises(hd.OrchestrationError):
            run()


@both_hierarchies
def test_costs_and_directions_of_the_top_graph_count(kind):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from([(0, 2, 10), (0, 1, 1), (1, 2, 1)])
    system = hierarchy(kind, {"x": axes()["x"]}, graph, {i: {"x": i} for i in graph}, weight="weight")
    assert [step.command for step in system.run(0, 2)] == [1, 2]
    with pytest.raises(hd.PlanningError, match="unreachable"):
        system.run(2, 0)


@both_hierarchies
def test_callers_data_and_results_cannot_change_a_hierarchy(kind):
    table = {node: dict(row) for node, row in TABLE.items()}
    system = hierarchy(kind, axes(), table=table)
    table[1, 0]["x"] = 3
    for step in system.steps((0, 0), (2, 0)):
        step.state["x"] = step.heard["x"] = 3
    assert system.run((0, 0), (2, 0)).states == [TABLE[x, 0] for x in range(3)]


def test_orchestrations_and_errors_survive_pickling():
    for system, task in [
        (hierarchy("composite", axes()), [(0, 0), (1, 1)]),
        (POLICIES[1](axes(), SNAKE), []),
    ]:
        assert pickle.loads(pickle.dumps(system)).run(*task).states == system.run(*task).states
    with pytest.raises(hd.CapacityError) as error:
        hd.MonolithicPolicy(axes(32), SNAKE)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_states_that_are_too_alike_are_refused_whatever_d():
    one_hot = hd.CML.from_graph(LINE, states=np.eye(4, 5000))
    with pytest.raises(hd.CapacityError, match="less alike"):
        hierarchy("composite", axes() | {"y": one_hot})


def test_a_trace_stays_short_and_keeps_labels_as_text():
    shown = [{"<b>": i % 2} for i in range(200)]
    line = hd.CML.from_graph(LINE, hd.MonolithicPolicy.dimension(shown), rng=0)
    trace = hd.MonolithicPolicy({"<b>": line}, shown).run()
    html = trace._repr_html_()
    assert "<b>" not in html and html.count("<tr>") < 15 and len(trace.to_frame()) == 199


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("shown", "error", "message"),
    [
        ([], ValueError, "is empty"),
        (None, TypeError, "list of configurations"),
        ({"x": 0, "y": 0}, TypeError, "list of configurations"),
        ([(0, 0)], TypeError, "must be a dict"),
        ([{}], ValueError, "number of modules"),
        ([{"x": 0}, {"y": 1}], ValueError, "lacks"),
        ([{"x": 0, "z": 0}], ValueError, "same names"),
        ([{"x": 0, "y": 9}], KeyError, "no node for 9"),
        ([{"x": 0, "y": "0"}], KeyError, "no node for '0'"),
        ([{"x": 0, "y": float("nan")}], ValueError, "missing value"),
        ([{"x": 0, "y": {}}], TypeError, "hashable"),
        ([{"x": 0, "y": None}], ValueError, "leave it out"),
        (itertools.cycle(SNAKE), ValueError, "at most 1,024 moves"),
    ],
)
def test_bad_demonstrations(policy, shown, error, message):
    with pytest.raises(error, match=message):
        policy(axes(), shown)


@both_hierarchies
@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (list(TABLE.values()), TypeError, "table must be a dict"),
        ({}, KeyError, "no row for"),
        (dict(list(TABLE.items())[1:]), KeyError, r"no row for \[\(0, 0\)\]"),
        (TABLE | {"typo": {"x": 0, "y": 0}}, KeyError, "not top nodes"),
        (TABLE | {(0, 0): (0, 0)}, TypeError, "must be a dict"),
        (TABLE | {(0, 0): {"x": 9, "y": 0}}, KeyError, "no node for 9"),
    ],
)
def test_bad_tables(kind, table, error, message):
    with pytest.raises(error, match=message):
        hierarchy(kind, axes(), table=table)


@both_hierarchies
def test_bad_calls_are_refused_at_once_and_change_nothing(kind):
    system = hierarchy(kind, axes())
    for call, error, message in [
        (lambda: system.steps((0, 0), (9, 9)), KeyError, "not a top node"),
        (lambda: system.steps((0, 0), (1, 1), at={"z": 0}), ValueError, "modules are"),
        (lambda: system.steps((0, 0), (1, 1), at={"x": 3}), ValueError, "contradicts"),
        (lambda: system.steps((0, 0), (1, 1), flips=2), ValueError, "flips"),
        (lambda: system.swap("z", axes()["x"]), KeyError, "no module 'z'"),
        (lambda: system.swap("x", axes(64)["x"]), ValueError, "one d for all"),
        (lambda: system.swap("x", hd.CML.from_graph(nx.path_graph(2), system.d)), KeyError, "no node for 2"),
        (lambda: system.swap("x", LINE), TypeError, "must be a CML"),
        (lambda: hierarchy(kind, axes() | {"y": axes(64)["y"]}), ValueError, "one d for all"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert len(system.run((0, 0), (1, 1))) == 2


@both_hierarchies
def test_nodes_may_come_as_lists_or_arrays(kind):
    system = hierarchy(kind, axes())
    assert system.run([0, 0], np.array([2, 0])).states == system.run((0, 0), (2, 0)).states


def test_labels_of_mixed_types_may_come_as_numpy_numbers_and_lists():
    module = hd.CML.train(nx.cycle_graph([0, "", (1, 2), 2.5], nx.DiGraph), rng=0)
    shown = [{"m": np.int64(0)}, {"m": [1, 2]}, {"m": ""}]
    traces = [policy({"m": module}, shown).run() for policy in POLICIES] + [
        hierarchy(kind, {"m": module}, nx.path_graph(3), dict(enumerate(shown))).run(0, 2)
        for kind in ("mapping", "composite")
    ]
    for trace in traces:
        assert [step.paths["m"] for step in trace] == [(0, "", (1, 2)), ((1, 2), 2.5, 0, "")]


def test_a_module_left_out_of_the_start_may_begin_at_any_of_its_nodes():
    system = hierarchy("mapping", {"x": axes()["x"]}, nx.path_graph("ab"), {"a": {}, "b": {"x": 0}})
    assert system.run("a", "b", at={"x": 3})[0].paths == {"x": (3, 2, 1, 0)}
    with pytest.raises(KeyError, match="no node for 9"):
        system.run("a", "b", at={"x": 9})
    with pytest.raises(ValueError, match="use at="):
        system.run("a", "b")


def every_orchestration(modules, table):
    """The states that each of the five classes passes through, along the rows of `table`."""
    keys = list(table.index if isinstance(table, pd.DataFrame) else table)
    graph, shown = nx.path_graph(len(keys)), table if isinstance(table, pd.DataFrame) else table.values()
    for policy in POLICIES:
        yield policy(modules, shown).run().states
    for kind in ("mapping", "composite"):
        yield hierarchy(kind, modules, graph, table).run(keys[0], keys[-1]).states
    stack = hd.Stack(hd.CML.from_graph(graph, 5000, rng=0), modules, [hd.Level(table)])
    yield [step.reached for step in stack.steps(keys[:1], keys[-1:])]


def spellings(library):
    if library == "torch":
        torch = pytest.importorskip("torch")
        return [torch.tensor, lambda i: torch.tensor([i, 0])[0], lambda i: torch.tensor(float(i))]
    return [int, float, np.int8, np.uint64, np.float32, np.array, Decimal, lambda i: pd.array([i])[0]]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("seed", range(3))
def test_a_label_is_the_same_in_every_spelling(library, seed):
    rng, forms, modules = np.random.default_rng(seed), spellings(library), axes()
    plain = {i: SNAKE[j] for i, j in enumerate(rng.permutation(16)[:6])}

    def spell(i):
        return forms[rng.integers(len(forms))](i)

    table = {i: {name: spell(node) for name, node in row.items()} for i, row in plain.items()}
    table = {i if library == "numpy" else spell(i): row for i, row in table.items()}
    named = modules | {"x": hd.Module(modules["x"], {i: spell(i) for i in range(4)})}
    found = list(every_orchestration(named, table))
    assert found == list(every_orchestration(modules, plain)) and found[0] == list(plain.values())


@pytest.mark.parametrize("dtype", [int, float, "Int64", "category", object])
def test_a_table_may_be_a_dataframe_or_its_rows(dtype):
    plain, modules = dict(enumerate(SNAKE[:7])), axes()
    frame = pd.DataFrame(plain.values()).astype(dtype)[["y", "x"]]
    expected = list(every_orchestration(modules, plain))
    assert list(every_orchestration(modules, frame)) == expected
    assert list(every_orchestration(modules, dict(frame.iterrows()))) == expected


def test_a_column_of_floats_does_not_round_the_labels_in_another():
    big = [2**60, 2**60 + 1]
    modules = axes() | {"x": hd.CML.from_graph(nx.path_graph(big), 5000, rng=3)}
    *traces, _ = every_orchestration(modules, pd.DataFrame({"x": big, "y": [0.0, 1.0]}))
    assert all([state["x"] for state in states] == big for states in traces)


MISSING = [None, np.nan, np.float32("nan"), Decimal("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]


@pytest.mark.parametrize("gap", [*MISSING, np.ma.masked], ids=repr)
def test_a_missing_value_in_a_dict_is_refused_wherever_it_is(gap):
    modules, row = axes(), {"x": 1, "y": gap}
    system = hierarchy("mapping", modules)
    for call in [
        lambda: hd.MonolithicPolicy(modules, [SNAKE[0], row]),
        lambda: hd.PartialPolicy.dimension([row]),
        lambda: hierarchy("mapping", modules, table=TABLE | {(0, 0): row}),
        lambda: hierarchy("composite", modules, table=TABLE | {(0, 0): row}),
        lambda: system.run((1, 1), (0, 0), at=row),
        lambda: system.swap("x", hd.Module(modules["x"], {0: gap})),
        lambda: hd.Stack(system.top, modules, [hd.Level(TABLE, {((0, 0), (0, 1)): gap})]),
    ]:
        with pytest.raises(ValueError, match="missing value"):
            call()


@pytest.mark.parametrize("gap", MISSING, ids=repr)
def test_an_empty_cell_leaves_its_module_out(gap):
    frame, modules = pd.DataFrame({"x": [0, 3, gap], "y": [0, gap, 2]}, dtype=object), axes()
    expected = [{"x": 0, "y": 0}, {"x": 3, "y": 0}, {"x": 3, "y": 2}]
    assert all(policy(modules, frame).run().states == expected for policy in POLICIES)
    assert hierarchy("mapping", modules, nx.path_graph(3), frame).run(0, 2).states == expected
    with pytest.raises(ValueError, match="lacks"):
        hierarchy("composite", modules, nx.path_graph(3), frame)


def test_a_repeated_row_or_column_is_not_dropped():
    with pytest.raises(ValueError, match="repeats"):
        hd.MappingHierarchy.dimension(pd.DataFrame({"x": [0, 1]}, index=["a", "a"]))
    with pytest.raises(ValueError, match="repeats"):
        hd.MonolithicPolicy.dimension(pd.DataFrame([[0, 1]], columns=["x", "x"]))


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_dates_may_be_nodes(unit):
    days = np.arange("2024-01-01", "2024-01-04", dtype="M8[D]").astype(f"M8[{unit}]")
    graph = nx.path_graph(list(days))
    table, modules = {day: {"m": day} for day in days}, {"m": hd.CML.from_graph(graph, rng=1)}
    for kind in ("mapping", "composite"):
        assert [len(step.paths["m"]) for step in hierarchy(kind, modules, graph, table).run(*days[::2])] == [
            2,
            2,
        ]


@pytest.fixture
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("kind", ["monolithic", "partial", "mapping", "composite", "stack"])
def test_threads_share_one_orchestration_while_one_swaps(kind, restless_threads):
    """Each journey of x must lie wholly in the old module or wholly in the new, and end where it was sent."""
    modules, rails = axes(), [LINE, nx.path_graph("aXbYcZd")]
    spares = [modules["x"], hd.Module(hd.CML.from_graph(rails[1], 5000, rng=3), dict(enumerate("abcd")))]
    graph, table = nx.path_graph(16), dict(enumerate(SNAKE))
    if kind == "stack":
        levels = [hd.Level({i: {n: row[n]} for i, row in table.items()}, {(3, 4): 0}) for n in "xy"]
        system, task = hd.Stack(hd.CML.from_graph(graph, 5000, rng=0), modules, levels), ([0, 9], [15, 9])
    elif kind in ("mapping", "composite"):
        system, task = hierarchy(kind, modules, graph, table), (0, 15)
    else:
        system, task = POLICIES[kind == "partial"](modules, SNAKE), ()

    def stops(system):
        steps = list(system.steps(*task))
        journeys = [step.paths["x"] for step in steps if len(step.paths.get("x", ())) > 1]
        assert len(journeys) == 3 and all(any(nx.is_path(rail, j) for rail in rails) for j in journeys)
        return [step.reached if kind == "stack" else step.state for step in steps]

    expected = stops(copy.deepcopy(system))  # the system itself meets the threads unused
    with ThreadPoolExecutor(6) as pool:
        runs, swaps = [pool.submit(stops, system) for _ in range(24)], itertools.cycle(spares)
        while not all(run.done() for run in runs):
            system.swap("x", next(swaps))
    assert [run.result() for run in runs] == [expected] * 24
