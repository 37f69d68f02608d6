"""The four orchestrations: how their time grows, and the sweeps that are too long for the tests."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial

import networkx as nx
import numpy as np

import hdcml as hd
from benchmarks.harness import Job, Row, growth, table
from hdcml.hanoi.states import State
from hdcml.hanoi.wiring import ORCHESTRATIONS

STEPS = 30


def counter(size: int) -> list[dict[str, int]]:
    """Three decimal digits that count through `size` moves."""
    return [dict(zip("abc", map(int, f"{i:03}"), strict=True)) for i in range(size + 1)]


def build_and_run(method: str, size: int) -> Job:
    """Wire the counter and run it to its end. Both sizes use the d that the larger needs."""
    kind, rows, largest = ORCHESTRATIONS[method], counter(size), counter(10 * STEPS)
    is_policy, graph = method in ("monolithic", "partial"), nx.path_graph(size + 1)
    d = kind.dimension(largest if is_policy else dict(enumerate(largest)))
    modules = {name: hd.CML.train(nx.cycle_graph(10), d, rng=seed) for seed, name in enumerate("abc")}
    if is_policy:
        return lambda: kind(modules, rows).run()
    top = hd.CML.from_graph(graph, d, rng=3) if method == "mapping" else graph
    return lambda: kind(top, modules, dict(enumerate(rows))).run(0, size)


def towers(method: str, states: int) -> Job:
    rings = len(np.base_repr(states, 3)) - 1
    return partial(hd.solve_hanoi, "1" * rings, "2" * rings, method, rng=0)


@table("growth")
def orchestration_growth() -> Iterator[Row]:
    for method in ORCHESTRATIONS:
        yield growth(f"{method}: build and run, by moves, at one d", partial(build_and_run, method), STEPS)
        yield growth(f"{method}: solve_hanoi, by states, at the default d", partial(towers, method), 27, 243)


def judge(method: str, sweep: str, graph: nx.Graph, pairs: Iterable[tuple[State, State]]) -> Row:
    """Solve each pair with a seed of its own, and compare with networkx. A refusal stops the benchmark."""
    lengths, pegs = [], max(map(max, graph))
    for seed, (start, goal) in enumerate(pairs):
        states = hd.solve_hanoi(start, goal, method, pegs=pegs, rng=seed).states
        if (states[0], states[-1]) != (start, goal) or not nx.is_path(graph, states):
            raise AssertionError(f"{method} gave no legal solution from {start} to {goal} with seed {seed}")
        lengths.append((len(states) - 1, nx.shortest_path_length(graph, start, goal)))
    ours, shortest = np.array(lengths).T
    return {
        "method": method,
        "sweep": sweep,
        "solved": len(lengths),
        "shortest": int((ours == shortest).sum()),
        "length_over_shortest": ours.sum() / shortest.sum(),
    }


def sized(method: str, rings: int, pegs: int, random_pairs: int) -> Row:
    """Tower to tower, and some random starts and goals."""
    graph = hd.hanoi_graph(rings, pegs)
    nodes, rng = list(graph), np.random.default_rng(rings)
    pairs = [rng.choice(len(nodes), 2, replace=False) for _ in range(random_pairs)]
    name = f"{rings} ring{'s' * (rings > 1)}, {pegs} pegs"
    return judge(method, name, graph, [(nodes[i], nodes[j]) for i, j in [(0, -1), *pairs]])


@table("orchestration_sweeps")
def sweeps() -> Iterator[Row]:
    puzzle = hd.hanoi_graph()
    for method in ORCHESTRATIONS:
        yield judge(method, "all pairs of 3 rings", puzzle, itertools.permutations(puzzle, 2))
        yield judge(method, "111 to 222, 1,000 seeds", puzzle, [((1, 1, 1), (2, 2, 2))] * 1000)
        for rings in range(1, 7):
            yield sized(method, rings, 3, 19)
    for method in ("flat", "composite"):
        for rings, pegs in [(7, 3), (8, 3), (9, 3), (10, 3), (3, 4), (5, 4), (7, 4)]:
            yield sized(method, rings, pegs, 4 if pegs**rings > 10_000 else 9)
