"""The CML beside direct transcriptions of the paper, networkx and SciPy; at scale; and on real maps.

The table "cml_real_graphs" reads the Moving AI maps (*.map, with their *.scen) and the road networks
(*.tntp) found under the folder named by HDCML_GRAPHS. Without that variable it has no rows.
"""

import itertools
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

import hdcml as hd

from .harness import growth, race, table


def random_pairs(graph, count):
    nodes, rng = list(graph), np.random.default_rng(0)
    return [tuple(nodes[i] for i in rng.choice(len(nodes), 2, replace=False)) for _ in range(count)]


def numbered_edges(graph):
    return np.array(nx.convert_node_labels_to_integers(graph).to_directed().edges).T


def transcribed_plans(graph, states, pairs, sign):
    """Eqs. 15, 7 and 8 in plain NumPy. Each route's length, or None if it oscillates."""
    number, (tails, heads) = {node: i for i, node in enumerate(graph)}, numbered_edges(graph)
    S = states / np.linalg.norm(states, axis=1, keepdims=True)
    inverse = np.linalg.pinv((S[heads] - S[tails]).T, rtol=1e-9)
    gates = tails == np.arange(len(S))[:, None]

    def plan(node, goal):
        target, seen = np.sign(S[goal]) if sign else S[goal], set()
        while node != goal and node not in seen:
            seen.add(node)
            node = heads[np.where(gates[node], inverse @ (target - S[node]), -np.inf).argmax()]
        return len(seen) if node == goal else None

    return [plan(number[start], number[goal]) for start, goal in pairs]


def our_plans(graph, states, pairs, rule):
    cml = hd.CML.from_graph(graph, rule=rule, states=states, rng=0)

    def plan(start, goal):
        try:
            return len(cml.plan(start, goal))
        except hd.PlanningError:
            return None

    return [plan(*pair) for pair in pairs]


@table("peers")
def build_and_plan():
    graph = hd.hanoi_graph(6)
    pairs, states = random_pairs(graph, 100), np.random.default_rng(0).uniform(-1, 1, (len(graph), 1000))
    peer = {"NumPy, eqs. 7, 8, 15": lambda: transcribed_plans(graph, states, pairs, sign=True)}
    yield from race(
        "Build and plan 100 pairs, default rule",
        "Hanoi, 729 states",
        lambda: our_plans(graph, None, pairs, None),
        peer,
        agree=lambda ours, theirs: all(a <= (b or np.inf) for a, b in zip(ours, theirs, strict=True)),
        target=30,
    )
    yield from race(
        "Build and plan 100 pairs, pinv-sign",
        "Hanoi, 729 states",
        lambda: our_plans(graph, states, pairs, "pinv-sign"),
        peer,
        agree=list.__eq__,
        target=5,
    )


def transcribed_training(graph, epochs, d=1000):
    """Eqs. 3-5, an edge at a time, from the same random start as `CML.train(graph, rng=0)`."""
    tails, heads = numbered_edges(graph)
    noise = np.random.default_rng(0).standard_normal((len(graph) + len(tails), d), np.float32)
    S, A = 0.1 * noise[: len(graph)], noise[len(graph) :]
    edges = list(enumerate(zip(tails.tolist(), heads.tolist(), strict=True)))
    for _ in range(epochs):
        change = np.zeros_like(S)
        for k, (i, j) in edges:
            step = 0.1 * (S[j] - S[i] - A[k])
            A[k] += step
            change[j] -= step
        S += change
        S /= np.linalg.norm(S, axis=1, keepdims=True)
    return S


def race_training(rings):
    graph = nx.convert_node_labels_to_integers(hd.hanoi_graph(rings)).copy()
    epochs = len(hd.CML.train(graph, rng=0).history)
    return race(
        "Delta-rule training",
        f"Hanoi, {len(graph)} states",
        lambda: hd.CML.train(graph, rng=0).states.vectors,
        {"NumPy, eqs. 3-5": lambda: transcribed_training(graph, epochs)},
        agree=lambda ours, theirs: np.allclose(ours, theirs, atol=1e-4),
        target=10,
    )


@table("peers")
def training():
    yield from race_training(3)
    yield from race_training(5)


