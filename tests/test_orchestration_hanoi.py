"""Hanoi under each orchestration, judged by networkx. The benchmark runs the full sweeps."""

import array
import collections
import contextlib
import copy
import itertools
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.hanoi.states import ring_names
from hdcml.hanoi.wiring import ORCHESTRATIONS, configurations
from hdcml.replication.report import hanoi_tables

each_orchestration = pytest.mark.parametrize("method", ORCHESTRATIONS)
PUZZLE = hd.hanoi_graph()


def assert_shortest(graph, states, start, goal):
    assert (states[0], states[-1]) == (start, goal) and nx.is_path(graph, states)
    assert len(states) - 1 == nx.shortest_path_length(graph, start, goal)


@each_orchestration
def test_all_702_pairs_each_with_its_own_seed(method):
    for seed, (start, goal) in enumerate(itertools.permutations(PUZZLE, 2)):
        assert_shortest(PUZZLE, hd.solve_hanoi(start, goal, method, rng=seed).states, start, goal)


@each_orchestration
@pytest.mark.parametrize(("rings", "pegs"), [*((rings, 3) for rings in range(1, 7)), (4, 4)])
def test_other_sizes(method, rings, pegs):
    graph, rng = hd.hanoi_graph(rings, pegs), np.random.default_rng(rings)
    random_pair = map(tuple, rng.integers(1, pegs + 1, (2, rings)).tolist())
    for start, goal in [((1,) * rings, (pegs,) * rings), random_pair]:
        assert_shortest(graph, hd.solve_hanoi(start, goal, method, pegs=pegs, rng=rng).states, start, goal)


@pytest.mark.parametrize("method", ["flat", "composite"])
def test_ten_rings(method):
    assert len(hd.solve_hanoi("1" * 10, "3" * 10, method, rng=0).moves) == 1023


@each_orchestration
def test_states_are_where_the_rings_walked(method):
    solution = hd.solve_hanoi("123", "311", method, rng=0)
    for step, (before, after) in zip(solution.trace, itertools.pairwise(solution.states), strict=True):
        for i, (name, ring) in enumerate(solution.rings.items()):
            path = step.paths[name]
            assert nx.is_path(ring.graph, path) and (ring.peg(path[0]), ring.peg(path[-1])) == (
                before[i],
                after[i],
            )


def test_a_ring_given_as_a_module_is_addressed_by_peg():
    rings, shown = hd.train_rings(d=2000, rng=0), hd.solve_hanoi("111", "222", rng=0).trace.states
    paths = hd.MonolithicPolicy(rings, shown).run()[-1].paths
    assert all(paths[name][-1] == ring.node(2) for name, ring in rings.items())


@each_orchestration
def test_a_small_d_gives_the_right_answer_or_a_refusal(method):
    solved = 0
    for d, seed in itertools.product([1, 2, 7, 16, 33, 64, 150, 400, 1000], range(6)):
        try:
            wiring = hd.wire_hanoi("111", "222", method, d=d, rng=seed)
        except hd.CapacityError as error:
            assert "is too small" in str(error)
        else:
            states = [tuple(state.values()) for state in wiring.run().states]
            assert_shortest(PUZZLE, states, (1, 1, 1), (2, 2, 2))
            solved += 1
    assert 0 < solved < 9 * 6


@each_orchestration
def test_a_corrupted_broadcast_never_yields_a_wrong_move(method):
    wiring = hd.wire_hanoi("111", "222", method, rng=0)
    right, lengths = wiring.run().states[1:], set()
    for seed, flips in enumerate(np.linspace(0, 1, 101)):
        made = []
        with contextlib.suppress(hd.OrchestrationError):
            made.extend(step.state for step in wiring.steps(flips=flips, rng=seed))
        assert made == right[: len(made)]
        lengths.add(len(made))
    assert {0, 7} <= lengths


def test_the_papers_key_cannot_express_66_pairs_by_any_shortest_path():
    def expressible(path):
        with contextlib.suppress(ValueError):
            return hd.PartialPolicy.dimension(configurations(path), key="move")
        return False

    pairs = itertools.permutations(PUZZLE, 2)
    assert sum(not any(map(expressible, nx.all_shortest_paths(PUZZLE, *pair))) for pair in pairs) == 66


