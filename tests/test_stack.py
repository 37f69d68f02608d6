"""The puzzle's input and limits, the general stack, and its Hanoi wiring."""

import copy
import pickle
from collections import Counter, deque
from itertools import islice, pairwise, product, takewhile

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.hanoi.stacked import hanoi_level, shorter_way, split_state
from hdcml.orchestration.modules import CapacityError


def replay(start, moves):
    """Play the moves on three lists, with none of the package's own rules, and return the last state."""
    pegs = {peg: [ring for ring, at in enumerate(start) if at == peg] for peg in (1, 2, 3)}
    for ring, source, target in moves:
        assert pegs[source].pop() == ring and source != target
        assert all(below < ring for below in pegs[target])
        pegs[target].append(ring)
    return tuple(next(peg for peg in pegs if ring in pegs[peg]) for ring in range(len(start)))


@pytest.mark.parametrize(
    "typed",
    [
        *[" 132\n", "1, 3, 2", "1;3;2", "1/3/2", "1 - 3 - 2", "[1 3 2]", "1\t3\t2", "1,3,2,"],
        *[np.str_("132"), np.int64(132), np.array([1, 3, 2], np.uint8), list(np.array([1, 3, 2]))],
        *[["1", "3", "2"], deque([1, 3, 2]), pd.Series([1, 3, 2])],
    ],
    ids=repr,
)
def test_states_are_read_as_people_type_them(typed):
    state = hd.as_state(typed)
    assert state == (1, 3, 2) and {type(peg) for peg in state} == {int}


@pytest.mark.parametrize(
    "typed",
    [
        *["", "()", "104", "abc", "1.5", "-1,2", "1,-2", "1,,2", "1" * 301, b"132", -132, 1.5, True, None],
        *[[], [1.5], [np.nan], [True, True], [np.True_], [[1, 2], [3]], np.ones((2, 2)), {1, 2}, {1: 2}],
        range(1, 10**18),
    ],
    ids=lambda typed: repr(typed)[:20],
)
def test_malformed_states_are_refused(typed):
    with pytest.raises((ValueError, TypeError), match="state"):
        hd.as_state(typed)


def test_two_digit_pegs_need_separators_only_where_ambiguous():
    assert hd.as_state("1-12-3", pegs=12) == (1, 12, 3)
    assert hd.as_state("12,", pegs=12) == (12,)
    assert hd.as_state("13", pegs=12) == (1, 3)
    with pytest.raises(ValueError, match="ambiguous"):
        hd.as_state("12", pegs=12)


@pytest.mark.parametrize(
    "size", [(14, 3), (11, 4), (3, 100), (10**9, 3), (10**400, 2)], ids=lambda s: str(s)[:20]
)
def test_huge_graphs_are_refused_with_their_size(size):
    with pytest.raises(ValueError, match=r"make .* states|rings must be at most"):
        hd.hanoi_graph(*size)


@pytest.mark.parametrize("rings", range(1, 15))
def test_tower_to_tower_is_shortest(rings):
    source, target = np.random.default_rng(rings).permutation([1, 2, 3])[:2].tolist()
    moves = list(hd.stream_hanoi([source] * rings, [target] * rings, rng=rings))
    assert len(moves) == 2**rings - 1
    assert replay((source,) * rings, moves) == (target,) * rings


@pytest.mark.parametrize("rings", [1, 2, 4, 5, 6, 7, 11])
def test_any_problem_is_solved_legally(rings):
    rng = np.random.default_rng(rings)
    for start, goal in rng.integers(1, 4, size=(8, 2, rings)):
        assert replay(start, hd.stream_hanoi(start, goal, rng=rng)) == tuple(goal)


@pytest.mark.parametrize("rings", range(1, 9))
def test_every_solution_is_shortest_and_was_counted_rightly(rings):
    """Random pairs seldom need a detour, so half of them have towers below the first few rings."""
    graph, rng = hd.hanoi_graph(rings), np.random.default_rng(rings)
    planner = hd.CML.from_graph(hd.hanoi_graph(3), rng=rng)
    for trial, pair in enumerate(rng.integers(1, 4, size=(30, 2, rings))):
        if trial % 2:
            pair[:, rng.integers(rings) :] = pair[:, -1:]
        start, goal = map(tuple, pair.tolist())
        moves = list(hd.stream_hanoi(start, goal, rng=rng))
        assert replay(start, moves) == goal
        assert (
            len(moves) == nx.shortest_path_length(graph, start, goal) == shorter_way(planner, start, goal)[0]
        )


