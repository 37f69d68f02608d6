"""The algebra and cleanup beside torchhd, which runs in whichever dtype is fastest and still right."""

import subprocess
import sys
from functools import partial

import numpy as np

import hdcml as hd
from benchmarks.harness import race, table
from hdcml.checks import require

torchhd = require("torchhd", "bench")
torch = require("torch", "bench")

SIZES = (2000, 20_000)  # vectors in a batch; smaller batches take microseconds
D = 10_000
DTYPES = (torch.int8, torch.int16, torch.float32)


def tensor(x, dtype):
    return torchhd.MAPTensor(torch.from_numpy(np.array(x)).to(dtype))


def versus(work, size, ours, theirs, arrays, agree, target=None, dtypes=DTYPES):
    """Race `theirs(*tensors)` in each dtype, and keep the row of the fastest."""
    peers = {
        f"torchhd, {str(dtype).removeprefix('torch.')}": partial(theirs, *(tensor(x, dtype) for x in arrays))
        for dtype in dtypes
    }
    return min(race(work, size, ours, peers, agree, target), key=lambda row: row["peer_s"])


def both_bipolar(ours, theirs):
    return ours.shape == theirs.shape and bool(
        np.all(np.abs(ours) == 1) and np.all(np.abs(theirs.numpy()) == 1)
    )


def like(x):
    return torchhd.random(*x.shape, dtype=x.dtype)


def same(ours, theirs):
    return np.array_equal(ours, theirs.numpy())


def close(ours, theirs):
    return np.allclose(ours, theirs.numpy(), atol=1e-5)


@table("peers")
def operations():
    for n in SIZES:
        size, generator = f"{n:,} × {D:,}", np.random.default_rng(0)
        a, b = hd.random_vectors(2 * n, D, rng=generator).reshape(2, n, D)
        ours = partial(hd.random_vectors, n, D, rng=generator)
        yield versus("Random vectors", size, ours, like, [a], both_bipolar, 3)
        yield versus("Bind a batch", size, partial(hd.bind, a, b), torchhd.bind, [a, b], same, 1)


@table("peers")
def bundles():
    for n in SIZES:
        x = hd.random_vectors(n, D, rng=0)
        decided = x.sum(axis=0) != 0  # the two libraries break ties differently
        yield versus(
            "Bundle",
            f"{n:,} × {D:,}",
            partial(hd.bundle, x),
            lambda x: torchhd.normalize(torchhd.multiset(x)),
            [x],
            lambda ours, theirs, decided=decided: np.array_equal(ours[decided], theirs.numpy()[decided]),
            3,
            DTYPES[1:],  # an int8 sum of so many rows could overflow
        )


@table("peers")
def similarities():
    for d, m, n in ((2048, 1000, 1000), (2048, 1000, 10_000)):
        a, b = hd.random_vectors(m, d, rng=0), hd.random_vectors(n, d, rng=1)
        size = f"{m:,} with {n:,} × {d:,}"
        yield versus(
            "Similarity", size, partial(hd.similarity, a, b), torchhd.cosine_similarity, [a, b], close, 3
        )


@table("peers")
def cleanup():
    """An int8 product overflows, and bfloat16 rounds the scores to 8 bits, so both float types get a row."""
    for d, items in ((2048, 10_000), (2048, 100_000)):
        book = hd.Codebook.random(range(items), d, rng=0)
        for m, dtype in ((1000, torch.float32), (1000, torch.bfloat16)):
            queries = hd.flip([book[i] for i in range(0, items, items // m)], 0.2, rng=1)
            yield versus(
                "Cleanup",
                f"{m:,} in {items:,} × {d:,}",
                partial(book.cleanup_many, queries),
                lambda queries, items: torchhd.dot_similarity(queries, items, dtype=items.dtype).argmax(
                    dim=-1
                ),
                [queries, book.vectors],
                lambda ours, theirs: [match.label for match in np.ravel(ours)] == theirs.ravel().tolist(),
                10,
                [dtype],
            )


@table("peers")
def start_up():
    def python(code):
        return partial(subprocess.check_output, [sys.executable, "-c", code])

    ours = python("import hdcml as hd; x = hd.random_vectors(1, 1000); print(int(hd.bind(x, x).sum()))")
    theirs = python("import torchhd as hd; x = hd.random(1, 1000); print(int(hd.bind(x, x).sum()))")
    yield from race("Import and a first bind", "a new process", ours, {"torchhd": theirs}, bytes.__eq__, 5)
