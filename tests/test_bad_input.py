"""Every public call, with each argument in turn empty, mismatched, non-finite, huge or of the wrong type.

A call may answer, since some of these values are valid in some places. If it fails, the error must be
one that hdcml raised on purpose, not one that leaked from inside a library.
"""

import inspect
import itertools
import traceback
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest

import hdcml as hd
from hdcml.minigrid import FirstPerson, perceive

BAD = {
    "None": None,
    "empty list": [],
    "empty dict": {},
    "empty string": "",
    "text": "<$x^$>",
    "nan": float("nan"),
    "infinity": float("inf"),
    "negative": -1,
    "zero": 0,
    "fraction": 1.5,
    "huge": 10**15,
    "object": object(),
    "ragged": [[1, 2], [3]],
    "short vector": np.ones(3),
    "nan vector": np.full(1000, np.nan),
    "odd dict": {"a": object()},
}
RECORDS = {"Control", "Episode", "Level", "Match", "Move", "Plan", "Recall", "Ring", "Solution", "Trace"}
RECORDS |= {"Attempt"}

ERRORS = {"CapacityError", "OrchestrationError", "PlanningError"}


@cache
def world():
    """Good arguments to start from."""
    w = SimpleNamespace(x=hd.random_vectors(3, rng=0), graph=nx.path_graph(3), ball={"type": "ball"})
    w.book, w.cml = hd.Codebook("abc", w.x), hd.CML.train(w.graph, rng=0)
    w.modules, w.table = {"arm": w.cml}, {node: {"arm": node} for node in w.graph}
    w.top, w.shown = hd.CML.from_graph(w.graph, rng=1), list(w.table.values())
    w.encoder = hd.SchemaEncoder(256, ranges={"mass": (0, 1)}, rng=0)
    w.memory = hd.SchemaMemory(w.encoder, [hd.Schema(w.ball, "push", "rolls")])
    w.pair = w.encoder.encode_pair(w.ball, "push", {1: w.ball})
    w.solution, w.ring = hd.solve_hanoi("1", "2", rng=0), hd.train_ring(rng=0)
    w.env = gym.make("MiniGrid-Empty-5x5-v0")
    w.agent = hd.SchemaAgent(perceive, rng=0).learn(w.env, 100)
    w.episode = w.agent.run(w.env, 0)
    w.small = {"noise": [0, 1], "d": 64, "schemas": 5, "queries": 5, "progress": False}
    w.recalls, w.capacity = (
        hd.schema_experiment(objects=30, **w.small),
        hd.schema_capacity(trials=1, **w.small),
    )
    return w