def test_the_better_way_is_shortest_for_every_pair_of_four_rings():
    planner = hd.CML.from_graph(hd.hanoi_graph(3), rng=0)
    for start, lengths in nx.all_pairs_shortest_path_length(hd.hanoi_graph(4)):
        if start[0] == 1:  # the other two thirds are the same with the pegs renamed
            assert {goal: shorter_way(planner, start, goal)[0] for goal in lengths} == lengths


def test_the_rule_is_that_of_the_planner_and_of_every_ring():
    stack = hd.hanoi_stack(4, rule="pinv-sign", rng=0)
    rules = [module.cml.rule for hierarchy in stack.hierarchies for module in hierarchy.modules.values()]
    assert [stack.planner.rule, *rules] == ["pinv-sign"] * 5
    assert replay((1,) * 5, hd.stream_hanoi("11111", "22222", rule="pinv-sign", rng=0)) == (2,) * 5
    with pytest.raises(hd.PlanningError, match="oscillates"):
        hd.stream_hanoi("1222", "2222", rule="pinv", rng=0)


def test_a_used_stack_can_be_copied_and_pickled():
    stack, task = hd.hanoi_stack(4, rng=0), (split_state((1,) * 4), split_state((2,) * 4))
    steps = list(stack.steps(*task))
    for twin in (copy.deepcopy(stack), pickle.loads(pickle.dumps(stack))):
        assert list(twin.steps(*task)) == steps


def test_the_tallest_tower_starts():
    moves = list(islice(hd.stream_hanoi("1" * 300, "3" * 300, rng=0), 15))
    assert replay((1,) * 300, moves) == (1,) * 296 + (3,) * 4


def test_a_stream_checks_its_input_before_the_first_move_is_asked_for():
    with pytest.raises(ValueError, match="3 rings but goal"):
        hd.stream_hanoi("111", "22")
    with pytest.raises(CapacityError, match="d = 100 is too small"):
        hd.stream_hanoi("1111", "2222", d=100, rng=0)


def test_the_bar_counts_every_move(capsys):
    hd.solve_hanoi("11111", "33333", "stacked", rng=0, progress=True)
    assert "31/31" in capsys.readouterr().err


def test_every_move_is_made_by_calls_of_the_planner_and_of_a_ring(monkeypatch):
    stack, moved, call = hd.hanoi_stack(7, rng=0), Counter(), hd.CML.__call__

    def counted(cml, target, current):
        answer = call(cml, target, current)
        moved[cml is stack.planner] += not np.array_equal(answer, current)
        return answer

    monkeypatch.setattr(hd.CML, "__call__", counted)
    steps = list(stack.steps(split_state((1,) * 7), split_state((2,) * 7)))
    assert moved[True] == len(steps) == 127
    assert moved[False] == sum(len(path) - 1 for step in steps for path in step.paths.values())


def test_the_moves_follow_the_planners_graph():
    """With the direct move 111-112 gone, every level must find another way, and stay legal."""
    graph, names = hd.hanoi_graph(), ["a", "b", "c", "x", "y", "z"]
    graph.remove_edge((1, 1, 1), (1, 1, 2))
    levels = [hanoi_level(names[:3]), hanoi_level(names[3:])]
    levels = [hd.Level(lv.table, {edge: lv.clearance[edge] for edge in graph.edges}) for lv in levels]
    d = hd.Stack.dimension(graph, levels)
    rings = hd.train_rings(6, d, rng=0).values()
    modules = dict(zip(names, rings, strict=True))
    stack = hd.Stack(hd.CML.from_graph(graph, d, rng=1), modules, levels)
    walk = [dict.fromkeys(names, 1)]
    for step in stack.steps([(1, 1, 1)] * 2, np.full((2, 3), 2)):
        walk.append(walk[-1] | step.reached)
    states = [tuple(state.values()) for state in walk]
    assert len(states) > 64 and states[-1] == (2,) * 6
    assert all(hd.is_legal(*pair) for pair in pairwise(states))


