"""Systems of modules: the warehouse beside one flat CML, and how assembling a system grows."""

import gc
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

import networkx as nx
import numpy as np

import hdcml as hd
from benchmarks.harness import Job, Row, growth, table
from hdcml.orchestration.warehouse import flat_floor, on_the_floor, warehouse

SIDE, JOURNEYS = 20, 100


def locked(rooms: int, rng: np.random.Generator) -> nx.Graph:
    """A square of rooms with a quarter of the doors locked, and none cut off."""
    building = nx.grid_2d_graph(rooms, rooms)
    for _ in range(building.number_of_edges() // 4):
        spare = list(nx.restricted_view(building, [], list(nx.bridges(building))).edges)
        building.remove_edge(*spare[rng.integers(len(spare))])
    return building


def cost_of(build: Job) -> Row:
    """The least processor time of three builds, and the memory that Python and NumPy allocate for one."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        build()
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    built = build()
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del built
    return {"build_s": min(seconds), "kept_mb": kept / 1e6, "peak_mb": peak / 1e6}


@table("warehouse")
def warehouses() -> Iterator[Row]:
    """Journeys between random cells. The flat CML is given its networkx graph, which is not counted."""
    for rooms in (10, 20):
        building = locked(rooms, rng := np.random.default_rng(rooms))
        floor, draws = flat_floor(building, SIDE), rng.integers([[rooms], [SIDE]], size=(JOURNEYS, 2, 2, 2))
        ends = [
            [{"room": tuple(room), "cell": tuple(cell)} for room, cell in pair] for pair in draws.tolist()
        ]
        flat_ends = [[on_the_floor(**place, side=SIDE) for place in pair] for pair in ends]
        shortest = np.array([nx.shortest_path_length(floor, *pair) for pair in flat_ends])
        builds = {
            "two levels": partial(warehouse, building, SIDE, rng=0),
            "two levels, ridge": partial(warehouse, building, SIDE, rule="ridge", rng=0),
            "flat": partial(hd.CML.from_graph, floor, rng=0),
        }
        for name, build in builds.items():
            system, began = build(), time.process_time()
            if name == "flat":
                lengths = [len(system.plan(*pair)) for pair in flat_ends]
            else:
                traces = [system.run(*pair) for pair in ends]
                if [trace.states[-1] for trace in traces] != [goal for _, goal in ends]:
                    raise AssertionError(f"a journey of {name} ended short of its goal")
                lengths = [sum(len(path) - 1 for step in t for path in step.paths.values()) for t in traces]
            yield {
                "planner": name,
                "rule": getattr(system, "top", system).rule,
                "rooms": rooms**2,
                "cells": len(floor),
                "journey_s": (time.process_time() - began) / JOURNEYS,
                "length_over_shortest": sum(lengths) / shortest.sum(),
                "worst": (lengths / shortest).max(),
                **cost_of(build),
            }


@table("growth")
def system_growth() -> Iterator[Row]:
    def dials(configurations: int) -> Job:
        names = range(len(str(configurations)) - 1)
        modules = {name: hd.CML.from_graph(nx.cycle_graph(10), rng=name) for name in names}
        build = partial(hd.CompositeHierarchy.from_modules, modules, lambda c: c[0] != 3 or c[1] == 2)
        return lambda: build().run(dict.fromkeys(names, 0), {0: 5})

    def towers(states: int) -> Job:
        rings = len(np.base_repr(states, 3)) - 1
        return partial(hd.solve_hanoi, "1" * rings, "2" * rings, "composite", rng=0)

    yield growth("from_modules: build and reach a partial goal (configurations)", dials, 1000)
    yield growth("composite: solve_hanoi, 7 and 10 rings (states)", towers, 3**7, 3**10)