# A function and arguments with which it succeeds. Its other parameters are tried too.
CALLS = {
    "as_state": lambda w: (hd.as_state, "132"),
    "bind": lambda w: (hd.bind, w.x[0], w.x[1]),
    "bundle": lambda w: (hd.bundle, w.x),
    "bundle_similarity": lambda w: (hd.bundle_similarity, 3),
    "dimension_for": lambda w: (hd.dimension_for, 0.5, 3),
    "flip": lambda w: (hd.flip, w.x, 0.1),
    "noise_floor": lambda w: (hd.noise_floor, 1000),
    "normalize": lambda w: (hd.normalize, w.x),
    "permute": lambda w: (hd.permute, w.x),
    "random_vectors": lambda w: (hd.random_vectors, 2),
    "recall_probability": lambda w: (hd.recall_probability, 0.5, 1000, 3),
    "sign": lambda w: (hd.sign, w.x),
    "similarity": lambda w: (hd.similarity, w.x, w.x),
    "superpose": lambda w: (hd.superpose, w.x),
    "Codebook": lambda w: (hd.Codebook, "abc", w.x),
    "Codebook.random": lambda w: (hd.Codebook.random, "abc"),
    "Codebook.cleanup": lambda w: (w.book.cleanup, w.x[0]),
    "Codebook.cleanup_many": lambda w: (w.book.cleanup_many, w.x),
    "Codebook.top": lambda w: (w.book.top, w.x[0]),
    "Codebook.nearest": lambda w: (w.book.nearest, w.x),
    "Codebook.similarities": lambda w: (w.book.similarities, w.x),
    "Codebook.index": lambda w: (w.book.index, "a"),
    "Codebook.row": lambda w: (w.book.row, 1),
    "CML.from_graph": lambda w: (hd.CML.from_graph, w.graph),
    "CML.train": lambda w: (hd.CML.train, w.graph),
    "CML.from_walks": lambda w: (hd.CML.from_walks, [[(0, "up", 1)]]),
    "CML.from_transitions": lambda w: (hd.CML.from_transitions, [(0, "up", 1)]),
    "CML": lambda w: (w.cml, w.cml.states[2], w.cml.states[0]),
    "CML.plan": lambda w: (w.cml.plan, 0, 2),
    "CML.step": lambda w: (w.cml.step, 0, 2),
    "CML.steps": lambda w: (w.cml.steps, 0, 2),
    "CML.utilities": lambda w: (w.cml.utilities, 0, 2),
    "CML.recognize": lambda w: (w.cml.recognize, w.x[0]),
    "CML.with_rule": lambda w: (w.cml.with_rule, "pinv"),
    "CML.without_edges": lambda w: (w.cml.without_edges, [(0, 1)]),
    "hanoi_graph": lambda w: (hd.hanoi_graph, 2),
    "hanoi_layout": lambda w: (hd.hanoi_layout, 2),
    "hanoi_stack": lambda w: (hd.hanoi_stack, 2),
    "is_legal": lambda w: (hd.is_legal, "11", "12"),
    "solve_hanoi": lambda w: (hd.solve_hanoi, "11", "22"),
    "stream_hanoi": lambda w: (hd.stream_hanoi, "11", "22"),
    "wire_hanoi": lambda w: (hd.wire_hanoi, "11", "22"),
    "train_ring": lambda w: (hd.train_ring,),
    "train_rings": lambda w: (hd.train_rings, 2),
    "Module": lambda w: (
        lambda cml, nodes: hd.MonolithicPolicy({"arm": hd.Module(cml, nodes)}, w.shown),
        w.cml,
        None,
    ),
    "MonolithicPolicy": lambda w: (hd.MonolithicPolicy, w.modules, w.shown),
    "MonolithicPolicy.dimension": lambda w: (hd.MonolithicPolicy.dimension, w.shown),
    "PartialPolicy.dimension": lambda w: (hd.PartialPolicy.dimension, w.shown),
    "PartialPolicy": lambda w: (hd.PartialPolicy, w.modules, w.shown),
    "PartialPolicy.run": lambda w: (hd.PartialPolicy(w.modules, w.shown).run,),
    "MappingHierarchy": lambda w: (hd.MappingHierarchy, w.top, w.modules, w.table),
    "MappingHierarchy.dimension": lambda w: (hd.MappingHierarchy.dimension, w.table),
    "MappingHierarchy.swap": lambda w: (hd.MappingHierarchy(w.top, w.modules, w.table).swap, "arm", w.top),
    "CompositeHierarchy": lambda w: (hd.CompositeHierarchy, w.graph, w.modules, w.table),
    "CompositeHierarchy.dimension": lambda w: (hd.CompositeHierarchy.dimension, w.table),
    "CompositeHierarchy.run": lambda w: (hd.CompositeHierarchy(w.graph, w.modules, w.table).run, 0, 2),
    "Stack": lambda w: (hd.Stack, w.top, w.modules, [hd.Level(w.table)]),
    "Not": lambda w: (lambda value: hd.Not(value), "wall"),
    "Schema": lambda w: (hd.Schema, w.ball, "push", "rolls"),
    "SchemaEncoder": lambda w: (hd.SchemaEncoder, 256),
    "SchemaEncoder.encode": lambda w: (w.encoder.encode, w.ball),
    "SchemaEncoder.encode value": lambda w: (
        lambda mass, kind: w.encoder.encode({"mass": mass, "kind": kind}),
        1,
        1,
    ),
    "SchemaEncoder.encode_pair": lambda w: (w.encoder.encode_pair, w.ball, "push"),
    "SchemaEncoder.encode_result": lambda w: (w.encoder.encode_result, "rolls"),
    "SchemaMemory": lambda w: (hd.SchemaMemory,),
    "SchemaMemory.add": lambda w: (hd.SchemaMemory().add, w.ball, "push", "rolls"),
    "SchemaMemory.recall": lambda w: (w.memory.recall, w.ball, "push"),
    "SchemaMemory.recall_many": lambda w: (w.memory.recall_many, [w.ball], "push"),
    "SchemaMemory.top": lambda w: (w.memory.top, w.ball, "push"),
    "SchemaMemory.applicable": lambda w: (w.memory.applicable, w.ball),
    "SchemaMemory.nearest": lambda w: (w.memory.nearest, w.pair),
    "decode": lambda w: (hd.decode, w.encoder, w.encoder.encode(w.ball), "type"),
    "decode_action": lambda w: (hd.decode_action, w.encoder, w.pair),
    "decode_context": lambda w: (hd.decode_context, w.encoder, w.pair),
    "decode_neighbor": lambda w: (hd.decode_neighbor, w.encoder, w.pair, 1),
    "Scene": lambda w: (hd.Scene, {"lamp": {"on": True}}),
    "Frame": lambda w: (hd.Frame, ("lamp",)),
    "SchemaAgent": lambda w: (hd.SchemaAgent, perceive),
    "SchemaAgent.learn": lambda w: (hd.SchemaAgent(perceive, rng=0).learn, w.env, 5),
    "SchemaAgent.run": lambda w: (w.agent.run, w.env),
    "perceive": lambda w: (perceive, w.env),
    "sweep": lambda w: (hd.sweep, lambda rng, **settings: {"y": 1}),
    "predicted_recall": lambda w: (hd.predicted_recall, 64, 5, 1),
    "schema_experiment": lambda w: (hd.schema_experiment, [0], w.small | {"objects": 30}),
    "schema_capacity": lambda w: (hd.schema_capacity, 64, w.small | {"trials": 1}),
    "summarize_schemas": lambda w: (hd.summarize_schemas, w.recalls),
    "save": lambda w: (hd.save, w.book, "saved"),
    "load": lambda w: (hd.load, Path(__file__).parent / "fixtures/format1-cml.hdcml"),
    "plot_episode": lambda w: (hd.plot_episode, w.episode),
    "plot_hanoi_graph": lambda w: (hd.plot_hanoi_graph, 1),
    "plot_learning": lambda w: (hd.plot_learning, w.cml),
    "plot_pegs": lambda w: (hd.plot_pegs, "12"),
    "plot_plan": lambda w: (hd.plot_plan, w.cml, [0, 1]),
    "plot_ring": lambda w: (hd.plot_ring, w.ring),
    "plot_scene": lambda w: (hd.plot_scene, w.episode.final),
    "plot_schema_capacity": lambda w: (hd.plot_schema_capacity, w.capacity),
    "plot_schema_distances": lambda w: (hd.plot_schema_distances, w.recalls, 1),
    "plot_schema_noise": lambda w: (hd.plot_schema_noise, w.recalls),
    "plot_similarities": lambda w: (hd.plot_similarities, w.solution.trace, 0),
    "plot_similarity": lambda w: (hd.plot_similarity, w.x),
    "plot_trace": lambda w: (hd.plot_trace, w.solution.trace),
    "plot_utilities": lambda w: (hd.plot_utilities, w.cml, 0, 2),
    "explore_agent": lambda w: (hd.explore_agent, w.agent, {"room": w.env}),
    "explore_capacity": lambda w: (hd.explore_capacity, 1000),
    "explore_hanoi": lambda w: (hd.explore_hanoi, 1),
    "explore_planning": lambda w: (hd.explore_planning, w.graph),
    "explore_recall": lambda w: (hd.explore_recall, 20),
    "with_matrices R": lambda w: (
        hd.CML.from_graph(nx.path_graph(3), 20, rule="readout", rng=0).with_matrices,
        None,
        None,
        np.ones((4, 20)),
    ),
    "shared learn": lambda w: (
        hd.CML.from_walks([(0, "e", 1), (1, "w", 0)], 20, shared_actions=True, rng=0).learn,
        [(1, "e", 2)],
    ),
    "SchemaAgent.start": lambda w: (w.agent.start, w.env),
    "SchemaAgent.learn_from": lambda w: (
        hd.SchemaAgent(perceive).learn_from,
        [(w.episode.final, 0, 0, w.episode.final, False)],
    ),
    "Attempt.observe": lambda w: (w.agent.start(w.env, learn=False).observe, 0, None, 0),
    "FirstPerson": lambda w: (FirstPerson,),
    "Codebook.extended": lambda w: (w.book.extended, ["z"], w.x[:1]),
    "FeatureEncoder": lambda w: (hd.FeatureEncoder,),
    "FeatureEncoder.fit": lambda w: (hd.FeatureEncoder(64).fit, w.x),
    "FeatureEncoder.fit_transform": lambda w: (hd.FeatureEncoder(64).fit_transform, w.x),
    "FeatureEncoder.transform": lambda w: (hd.FeatureEncoder(64).fit(w.x).transform, w.x),
    "Prototypes": lambda w: (hd.Prototypes,),
    "Prototypes.add": lambda w: (hd.Prototypes().add("a", w.x).add, "b", w.x),
    "Prototypes.add_many": lambda w: (hd.Prototypes().add_many, ["a", "b", "c"], w.x),
    "Prototypes.cleanup": lambda w: (hd.Prototypes().add("a", w.x).cleanup, w.x[0]),
    "Prototypes.cleanup_many": lambda w: (hd.Prototypes().cleanup_many, w.x),
    "Prototypes.name": lambda w: (hd.Prototypes().name, w.x),
    "Prototypes.merge": lambda w: (hd.Prototypes().merge, hd.Prototypes()),
    "CompositeHierarchy.from_modules": lambda w: (hd.CompositeHierarchy.from_modules, w.modules),
    "Module.stops": lambda w: (
        lambda stops: hd.CompositeHierarchy.from_modules({"arm": hd.Module(w.top, stops=stops)}),
        [0, 2],
    ),
    "CompositeHierarchy.__call__": lambda w: (lambda s: (s.__call__, s.states[0], s.states[2]))(
        hd.CompositeHierarchy(w.graph, w.modules, w.table)
    ),
    "CompositeHierarchy.target": lambda w: (hd.CompositeHierarchy(w.graph, w.modules, w.table).target, 2),
    "CompositeHierarchy.plan": lambda w: (hd.CompositeHierarchy(w.graph, w.modules, w.table).plan, 0, 2),
    "CompositeHierarchy.goal": lambda w: (
        lambda node: hd.CompositeHierarchy(w.graph, w.modules, w.table).run(0, {"arm": node}),
        2,
    ),
    "CompositeHierarchy.world": lambda w: (
        lambda answer: hd.CompositeHierarchy(w.graph, w.modules, w.table).run(
            0, 2, world=lambda name, step: answer if step.node == 2 else step.node
        ),
        2,
    ),
    "plot_wiring": lambda w: (hd.plot_wiring, hd.CompositeHierarchy(w.graph, w.modules, w.table)),
    "quantize": lambda w: (hd.quantize, w.x, 4),
    "explore_learning": lambda w: (hd.explore_learning,),
    "CML.learn": lambda w: (hd.CML.from_graph(w.graph).learn, [(0, "up", 1)]),
    "CML.explore": lambda w: (w.cml.explore, 0),
    "CML.chance": lambda w: (w.cml.chance, 0, 2),
    "CML.outcomes": lambda w: (w.cml.outcomes, 0, (0, 1)),
    "CML.with_matrices": lambda w: (w.cml.with_matrices,),
    "SchemaMemory.guess": lambda w: (w.memory.guess, w.ball, "push"),
}