@pytest.mark.parametrize("graph", [nx.cycle_graph(4), nx.grid_2d_graph(3, 3), nx.complete_graph(5)], ids=str)
def test_any_clearance_on_any_planner_works_at_the_dimension_advised(graph):
    """Squares and triangles make the vectors of moves depend on one another."""
    rng, nodes = np.random.default_rng(0), list(graph)
    for refuges in [1, len(nodes)] * 8:
        clearance = {edge: nodes[rng.integers(refuges)] for edge in graph.edges if rng.random() < 0.7}
        levels = [hd.Level({node: {name: node} for node in graph}, clearance) for name in "ab"]
        planner = hd.CML.from_graph(graph, hd.Stack.dimension(graph, levels), rng=rng)
        stack = hd.Stack(planner, dict.fromkeys("ab", planner), levels)
        for (a, b), low in product(graph.edges, nodes[-2:]):
            steps = takewhile(lambda step: step.level, stack.steps([a, low], [b, low]))
            assert [low, *(step.node for step in steps)][-1] == clearance.get((a, b), low)


def test_a_level_that_mishears_does_not_move():
    stack = hd.hanoi_stack(3, rng=0)
    stack.hierarchies[0].maps["small"] *= -1
    with pytest.raises(hd.OrchestrationError, match="nothing moved"):
        next(stack.steps([(1, 1, 1)], [(2, 2, 2)]))


@pytest.fixture(scope="module")
def parts():
    """A trained planner on three nodes, and two modules that share one CML."""
    planner, motor = (hd.CML.train(nx.path_graph(3), rng=seed) for seed in (0, 1))
    tables = [{node: {name: node} for node in range(3)} for name in "ab"]
    return planner, {"a": motor, "b": motor}, tables


def test_runs_of_one_stack_do_not_disturb_each_other(parts):
    planner, modules, (top, low) = parts
    stack = hd.Stack(planner, modules, [hd.Level(top), hd.Level(low, {(0, 1): 2, (2, 1): 0})])
    problems = list(product(product(range(3), repeat=2), repeat=2))
    alone = [list(stack.steps(*problem)) for problem in problems]
    runs = [stack.steps(*problem) for problem in problems]
    firsts = [list(islice(run, 1)) for run in runs]
    assert [first + list(run) for first, run in zip(firsts, runs, strict=True)] == alone
    moves = [(step.level, step.node) for step in stack.steps((0, 1), (2, 0))]
    assert moves == [(1, 2), (0, 1), (1, 1), (1, 0), (0, 2)]


@pytest.mark.parametrize(
    ("clearance", "message"),
    [
        ({(0, 2): 0}, "no move of the planner"),
        ({0: 0}, "0 is no move"),
        ({(0, 1): 7}, "no node for 7"),
        ({(0, 1): 0, (1, 0): 2}, "different clearances"),
        ([(0, 1)], "clearance must be a dict"),
    ],
)
def test_bad_clearances_are_refused(parts, clearance, message):
    planner, modules, (top, low) = parts
    with pytest.raises((KeyError, ValueError, TypeError), match=message):
        hd.Stack(planner, modules, [hd.Level(top), hd.Level(low, clearance)])


def test_bad_wiring_is_refused(parts):
    planner, modules, (top, low) = parts
    levels = [hd.Level(top), hd.Level(low)]
    stack = hd.Stack(planner, modules, levels)
    faults = {
        "at least 1": lambda: hd.Stack(planner, modules, []),
        "at most 100": lambda: hd.Stack(planner, modules, levels * 51),
        "list of Level": lambda: hd.Stack(planner, modules, levels[0]),
        "exactly one level": lambda: hd.Stack(planner, modules, [levels[0], levels[0]]),
        "every row": lambda: hd.Stack(planner, modules, [levels[0], hd.Level(low | {0: {}})]),
        "each level must be": lambda: hd.Stack(planner, modules, [top, low]),
        "no move of the planner": lambda: hd.Stack.dimension(
            nx.path_graph(3), [levels[0], hd.Level(low, {0: 1})]
        ),
        "must be a CML": lambda: hd.Stack(nx.path_graph(3), modules, levels),
        "each of 2 levels": lambda: stack.steps([0], [1, 1]),
        "9 is not a top node": lambda: stack.steps([0, 0], [1, 9]),
        "no module 'c'": lambda: stack.swap("c", planner),
    }
    for message, fault in faults.items():
        with pytest.raises((KeyError, ValueError, TypeError), match=message):
            fault()


def test_an_unreachable_clearance_stops_the_run_before_the_move_that_needs_it(parts):
    _, modules, (top, low) = parts
    one_way = hd.CML.from_graph(nx.path_graph(3, nx.DiGraph), rng=0)
    stack = hd.Stack(one_way, modules, [hd.Level(top), hd.Level(low, {(0, 1): 0})])
    with pytest.raises(hd.PlanningError):
        next(stack.steps([0, 2], [2, 2]))
