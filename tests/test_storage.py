"""Saved objects come back whole, and no damaged file passes for a good one."""

import itertools
import json
import os
import pickle
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import hdcml as hd

FIXTURES = Path(__file__).parent / "fixtures"
LABELS = [1, "1", (1, ("a", 2.5)), np.int64(7), frozenset([3]), b"x"]
BALL = {"type": "ball", "mass": 2.0, "heading": 350, "lid": {"open": False}}
FLOOR = {(0, 1): {"type": "floor"}}


def roads():
    graph = nx.MultiDiGraph()
    for i, (u, v) in enumerate(itertools.pairwise([*LABELS, 1])):
        graph.add_edge(u, v, km=i, way="on")
    graph.add_edge(1, "1", km=9, way=("slow", 1))
    graph.add_edge(1, b"x", km=20, way="back")
    return graph


def memory():
    encoder = hd.SchemaEncoder(256, ranges={"mass": (0, 10)}, periods={"heading": 360}, rng=0)
    schemas = hd.SchemaMemory(encoder, tolerance=0.1)
    schemas.add(BALL, "push", "rolls", neighbors=FLOOR)
    schemas.add(
        {"type": hd.Not("wall", "lava")}, 2, {"moves": [(0, 1)], "reward": 0.5}, successes=13, trials=14
    )
    schemas.add({"looks": hd.random_vectors(1, 256, rng=0)[0]}, "look", None)
    return schemas


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def round_trip(obj, path):
    hd.save(obj, path)
    return hd.load(str(path))


@pytest.mark.parametrize("scale", [1, 0.1, np.float32(0.1), np.int8(3)])
@pytest.mark.parametrize("n", [0, 6])
def test_a_codebook(scale, n, path):
    book = hd.Codebook(LABELS[:n], hd.random_vectors(n, 101, rng=0) * scale)
    again = round_trip(book, path)
    assert again == book and again.vectors.dtype == book.vectors.dtype
    assert repr(again.labels) == repr(book.labels)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hd.CML.from_graph(roads(), weight="km", action="way", rng=0),
        lambda: hd.CML.from_graph(roads(), weight="km", rule="geodesic", rng=0),
        lambda: hd.CML.from_graph(nx.grid_2d_graph(5, 5), rng=0).without_edges([((0, 0), (0, 1))]),
        lambda: hd.CML.from_graph(hd.hanoi_graph(3), rule="pinv-sign", rng=0),
        lambda: hd.CML.from_graph(nx.empty_graph(1), rng=0),
        lambda: hd.CML.train(nx.balanced_tree(2, 2), rule="pinv", rng=0),
        lambda: hd.CML.from_walks(
            [[(0, "up", 1), (1, "up", 2), (2, "down", 1), (1, "down", 0)]], rule="hebbian", rng=0
        ),
    ],
)
def test_a_cml_makes_identical_plans(make, path):
    cml = make()
    again = round_trip(cml, path)
    assert again.rule == cml.rule and again.states == cml.states
    assert np.array_equal(again.A, cml.A) and np.array_equal(again.history, cml.history)
    for pair in itertools.product(cml.states, repeat=2):
        ours, theirs = cml.plan(*pair), again.plan(*pair)
        assert repr((ours.nodes, ours.actions, ours.cost)) == repr(
            (theirs.nodes, theirs.actions, theirs.cost)
        )


def test_a_memory_recalls_and_decodes_as_before(path):
    before = memory()
    cube = before.encoder.encode({"type": "cube"})
    after = round_trip(before, path)
    assert list(after) == list(before) and after.tolerance == 0.1
    assert hd.decode(after.encoder, cube, "type").label == "cube"
    seen = BALL | {"mass": 2.9, "heading": 5}
    assert after.recall(seen, "push", FLOOR) == before.recall(seen, "push", FLOOR) is not None


def test_format_1_still_opens():
    """These files are never written again: a later format must read them as they are."""
    book = hd.load(FIXTURES / "format1-codebook.hdcml")
    assert repr(book.labels) == repr(tuple(LABELS)) and book[1][:6].tolist() == [-1, 1, -1, 1, 1, 1]

    plan = hd.load(FIXTURES / "format1-cml.hdcml").plan(1, b"x")
    assert (plan.nodes, plan.actions, plan.cost) == (LABELS, ["on"] * 5, 10)

    schemas = hd.load(FIXTURES / "format1-memory.hdcml")
    assert list(schemas) == list(memory())
    assert schemas.recall(BALL, "push", FLOOR).result == "rolls"
    vectors = hd.load(
        FIXTURES / "format1-encodings.hdcml"
    )  # a memory stores only its seed, so encodings must last
    assert np.array_equal(schemas.encoder.encode_pair(BALL, "push", FLOOR), vectors["ball"])


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    hd.save(hd.Codebook.random("ab", rng=0), path)
    whole = path.read_bytes()
    with pytest.raises(TypeError, match="cannot store"):
        hd.save(hd.Codebook.random([("a", object())]), path)

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        hd.save(hd.Codebook.random("xyz"), path)
    assert path.read_bytes() == whole and list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(path):
    hd.save(hd.Codebook.random("ab"), path)
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    hd.save(hd.Codebook.random("xyz"), link)
    assert link.is_symlink() and len(hd.load(path)) == 3 and path.stat().st_mode & 0o777 == 0o640


def test_no_altered_byte_changes_what_is_loaded(path):
    cml = hd.CML.train(nx.path_graph(2), d=8, rng=0)
    hd.save(cml, path)
    whole, refused = path.read_bytes(), 0
    for i in range(len(whole)):
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 0x11]) + whole[i + 1 :])
        try:
            again = hd.load(path)
        except ValueError:
            refused += 1
        else:  # a time stamp, say
            assert again.states == cml.states and repr(again.to_data()) == repr(cml.to_data())
    assert refused > len(whole) / 2


def test_foreign_and_newer_files_are_refused(path):
    np.savez(path.with_suffix(".npz"), x=np.ones(3))
    for content in (b"", b"text", pickle.dumps({}), path.with_suffix(".npz").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not an hdcml file"):
            hd.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "hdcml", "version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        hd.load(path)


def test_wrong_arguments_are_named(path):
    book = hd.Codebook.random("ab")
    with pytest.raises(TypeError, match=r"save\(obj, path\)"):
        hd.save(path, book)
    with pytest.raises(FileNotFoundError, match="create the folder"):
        hd.save(book, path / "inside")
    with pytest.raises(OSError, match="choose another name"):
        hd.save(book, path.parent)
    with pytest.raises(FileNotFoundError):
        hd.load(path)