def call(function, arguments):
    try:
        result = function(**arguments)
        if inspect.isgenerator(result):
            list(itertools.islice(result, 100))
    finally:
        plt.close("all")


def deliberate(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(hd.__file__).parent in Path(frame.filename).parents and frame.line.startswith("raise ")
    return isinstance(error, FileNotFoundError | IsADirectoryError) or (
        ours and isinstance(error, ValueError | TypeError | KeyError | OSError)
    )


def test_every_public_name_is_tried():
    assert set(hd.__all__) - RECORDS - ERRORS - {"Explorer", "Rule"} <= set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_an_answer_or_a_clear_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, *values = CALLS[name](world())
    named = values.pop() if name.startswith("schema_") else {}
    parameters = [
        p.name for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_POSITIONAL
    ]
    good = named | dict(zip(parameters, values, strict=False))
    call(function, good)
    leaks = []
    for parameter, (label, value) in itertools.product(parameters, BAD.items()):
        try:
            if parameter not in ("progress", "cleanup", "color"):  # two flags, and one that is matplotlib's
                call(function, good | {parameter: value})
        except Exception as error:
            if not deliberate(error):
                leaks.append(f"{parameter}={label}: {type(error).__name__}: {str(error)[:70]}")
    assert not leaks, "\n".join(leaks)