def race_goals(name, graph, count):
    """Mean over `count` random pairs. Every goal is fresh: the CML's store of recent goals is emptied."""
    cml, pairs = hd.CML.from_graph(graph, rng=0), random_pairs(graph, count)
    matrix, nodes = nx.to_scipy_sparse_array(graph, dtype=float), list(graph)
    number = {node: i for i, node in enumerate(nodes)}

    def fresh():
        cml._learner.planner.chooser.cache_clear()
        return [cml.plan(*pair).nodes for pair in pairs]

    def dijkstra(start, goal):
        onward = csgraph.dijkstra(matrix, indices=number[goal], return_predecessors=True)[1].data
        path = [number[start]]
        while onward[path[-1]] >= 0:
            path.append(onward[path[-1]])
        return [nodes[i] for i in path]

    def agree(ours, theirs):
        return all(1 <= (len(a) - 1) / (len(b) - 1) <= 1.1 for a, b in zip(ours, theirs, strict=True))

    peers = {
        "networkx": lambda: [nx.shortest_path(graph, *pair) for pair in pairs],
        "SciPy's Dijkstra": lambda: [dijkstra(*pair) for pair in pairs],
    }
    size = f"{name}, {len(graph):,} nodes, {cml.rule} rule"
    work = "A plan to a fresh goal" + (", random graph" if name == "Random" else "")
    rows = race(work, size, fresh, peers, agree, {"networkx": 2})
    return (row | {"hdcml_s": row["hdcml_s"] / count, "peer_s": row["peer_s"] / count} for row in rows)


@table("peers")
def fresh_goals():
    for rings, count in [(8, 40), (10, 12)]:
        yield from race_goals("Hanoi", hd.hanoi_graph(rings), count)
    for side, count in [(80, 40), (300, 12)]:
        yield from race_goals("Grid", nx.grid_2d_graph(side, side), count)
    yield from race_goals("Random", nx.random_regular_graph(4, 10_000, seed=0), 20)


class SlipperyGrid:
    """A square on which a move goes sideways one time in five, and a sample of 30 tries of every move."""

    MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])

    def __init__(self, side):
        self.side, self.n, self.rng = side, side**2, np.random.default_rng(0)
        states, actions = np.divmod(np.arange(4 * self.n).repeat(30), 4)
        self.sample = np.column_stack([states, actions, self.move(states, actions)])

    def move(self, state, action):
        turn = self.rng.choice([0, 1, -1], np.shape(state), p=[0.8, 0.1, 0.1])
        place = np.stack(np.divmod(state, self.side), axis=-1) + self.MOVES[(action + turn) % 4]
        return place.clip(0, self.side - 1) @ [self.side, 1]


class ValueIteration:
    """Counts in a sparse matrix that is updated in place, and sweeps that start from the last values."""

    def __init__(self, world, goal, tolerance):
        self.tolerance = tolerance / world.n  # given in moves, and a move is worth about 1 / n
        states, actions, after = world.sample.T
        self.n, self.goal, self.discount = world.n, goal, np.exp(-1 / world.n)  # as the expected rule has it
        self.counts = sparse.csr_array((np.ones(len(after)), (actions * self.n + states, after)))
        self.weights, self.values = self.discount / self.counts.sum(axis=1), np.zeros(self.n)

    def learn(self, state, action, after):
        row = action * self.n + state
        entries = slice(*self.counts.indptr[row : row + 2])
        if (known := self.counts.indices[entries] == after).any():
            self.counts.data[entries] += known
        else:
            self.counts += sparse.csr_array(([1.0], ([row], [after])), self.counts.shape)
        self.weights[row] = self.discount / (self.discount / self.weights[row] + 1)

    def worth(self, state):
        while True:
            worth = (self.weights * (self.counts @ self.values)).reshape(4, self.n)
            before, self.values = self.values, worth.max(axis=0)
            self.values[self.goal] = 1
            if np.abs(self.values - before).max() < self.tolerance:
                return worth[:, state]


def race_learning(side, count, tolerance=1e-6):
    """The mean over `count` steps of an agent's own journeys, from one corner to the other."""
    world = SlipperyGrid(side)
    cml = hd.CML.from_walks(list(map(tuple, world.sample.tolist())), rng=0)
    peer, state, ours, theirs = ValueIteration(world, goal := world.n - 1, tolerance), 0, 0.0, 0.0
    action, _ = cml.step(state, goal).action, peer.worth(state)
    for _ in range(count):
        step = state, action, int(world.move(state, action))
        state, began = step[2] % goal, time.process_time()
        action = cml.learn(step).step(state, goal).action
        between = time.process_time()
        peer.learn(*step)
        worth = peer.worth(state)
        ours, theirs = ours + between - began, theirs + time.process_time() - between
        if worth[action] < worth.max() - 100 * peer.tolerance - 2e-4 / world.n:
            raise AssertionError(f"hdcml and value iteration disagree at {state}")
    return {
        "work": "Learn one step and choose again, with chance",
        "size": f"slippery grid, {world.n:,} states",
        "peer": "warm-started value iteration in SciPy",
        "hdcml_s": ours / count,
        "peer_s": theirs / count,
        "speedup": theirs / ours,
        "target": 2,
    }


@table("peers")
def learning_with_chance():
    yield race_learning(32, 500)
    yield race_learning(100, 250)


