"""Shared actions on real maps and beside the delta rule, and the readout against bits and noise.

The table "maps_stretch" adds the Moving AI maps (*.map) found under the folder named by HDCML_GRAPHS.
"""

import os
import time
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
from scipy import sparse, spatial

import hdcml as hd

from .cml import random_pairs
from .harness import growth, race, table

SQUARE = {"east": (1, 0), "west": (-1, 0), "north": (0, 1), "south": (0, -1)}
HEXAGONAL = SQUARE | {"northwest": (-1, 1), "southeast": (1, -1)}


def lattice(cells, ways=SQUARE):
    world = nx.empty_graph(cells, nx.DiGraph)
    for (x, y), (way, (dx, dy)) in product(list(world), ways.items()):
        if (x + dx, y + dy) in world:
            world.add_edge((x, y), (x + dx, y + dy), way=way)
    return world


def half_of(world, seed=0):
    """A random walk that stops when it has made half of the moves."""
    rng, here, walk, seen = np.random.default_rng(seed), next(iter(world)), [], set()
    moves, half = {u: [(u, world[u][v]["way"], v) for v in world[u]] for u in world}, world.size() / 2
    while len(seen) < half:
        walk.append(step := moves[here][rng.integers(len(moves[here]))])
        seen.add(step)
        here = step[2]
    return walk


def worlds():
    yield "Square grid", lattice(np.ndindex(45, 45))
    yield "Hexagonal grid", lattice(np.ndindex(45, 45), HEXAGONAL)
    folder = os.environ.get("HDCML_GRAPHS")
    for path in sorted(Path(folder).rglob("*.map")) if folder else []:
        rows = enumerate(path.read_text().splitlines()[4:])
        yield path.stem, lattice([(x, y) for y, row in rows for x, mark in enumerate(row) if mark in ".G"])


def lengths(cml, pairs):
    """The moves of each journey, or NaN if it fails."""
    for pair in pairs:
        try:
            yield len(cml.plan(*pair))
        except hd.PlanningError:
            yield np.nan


@table("maps_stretch")
def stretch():
    """1,000 journeys among the visited cells, against the shortest routes through those cells."""
    for name, world in worlds():
        walk = half_of(world)
        visited = world.subgraph({cell for step in walk for cell in step[::2]}).copy()
        pairs = random_pairs(visited, 1000)
        shortest = np.array([nx.shortest_path_length(visited, *pair) for pair in pairs])
        for shared in (False, True):
            began = time.process_time()
            cml = hd.CML.from_walks(walk, shared_actions=shared, rng=0)
            seconds, ratios = time.process_time() - began, list(lengths(cml, pairs)) / shortest
            yield {
                "world": name,
                "cells": len(world),
                "visited": len(visited),
                "steps": len(walk),
                "shared_actions": shared,
                "learn_s": seconds,
                "moves_missed": len(visited.edges - set(cml.graph.edges())),
                "moves_invented": len(set(cml.graph.edges()) - visited.edges),
                "arrive": np.isfinite(ratios).mean(),
                "mean_stretch": np.nanmean(ratios),
                "worst_stretch": np.nanmax(ratios),
            }


def transcribed_map(steps, d=1000, alpha=0.1):
    """The delta rule with shared actions, a whole epoch at a time, and the moves that it predicts.

    It stops as soon as the largest error is a tenth of the shortest action.
    """
    nodes = {node: i for i, node in enumerate(dict.fromkeys(cell for step in steps for cell in step[::2]))}
    ways, moves = list(dict.fromkeys(step[1] for step in steps)), list(dict.fromkeys(steps))
    tails, actions, heads = np.array([(nodes[u], ways.index(way), nodes[v]) for u, way, v in moves]).T
    one_hot = sparse.eye_array(len(nodes), dtype=np.float32, format="csr")
    B = (alpha * (one_hot[heads] - one_hot[tails])).T.tocsr()
    C = (alpha * np.eye(len(ways))[:, actions] / np.bincount(actions)[actions]).astype(np.float32)
    S, A = np.split(
        np.random.default_rng(0).standard_normal((len(nodes) + len(ways), d), np.float32), [len(nodes)]
    )
    while True:
        errors = S[heads] - S[tails] - A[actions]
        if np.vecdot(errors, errors).max() < 0.01 * np.vecdot(A, A).min():
            break
        S -= B @ errors
        A += C @ errors
    plane, names = np.linalg.svd(A, full_matrices=False)[2][:2].T, list(nodes)
    distances, found = spatial.KDTree(S @ plane).query((S @ plane)[:, None] + A @ plane)
    near = np.argwhere(distances < np.linalg.norm(A, axis=1).min() / 2)
    return {(names[i], names[found[i, j]]) for i, j in near}


@table("peers")
def shared_map():
    """A random half of the moves of a grid; of the cells that these join, the largest piece."""
    world, rng = lattice(np.ndindex(45, 45)), np.random.default_rng(0)
    half = world.edge_subgraph(edge for edge in world.edges if rng.random() < 0.5)
    piece = half.subgraph(max(nx.weakly_connected_components(half), key=len))
    steps = [(u, way, v) for u, v, way in piece.edges(data="way")]
    yield from race(
        "A map of shared actions",
        f"Grid, {len(piece):,} cells",
        lambda: set(hd.CML.from_walks(steps, shared_actions=True, rng=0).graph.edges()),
        {"NumPy, delta rule": lambda: transcribed_map(steps)},
        agree=set.__eq__,
        target=30,
    )


def learning_a_map(cells):
    steps = half_of(lattice(np.ndindex(round(cells**0.5), round(cells**0.5))))
    steps = list(dict.fromkeys(steps))
    return lambda: hd.CML.from_walks(steps, shared_actions=True, rng=0)


@table("growth")
def growth_of_a_map():
    yield growth("CML.from_walks, shared actions (cells)", learning_a_map, 2000)


@table("maps_readout")
def bits_and_noise():
    """1,000 journeys on the 729 states of six rings, at d = 1000, with each linear rule's matrix spoiled."""
    puzzle, rng = hd.hanoi_graph(6), np.random.default_rng(0)
    trained, pairs = hd.CML.train(puzzle, rng=rng), random_pairs(puzzle, 1000)
    shortest = np.array([nx.shortest_path_length(puzzle, *pair) for pair in pairs])
    for rule in ["readout", "pinv-sign", "pinv", "hebbian"]:
        R = (cml := trained.with_rule(rule)).R
        for bits, noise in [(32, 0), (8, 0), (4, 0), (3, 0), (2, 0), (1, 0), (32, 0.25), (32, 0.5), (32, 1)]:
            spoiled = cml.with_matrices(R=hd.quantize(R, bits) + rng.normal(0, noise * R.std(), R.shape))
            moves = np.array(list(lengths(spoiled, pairs)))
            shares = {"arrive": np.isfinite(moves).mean(), "shortest": (moves == shortest).mean()}
            yield {"rule": rule, "bits": bits, "noise": noise, **shares}
