"""Time calls side by side, and gather the rows that the performance page shows."""

import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Row = dict[str, Any]
Job = Callable[[], Any]
Study = Callable[[], Iterator[Row]]

STUDIES: dict[str, list[tuple[str, Study]]] = defaultdict(list)


def table(name: str) -> Callable[[Study], Study]:
    """Register a generator whose rows go to results/<name>.csv."""

    def register(study: Study) -> Study:
        STUDIES[study.__module__.rpartition(".")[2]].append((name, study))
        return study

    return register


def best_times(jobs: list[Job]) -> tuple[list[float], list[Any]]:
    """Each job's least seconds a call, over interleaved rounds, and its answer.

    The first call gives the answer and warms the caches. A round lasts about 20 ms or one call;
    there are seven, fewer for slow jobs. A job that takes over 5 s is timed by that first call.
    """
    firsts, answers = [], []
    for job in jobs:
        start = timeit.default_timer()
        answers.append(job())
        firsts.append(timeit.default_timer() - start)
    times = list(firsts)
    for lap in range(7):
        for i, job in enumerate(jobs):
            if (lap + 1) * firsts[i] < 5:
                calls = max(1, int(0.02 / times[i]))
                seconds = timeit.timeit(job, number=calls) / calls
                times[i] = seconds if lap == 0 else min(times[i], seconds)
    return times, answers


def race(
    work: str,
    size: str,
    ours: Job,
    peers: dict[str, Job],
    agree: Callable[[Any, Any], Any],
    target: float | dict[str, float] | None = None,
) -> Iterator[Row]:
    """A row for each peer. `agree(our_answer, their_answer)` must hold; `target` may differ by peer."""
    (our_time, *times), (our_answer, *answers) = best_times([ours, *peers.values()])
    for peer, seconds, answer in zip(peers, times, answers, strict=True):
        if not agree(our_answer, answer):
            raise AssertionError(f"{work}, {size}: hdcml and {peer} disagree")
        yield {
            "work": work,
            "size": size,
            "peer": peer,
            "hdcml_s": our_time,
            "peer_s": seconds,
            "speedup": seconds / our_time,
            "target": target.get(peer) if isinstance(target, dict) else target,
        }


def growth(work: str, make_job: Callable[[int], Job], size: int, large: int | None = None) -> Row:
    """Time `make_job(size)()` at the usual size and at `large`, by default ten times that."""
    large = large or 10 * size
    (usual_s, large_s), _ = best_times([make_job(size), make_job(large)])
    return {
        "work": work,
        "size": size,
        "large": large,
        "usual_s": usual_s,
        "large_s": large_s,
        "ratio": large_s / usual_s,
    }
