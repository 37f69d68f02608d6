"""The stack from 1 to 20 rings, and how it and the Hanoi graphs grow."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context

import hdcml as hd
from benchmarks.harness import Job, Row, growth, table


def _measured(work: str, rings: int, moves: int, began: float) -> Row:
    seconds, peak_kib = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "work": work,
        "rings": rings,
        "moves": moves,
        "seconds": seconds,
        "peak_mb": peak_kib * 1024 / 1e6,
    }


def _whole_tower(rings: int) -> Row:
    solve = hd.solve_hanoi  # imports the package before the clock starts
    began = time.perf_counter()
    states = solve("1" * rings, "2" * rings, "stacked", rng=rings).states
    if len(states) != 2**rings or states[-1] != (2,) * rings:
        raise AssertionError(f"{rings} rings took {len(states) - 1:,} moves to {states[-1]}")
    return _measured("tower to tower, every state kept", rings, len(states) - 1, began)


def _first_move(rings: int) -> Row:
    stream = hd.stream_hanoi
    began = time.perf_counter()
    next(stream("1" * rings, "2" * rings, rng=0))
    return _measured("first move of the stream", rings, 1, began)


@table("stack")
def towers() -> Iterator[Row]:
    """Training is included. Each row has a fresh process, so that the peak memory (on Linux) is its own."""
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        yield from pool.map(_whole_tower, range(1, 21))
        yield pool.submit(_first_move, 64).result()


@table("growth")
def growths() -> Iterator[Row]:
    def stream(moves: int) -> Job:
        stack, tower = hd.hanoi_stack(21, rng=0), [(1, 1, 1)] * 7
        return lambda: sum(1 for _ in islice(stack.steps(tower, [(2, 2, 2)] * 7), moves))

    def first_move(rings: int) -> Job:
        return lambda: next(hd.stream_hanoi("1" * rings, "2" * rings, rng=0))

    def graph(states: int) -> Job:
        rings = {3**n: n for n in range(14)}[states]
        return lambda: len(hd.hanoi_graph(rings))

    yield growth("Stack: moves of a running solution", stream, 1000)
    yield growth("Stack: train and make the first move (rings)", first_move, 20)
    yield growth("hanoi_graph (states)", graph, 3**8, 3**10)