@pytest.mark.parametrize("method", ["flat", *ORCHESTRATIONS, "stacked"])
def test_input_as_people_give_it(method):
    usual = hd.solve_hanoi((1, 3, 2), (2, 2, 1), method, rng=0)
    assert usual == hd.solve_hanoi("1, 3, 2", np.array([2, 2, 1]), method, pegs=np.int64(3), rng=np.int64(0))
    assert all(type(peg) is int for state in usual.states for peg in state)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("111", "22"), {}, ValueError, "rings"),
        (("", ""), {}, ValueError, "start"),
        (("114", "222"), {}, ValueError, "4"),
        (("111", "222", "Composite"), {}, ValueError, "method must be one of"),
        (("111", "222"), {"d": 0}, ValueError, "d must be"),
        (("111", "222"), {"d": "1000"}, TypeError, "d must be"),
        (("111", "222"), {"rng": -1}, ValueError, "rng"),
        (("1" * 7, "2" * 7, "mapping"), {}, ValueError, "at most 1,024"),
        (("1" * 12, "2" * 12), {}, ValueError, "at most 262,144"),
        (("1" * 30, "2" * 30, "flat"), {}, ValueError, "30"),
        (("1" * 13, "2" * 13, "partial"), {}, ValueError, "at most 65,536"),
        (("1" * 11, "2" * 11, "monolithic"), {}, ValueError, "at most 65,536"),
        (("1" * 6, "2" * 6, "mapping"), {"d": 10**7}, ValueError, "lower d"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        hd.solve_hanoi(*arguments, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["mapping", "composite"])
def test_the_papers_rule_solves_all_702_pairs_with_trained_rings(method, seed):
    """About one composite set-up in 150 would not: see the chapter on oscillation."""
    wiring = hd.wire_hanoi("111", "222", method, rule="pinv-sign", rng=seed)
    assert wiring.orchestration.top.rule == "pinv-sign"
    assert all(ring.cml.rule == "pinv-sign" and len(ring.cml.history) for ring in wiring.rings.values())
    for start, goal in itertools.permutations(PUZZLE, 2):
        states = [tuple(state.values()) for state in wiring.orchestration.run(start, goal).states]
        assert (states[0], states[-1]) == (start, goal) and nx.is_path(PUZZLE, states)


@pytest.mark.parametrize("method", ["flat", *ORCHESTRATIONS, "stacked"])
def test_the_rule_decides_the_plan_under_every_method(method):
    with pytest.raises(hd.PlanningError, match="oscillates"):
        hd.solve_hanoi("122", "222", method, rule="pinv", rng=0)
    solution = hd.solve_hanoi("122", "222", method, rule="pinv-sign", rng=0)
    assert solution.states[-1] == (2, 2, 2) and nx.is_path(PUZZLE, solution.states)
    assert all(ring.cml.rule == "pinv-sign" for ring in solution.rings.values())


@each_orchestration
def test_a_wiring_can_be_copied_and_pickled(method):
    wiring = hd.wire_hanoi("123", "311", method, rule="pinv-sign", rng=0)
    for twin in (copy.deepcopy(wiring), pickle.loads(pickle.dumps(wiring))):
        assert twin.run().states == wiring.run().states


def test_a_peg_that_is_cut_off_is_reported():
    wiring = hd.wire_hanoi("111", "222", rng=0)
    ring = wiring.rings["small"]
    cut = ring.cml.without_edges(ring.graph.edges(ring.node(2)))
    wiring.orchestration.swap("small", hd.Ring(ring.graph, cut, ring.pegs))
    with pytest.raises(hd.PlanningError, match="unreachable"):
        wiring.run()


@pytest.mark.parametrize(("rings", "pegs"), [(1, 3), (3, 2), (4, 3), (3, 4), (2, 6)])
def test_the_graph_has_the_moves_of_real_piles(rings, pegs):
    graph = hd.hanoi_graph(rings, pegs)
    for state in itertools.product(range(1, pegs + 1), repeat=rings):
        top = {peg: ring for ring, peg in enumerate(state)}  # later rings are smaller, and lie higher
        moves = {
            (ring, peg) for ring in top.values() for peg in range(1, pegs + 1) if top.get(peg, -1) < ring
        }
        assert set(graph[state]) == {(*state[:ring], peg, *state[ring + 1 :]) for ring, peg in moves}
        assert set(graph[state]) == {other for other in graph if hd.is_legal(state, other, pegs)}


def test_adding_smaller_rings_leaves_the_larger_as_they_were():
    two, three = (list(hd.train_rings(n, rng=0).values()) for n in (2, 3))
    assert all(np.array_equal(a.vector(1), b.vector(1)) for a, b in zip(two, three[:2], strict=True))


def test_a_ring_takes_its_pegs_from_an_array_and_refuses_others():
    ring = hd.train_ring(rng=0)
    twin = hd.Ring(ring.graph, ring.cml, np.array(ring.pegs))
    assert twin.pegs == ring.pegs and twin.peg(np.array(twin.node(np.array(2)))) == 2
    with pytest.raises(ValueError, match="peg must be at least 1"):
        ring.node(0)
    with pytest.raises(ValueError, match="different nodes"):
        hd.Ring(ring.graph, ring.cml, (0, 0, 1))


def random_states():
    rng = np.random.default_rng(0)
    return [tuple(rng.integers(1, 4, rng.integers(1, 8)).tolist()) for _ in range(100)]


def test_a_state_is_the_same_in_every_spelling():
    for state in random_states():
        text, named = "".join(map(str, state)), dict(zip(ring_names(len(state)), state, strict=True))
        spellings = [
            *(kind(text) for kind in (str, int, float, np.str_, np.int32, np.float32, np.array)),
            *(kind(state) for kind in (list, str, collections.deque, pd.Series, pd.Index, pd.array)),
            *(np.array(state, dtype) for dtype in (np.uint8, float, object, str)),
            *(list(map(kind, state)) for kind in (np.int8, np.float16, np.array, Decimal)),
            str(np.array(state)),
            array.array("q", state),
            dict(reversed(named.items())),
            pd.Series(named)[::-1],
        ]
        for spelling in spellings:
            read = hd.as_state(spelling)
            assert read == state and {type(peg) for peg in read} == {int}, spelling


def test_a_state_may_be_a_tensor():
    torch = pytest.importorskip("torch")
    for state in random_states():
        tensor, digits = torch.tensor(state), torch.tensor(int("".join(map(str, state))))
        for spelling in (tensor, list(tensor), digits, tensor.float().requires_grad_()):
            assert hd.as_state(spelling) == state


@pytest.mark.parametrize(
    "gap", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked, True, 1.5]
)
def test_what_is_no_peg_is_never_read_as_one(gap):
    for state in random_states():
        for spelling in (gap, [*state, gap], pd.Series([gap, *state], dtype=object)):
            with pytest.raises((TypeError, ValueError), match="peg"):
                hd.as_state(spelling)


