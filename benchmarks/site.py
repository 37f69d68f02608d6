"""How long a live explorer takes to draw a frame that it has not drawn before."""

from functools import partial

import networkx as nx

import hdcml as hd
from benchmarks.harness import growth, table
from benchmarks.levels import make_level
from hdcml.minigrid import perceive


def capacity(items):
    return partial(hd.explore_capacity(items, rng=0).frame, d=1000, k=25)


def planning(nodes):
    graph = nx.grid_2d_graph(6, nodes // 6)
    return partial(hd.explore_planning(graph, rng=0).frame, rule="ridge", step=3)


def hanoi(states):
    rings = {27: 3, 243: 5}[states]
    return partial(hd.explore_hanoi(rings, rng=0).frame, method="composite", step=4)


def recall(schemas):
    return partial(hd.explore_recall(schemas, rng=0).frame, noise=2)


def agent(cells):
    learner = hd.SchemaAgent(perceive, rng=0)
    learner.learn(make_level("DoorKey-6x6"), steps=2000)
    level = make_level({25: "DoorKey-5x5", 256: "DoorKey-16x16"}[cells])
    return partial(hd.explore_agent(learner, {"DoorKey": level}).frame, step=4)


@table("growth")
def redraws():
    yield growth("Redraw the capacity explorer (codebook items)", capacity, 1000)
    yield growth("Redraw the planning explorer (nodes)", planning, 30)
    yield growth("Redraw the Hanoi explorer (states)", hanoi, 27, 243)
    yield growth("Redraw the recall explorer (schemas)", recall, 200)
    yield growth("Redraw the agent explorer (cells)", agent, 25, 256)
