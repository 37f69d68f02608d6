"""Hanoi under each orchestration, judged by networkx. The benchmark runs the full sweeps."""

import contextlib
import itertools

import networkx as nx
import numpy as np
import pytest

import hdcml as hd
from hdcml.hanoi.wiring import ORCHESTRATIONS, configurations
from hdcml.replication.hanoi_report import hanoi_tables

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


def test_the_replication_is_repeatable_and_complete():
    first, second = (hanoi_tables(3, rng=1, progress=False) for _ in range(2))
    assert all(first[title].equals(second[title]) for title in first)
    table_2, table_3, *_ = first.values()
    assert (len(table_2), len(table_3)) == (12, 18) and table_3.notna().all(axis=None)