@pytest.mark.parametrize(
    "state",
    [
        np.ma.array([1, 3, 2], mask=[0, 1, 0]),
        np.array([1, 3, 2], "timedelta64[ns]"),
        np.float32(22222223),
        pd.Series({"small": 1, "large": 2}),
        pd.DataFrame({"large": [1], "medium": [3], "small": [2]}),
        {1, 3, 2},
    ],
    ids=lambda state: type(state).__name__,
)
def test_a_state_that_could_be_misread_is_refused(state):
    with pytest.raises((TypeError, ValueError), match="state"):
        hd.as_state(state)


def test_what_is_printed_suits_any_console():
    solution = hd.solve_hanoi("1111", "2222", rng=0)
    with pytest.raises(ValueError) as illegal:
        hd.Solution("flat", [(1, 1), (2, 2)]).moves  # noqa: B018
    assert f"{solution} {solution.rings} {illegal.value}".isascii()


def test_the_report_on_a_western_windows_console(tmp_path):
    command = [sys.executable, "-m", "hdcml.replication.report", "--figure", str(tmp_path / "図 2.png")]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.decode("ascii", "replace").splitlines()
    header, *rows = lines[lines.index("Table III: ring CML path success") + 1 :][:19]
    assert all(row[header.index("verdict") :].startswith(("agrees", "differs")) for row in rows)


def test_the_replication_is_repeatable_and_complete():
    first, second = (hanoi_tables(3, rng=1, progress=False) for _ in range(2))
    assert list(map(repr, first)) == list(map(repr, second))
    assert [len(findings.table) for findings in first] == [12, 3, 18, 9]
    for findings in first:
        letters = set(findings.table.verdict.str.extract(r"(\(\w\))")[0].dropna())
        assert findings.table.notna().all(axis=None) and letters == {note[:3] for note in findings.notes}