def module_calls(n, noise):
    """Eq. 16 on a ring of n states, with more distinct noisy targets than the CML remembers."""
    cml = hd.CML.from_graph(nx.cycle_graph(n), rng=0)
    targets = itertools.cycle(hd.flip(np.tile(cml.states[n // 2], (5000, 1)), noise, rng=0))
    current = cml.states[0]
    return lambda: cml(next(targets), current)


def learning_from_walks(n):
    """Twenty random steps for each of n states on a ring."""
    moves = np.random.default_rng(0).choice([-1, 1], 20 * n).tolist()
    walks = [[(i % n, move, (i + move) % n)] for i, move in enumerate(moves)]
    return lambda: hd.CML.from_walks(walks, rng=0)


def building(n):
    graph = nx.grid_2d_graph(round(n**0.5), round(n**0.5))
    return lambda: hd.CML.from_graph(graph, rng=0)


def hebbian_training(n):
    return partial(hd.CML.train, nx.grid_2d_graph(20, n // 20), rule="hebbian", rng=0)


@table("growth")
def growth_of_the_module():
    yield growth("CML call, a known target (states)", lambda n: module_calls(n, 0), 1000)
    yield growth("CML call, a new noisy target (states)", lambda n: module_calls(n, 0.2), 1000)
    yield growth("CML.from_walks (states)", learning_from_walks, 500)
    yield growth("Train a CML for the Hebbian rule (states)", hebbian_training, 500)
    yield growth("CML.from_graph, a grid (states)", building, 10_000)


def large_case(name):
    if name == "Hanoi, 12 rings":
        return hd.hanoi_graph(12), (1,) * 12, (2,) * 12
    if name == "Random 4-regular":
        return nx.random_regular_graph(4, 100_000, seed=0), 0, 1
    return nx.path_graph(100_000), 0, 99_999


def run_large_case(name):
    graph, start, goal = large_case(name)
    began = time.perf_counter()
    cml = hd.CML.from_graph(graph, rng=0)
    built = time.perf_counter()
    plan = cml.plan(start, goal)
    return {
        "graph": name,
        "nodes": len(graph),
        "rule": cml.rule,
        "build_s": built - began,
        "plan_s": time.perf_counter() - built,
        "peak_MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),  # the graph included
        "moves": len(plan),
        "shortest": nx.shortest_path_length(graph, start, goal),
    }


@table("cml_scale")
def scale():
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as fresh_processes:
        yield from fresh_processes.map(run_large_case, ["Hanoi, 12 rings", "Random 4-regular", "Path"])


def read_map(path):
    """A Moving AI map, 8-connected without cutting corners, and the pairs of its scenarios."""
    rows = path.read_text().splitlines()[4:]
    cells = [(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark in ".G"]
    graph = nx.empty_graph(cells)
    for (x, y), (dx, dy) in itertools.product(cells, [(1, 0), (0, 1), (1, 1), (1, -1)]):
        if all(cell in graph for cell in [(x + dx, y + dy), (x + dx, y), (x, y + dy)]):
            graph.add_edge((x, y), (x + dx, y + dy), weight=np.hypot(dx, dy))
    ends = [
        np.loadtxt(file, int, skiprows=1, usecols=(4, 5, 6, 7))
        for file in path.parent.glob(f"{path.stem}*.scen")
    ]
    return graph, [((x, y), (u, v)) for each in ends for x, y, u, v in each.tolist()]


def read_roads(path):
    """A TNTP road network, with the free-flow time as the cost."""
    fields = (line.split() for line in path.read_text().splitlines())
    links = [(int(f[0]), int(f[1]), {"weight": float(f[4])}) for f in fields if f and f[0].isdigit()]
    return nx.DiGraph(links), []


def real_graph_rows(name, graph, pairs):
    """The default and the ridge rule with the graph's costs, and the default when it counts moves."""
    for weight, rule in [("weight", None), ("weight", "ridge"), (None, None)]:
        cml, ratios = hd.CML.from_graph(graph, weight=weight, rule=rule, rng=0), []
        for pair in pairs:
            if nx.has_path(graph, *pair) and (least := nx.shortest_path_length(graph, *pair, weight)):
                ratios.append(cml.plan(*pair).cost / least)
        yield {
            "graph": name,
            "nodes": len(graph),
            "costs": "given" if weight else "equal",
            "rule": cml.rule,
            "default": rule is None,
            "journeys": len(ratios),
            "mean_stretch": np.mean(ratios),
            "worst_stretch": max(ratios),
        }


@table("cml_real_graphs")
def real_graphs():
    folder = os.environ.get("HDCML_GRAPHS")
    for suffix, read in [("map", read_map), ("tntp", read_roads)]:
        for path in sorted(Path(folder).rglob(f"*.{suffix}")) if folder else []:
            graph, pairs = read(path)
            yield from real_graph_rows(path.stem, graph, pairs or random_pairs(graph, 1000))
