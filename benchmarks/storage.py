"""How saving and loading grow with what is saved."""

import tempfile
from functools import partial
from pathlib import Path

import networkx as nx

import hdcml as hd
from benchmarks.harness import growth, table


def memory(n):
    schemas = [
        hd.Schema({"kind": i % 100, "serial": i}, i % 50, "moves", {(0, 1): {"kind": i % 7}})
        for i in range(n)
    ]
    return hd.SchemaMemory(hd.SchemaEncoder(rng=0), schemas)


KINDS = {
    "a codebook (items)": (lambda n: hd.Codebook.random(range(n), rng=0), 10_000),
    "a CML (states)": (lambda n: hd.CML.from_graph(nx.grid_2d_graph(100, n // 100), rng=0), 10_000),
    "a schema memory (schemas)": (memory, 1000),
}


@table("growth")
def saving_and_loading():
    with tempfile.TemporaryDirectory() as folder:
        for kind, (make, size) in KINDS.items():
            objects = {n: (make(n), Path(folder, str(n))) for n in (size, 10 * size)}
            yield growth(f"Save {kind}", lambda n, objects=objects: partial(hd.save, *objects[n]), size)
            yield growth(f"Load {kind}", lambda n, objects=objects: partial(hd.load, objects[n][1]), size)
