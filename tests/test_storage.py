"""Saved objects come back whole, and no damaged file passes for a good one."""

import dataclasses
import datetime as dt
import enum
import itertools
import json
import os
import pickle
import subprocess
import sys
import threading
import types
import zipfile
from collections import ChainMap, Counter, OrderedDict, UserDict, defaultdict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import dateutil.tz
import gymnasium as gym
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.cml.planning import Rule
from hdcml.minigrid import FirstPerson
from hdcml.storage.archive import read_archive, write_archive
from hdcml.storage.instances import StandIn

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


def round_trip(obj, path, **options):
    hd.save(obj, path)
    return hd.load(str(path), **options)


def python(code, path):
    """Run `code` in a new process, which knows `hd`, `sys` and `path` but none of the classes here."""
    start = "import sys, hdcml as hd; path = sys.argv[1]\n"
    subprocess.run([sys.executable, "-c", start + code, path], check=True)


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
    assert book.labels == tuple(LABELS) and book[1][:6].tolist() == [-1, 1, -1, 1, 1, 1]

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


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_a_new_file_has_the_permissions_of_any_other(umask, tmp_path):
    saved, plain, before = tmp_path / ("é" * 120), tmp_path / "plain", os.umask(umask)
    try:
        hd.save(hd.Codebook.random("ab"), saved)
        plain.touch()
    finally:
        os.umask(before)
    assert saved.stat().st_mode == plain.stat().st_mode


def test_a_killed_save_leaves_the_old_file_and_one_draft_as_private_as_it(path):
    hd.save(hd.Codebook.random("ab"), path)
    path.chmod(0o600)
    python("import os; os.fsync = lambda _: os._exit(0); hd.save(hd.Codebook.random('xyz'), path)", path)
    (draft,) = set(path.parent.iterdir()) - {path}
    assert len(hd.load(path)) == 2 and draft.match("saved.*.draft") and draft.is_file()
    assert draft.stat().st_mode == path.stat().st_mode


def test_saves_to_one_path_from_several_threads(path):
    books = [hd.Codebook.random(range(n), rng=n) for n in range(100, 108)]
    with ThreadPoolExecutor(4) as pool:
        assert all(again in books for again in pool.map(lambda book: round_trip(book, path), books * 3))
    assert list(path.parent.iterdir()) == [path]


def test_a_memory_is_saved_whole_while_another_thread_adds_to_it(path):
    schemas, files = hd.SchemaMemory(), []

    def write():
        for i in range(3000):
            schemas.add({f"name {i % 500}": f"value {i}"}, i % 7, i)

    interval, writer = sys.getswitchinterval(), threading.Thread(target=write)
    sys.setswitchinterval(1e-5)
    writer.start()
    try:
        while writer.is_alive():
            files.append(path.with_name(str(len(files))))
            hd.save(schemas, files[-1])
    finally:
        writer.join()
        sys.setswitchinterval(interval)
    assert len(files) > 1
    for file in files[-4:]:
        again = hd.load(file)
        assert list(again) == list(schemas)[: len(again)]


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
        archive.writestr("header.json", json.dumps({"format": "hdcml", "version": 3}))
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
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
    with pytest.raises(TypeError, match="True or False"):
        hd.load(path, allow_pickle="no")


# Values


class Cell(NamedTuple):
    row: int
    column: object


Colour = enum.Enum("Colour", {"RED": 1, "GREEN": lambda: 0, "BLUE": (0, 0, 255)})
Level = enum.IntEnum("Level", "LOW HIGH")
Word = enum.StrEnum("Word", "YES NO")
Access = enum.Flag("Access", "READ WRITE")


@dataclasses.dataclass(frozen=True)
class Room:
    name: object
    notes: list = dataclasses.field(default_factory=list, compare=False)

    @cached_property
    def letters(self):
        return len(str(self.name))

    @dataclasses.dataclass(frozen=True, slots=True)
    class Door:
        side: object


class Opaque:
    """Equal only to itself."""


PARIS = ZoneInfo("Europe/Paris")
STANDARD = [
    *(None, True, -7, 10**30, 2.5, float("inf"), "é\ud800", b"\0", (), 1 + 2j, range(1, 9, 2)),
    *(Decimal("1.10"), Fraction(1, 3), UUID(int=5), Path("a/b"), PurePosixPath("c"), PureWindowsPath("C:/d")),
    *(dt.date(2024, 2, 29), dt.time(1, 2, 3, 4), dt.time(1, tzinfo=dt.UTC), dt.timedelta(-1, 2, 3)),
    *(dt.datetime(2024, 1, 1, 5), dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS)),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3))),
    *(pd.Timestamp("2020-01-01 00:00:00.000000001"), pd.Timestamp("2024-10-27 01:30Z").tz_convert(PARIS)),
    *(pd.Timedelta(5), pd.Period("2020Q1"), pd.Interval(0.5, 1.5, "left")),
    *(np.datetime64("2021-03"), np.timedelta64(3, "h"), np.float32(0.1), np.uint8(200), np.str_("text")),
]
OWN = [Cell(0, 1), Colour.RED, Colour.BLUE, Level.HIGH, Word.NO, Access.READ | Access.WRITE, Access(0)]
OWN += [Room("hall", ["draughty"]), Room(Cell(1, Colour.RED)), Room.Door("left")]
UNHASHABLE = [
    *([1], {2}, {"a": [None]}, Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1])),
    *(ChainMap({"a": 1}, {"a": 2}), UserDict(a=1), types.MappingProxyType({"a": 1}), deque([1, 2], 5)),
    *(np.eye(2, dtype="i1"), np.array([[1, "a"], [None, 2.5]], object), np.array([], "M8[D]")),
    *(pd.Series({"a": 1, "b": "x"}, name=3), pd.Series([1, None], [(0, 1), (1, 1)], "Int64")),
    pd.Series([0.5, np.nan], pd.MultiIndex.from_tuples([(0, "a"), (1, "b")], names=["i", "j"]), "float32"),
    *(
        pd.Series(["a", "b"], dtype="category"),
        pd.Series(pd.date_range("2020", periods=2, tz=PARIS.key, unit="us")),
    ),
    *(pd.NA, pd.NaT, float("nan")),
]


def draw(rng, depth, hashable=False):
    """A random value, nested up to `depth` deep."""
    if depth == 0 or rng.random() < 0.2:
        leaves = STANDARD + OWN + ([] if hashable else UNHASHABLE)
        return leaves[rng.integers(len(leaves))]
    key, item = draw(rng, depth - 1, True), draw(rng, depth - 1, hashable)
    options = [(key, item), Cell(key, item), Room(item), Room.Door(item), frozenset([key])]
    if not hashable:
        options += [
            [item],
            {key},
            deque([item]),
            {key: item},
            OrderedDict({key: item}),
            ChainMap({key: item}),
        ]
    return options[rng.integers(len(options))]


def no_parts(value):
    return None


def test_values_come_back_with_their_types_and_without_pickle(path):
    rng = np.random.default_rng(0)
    values = [*STANDARD, *OWN, *UNHASHABLE, *(draw(rng, 3) for _ in range(500))]
    write_archive(path, {"values": values}, no_parts)
    for value, again in zip(values, read_archive(path, dict)["values"], strict=True):
        assert type(again) is type(value) and repr(again) == repr(value)


def test_values_that_come_back_equal_but_plainer(path):
    values = [defaultdict(lambda: 0, a=1), dt.datetime(2024, 7, 1, tzinfo=dateutil.tz.gettz("Asia/Tokyo"))]
    write_archive(path, {"values": values}, no_parts)
    assert read_archive(path, dict)["values"] == values


def test_a_tensor_is_an_array_where_torch_is_not_imported(path):
    torch = pytest.importorskip("torch")
    schemas = hd.SchemaMemory()
    schemas.add({"a": 1}, "x", tensor := torch.arange(2048.0) % 2 - 0.5)
    assert torch.equal(round_trip(schemas, path)[0].result, tensor)
    python("assert hd.load(path)[0].result.sum() == 0 and 'torch' not in sys.modules", path)


def graph_of(labels):
    graph = nx.DiGraph()
    graph.add_edges_from((u, v, {"way": v}) for u, v in itertools.pairwise(labels))
    return graph


@pytest.mark.parametrize("seed", range(5))
def test_whatever_labels_a_cml_accepts_it_plans_with_after_loading(seed, path):
    rng = np.random.default_rng(seed)
    drawn = [label for _ in range(60) if "None" not in repr(label := draw(rng, 2, hashable=True))]
    labels = list(dict.fromkeys(hd.Codebook.random([label]).labels[0] for label in drawn))
    cml = hd.CML.from_graph(graph_of(labels), action="way", rng=rng)
    before, after = (each.plan(labels[0], labels[-1]) for each in (cml, round_trip(cml, path)))
    assert after.nodes == labels and repr((after.nodes, after.actions)) == repr(
        (before.nodes, before.actions)
    )


RESULTS = [value for value in (*STANDARD, *OWN, *UNHASHABLE) if not isinstance(value, types.MappingProxyType)]


def memory_of(results):
    return hd.SchemaMemory(schemas=[hd.Schema({"row": i}, "x", result) for i, result in enumerate(results)])


def check_results(schemas):
    assert list(schemas) == list(memory_of(RESULTS))
    for i, result in enumerate(RESULTS):
        assert repr(schemas.recall({"row": i}, "x").result) == repr(result)


def test_whatever_results_a_memory_accepts_it_recalls_after_loading(path):
    check_results(round_trip(memory_of(RESULTS), path))


def test_format_2_still_opens():
    """These files are never written again: a later format must read them as they are.

    They hold `OWN` and `RESULTS`, and name the classes of this module.
    """
    check_results(hd.load(FIXTURES / "format2-memory.hdcml"))

    book = hd.load(FIXTURES / "format2-codebook.hdcml")
    assert repr(book.labels) == repr(tuple(OWN)) and np.array_equal(book.vectors, np.eye(len(OWN)) / 2)

    plan = hd.load(FIXTURES / "format2-cml.hdcml").plan(OWN[0], OWN[-1])
    assert (plan.nodes, plan.actions) == (OWN, OWN[1:])

    with pytest.raises(ValueError, match=r"holds IPv4Address\('192.0.2.1'\).*allow_pickle"):
        hd.load(FIXTURES / "format2-pickle.hdcml")
    book = hd.load(FIXTURES / "format2-pickle.hdcml", allow_pickle=True)
    assert book.labels == ("a", IPv4Address("192.0.2.1"))


def format_2(name, **given):
    return hd.load(FIXTURES / f"format2-{name}.hdcml", **given)


def test_cmls_of_format_2_plan_and_learn_on():
    chancy = format_2("chance")
    assert chancy.outcomes("a", "go") == {"b": 0.75, "a": 0.25} and chancy.plan("a", "c").cost == 3
    assert chancy.learn(("a", "go", "b")).outcomes("a", "go") == {"b": 0.8, "a": 0.2}
    assert format_2("shared").plan((0, 1), (1, 1)).actions == ["e"]  # a move that was never made
    readout = format_2("readout")
    assert readout.rule == "readout" and readout.plan(4, 1).nodes == [4, 3, 2, 1]


def test_senses_of_format_2_see_as_they_did():
    memory, sign = format_2("senses"), np.array([0.1, 3.9, 0])
    assert memory.recall({"sign": sign}, "read", {(1.1, 0.5): {"type": "post"}}).result == "why"
    assert memory.recall({"sign": sign}, "read", {(2.0, 0.5): {"type": "post"}}) is None


def test_orchestrations_of_format_2_run():
    route = [{"arm": node} for node in range(3)]
    assert format_2("monolithic").run().states == format_2("partial").run().states == route
    assert format_2("mapping").run(0, 2).states == route
    assert len(list(format_2("stack").steps([0], [2]))) == 2
    robot = format_2("system")
    assert robot.run(((0, 0), 0), ((2, 0), 1)).states[-1] == {"arm": (2, 0), "base": 1}
    assert format_2("trace").states == robot.modules["arm"].cml.run((0, 0), (2, 0)).states


def test_an_agent_of_format_2_acts_and_learns_on():
    agent, room = format_2("agent", perceive=FirstPerson()), gym.make("MiniGrid-Empty-6x6-v0")
    assert agent.run(room, seed=0).success and agent.learn(room, 50).run(room, seed=0).success


# Classes that are not at hand


def test_local_classes_come_back_as_equal_stand_ins(path):
    @dataclasses.dataclass(frozen=True)
    class Place:
        name: object
        notes: dict = dataclasses.field(default_factory=dict, compare=False)

    Turn, Pair = enum.Enum("Turn", "LEFT RIGHT"), namedtuple("Pair", "x y")
    labels = [Place("a"), Turn.LEFT, Pair(0, Turn.RIGHT), Place(Turn.LEFT), enum.IntEnum("Size", "S").S]
    again = round_trip(hd.CML.from_graph(graph_of(labels), action="way", rng=0), path)
    assert [type(node) for node in again.states] == [StandIn, StandIn, tuple, StandIn, int]
    for cml in (again, pickle.loads(pickle.dumps(again)), round_trip(again, path)):
        plan = cml.plan(labels[0], labels[-1])
        assert plan.nodes == labels and plan.actions == labels[1:]
        assert Place("b") not in cml.states and Turn.RIGHT not in cml.states


def test_another_process_opens_the_file_and_can_hand_it_back(path):
    labels = [label for label in OWN if not isinstance(label, tuple | int | str)]
    for obj in (hd.Codebook.random(labels), memory_of(labels)):
        hd.save(obj, path)
        here = f"sys.path.append({str(Path(__file__).parent)!r}); "
        python(here + f"hd.save(hd.load(path), path); assert {__name__!r} not in sys.modules", path)
        assert list(hd.load(path)) == list(obj)


def test_a_dataclass_keeps_what_its_constructor_worked_out(path):
    room = Room("hall", ["draughty"])
    object.__setattr__(room, "area", 12)
    (again,) = round_trip(hd.Codebook.random([room]), path).labels
    assert vars(again) == vars(room)


@pytest.mark.parametrize("now", ["a function", "another kind", "other fields", "loaded on demand"])
def test_a_name_that_has_come_to_mean_something_else_is_not_used(now, path, monkeypatch):
    hd.save(hd.Codebook.random([hall := Room("hall")]), path)
    module = types.ModuleType(__name__)
    if now == "a function":
        module.Room = lambda *_, **__: pytest.fail("it was called")
    elif now == "another kind":
        module.Room = namedtuple("Room", "name")
    elif now == "other fields":
        module.Room = dataclasses.make_dataclass("Room", ["name", "floor"], frozen=True)
    else:
        module.__getattr__ = lambda name: pytest.fail(name) if name == "Room" else getattr(object, name)
    monkeypatch.setitem(sys.modules, __name__, module)
    (again,) = hd.load(path).labels
    assert type(again) is StandIn and again == hall


# Pickle


def test_other_objects_need_permission_and_keep_their_identity(path):
    labels = [Opaque(), "b", (Opaque(), 1), Opaque()]
    hd.save(hd.CML.from_graph(graph_of(labels), action="way", rng=0), path)
    with pytest.raises(ValueError, match=r"holds <.*>, of type Opaque.*allow_pickle=True if you trust"):
        hd.load(path)
    again = hd.load(path, allow_pickle=True)
    nodes = list(again.states)
    assert type(nodes[0]) is Opaque and again.plan(nodes[0], nodes[-1]).actions == nodes[1:]


def test_a_refused_pickle_is_never_opened(path, capsys):
    class Loud:
        def __reduce__(self):
            return print, ("opened",)

    write_archive(path, {"label": Loud()}, no_parts)
    with pytest.raises(ValueError, match="allow_pickle"):
        read_archive(path, dict)
    assert capsys.readouterr().out == ""
    read_archive(path, dict, allow_pickle=True)
    assert capsys.readouterr().out == "opened\n"


def test_what_fits_no_form_is_pickled(path):
    class Tally(Counter):
        pass

    loop = []
    loop.append(loop)
    ranked = pd.Series(pd.Categorical(["a"], ["b", "a"], ordered=True))
    for value in (Tally("aa"), loop, np.zeros(1, "i1,f4"), np.ma.masked_equal([1, 2], 1), ranked):
        write_archive(path, {"values": (value,)}, no_parts)
        with pytest.raises(ValueError, match="allow_pickle"):
            read_archive(path, dict)
        assert repr(read_archive(path, dict, allow_pickle=True)["values"]) == repr((value,))
    book = hd.Codebook.random([10**5000])
    assert round_trip(book, path, allow_pickle=True) == book


def test_a_pickle_whose_class_is_gone_says_so(path, monkeypatch):
    hd.save(hd.Codebook.random([Opaque()]), path)
    monkeypatch.delattr(sys.modules[__name__], "Opaque")
    with pytest.raises(ValueError, match=r"install the code that it needs.*Opaque"):
        hd.load(path, allow_pickle=True)


def test_a_rule_of_ones_own_is_pickled(path):
    class Clockwise(Rule):
        def utilities(self, node, goal):
            return (self.graph.heads == (self.graph.tails + 1) % self.graph.n).astype(float)

    hd.save(hd.CML.from_graph(nx.cycle_graph(5), rule=Clockwise, rng=0), path)
    with pytest.raises(ValueError, match="allow_pickle"):
        hd.load(path)
    assert hd.load(path, allow_pickle=True).plan(0, 4).nodes == [0, 1, 2, 3, 4]


def test_what_even_pickle_cannot_store_is_refused_at_once():
    lock, schemas = threading.Lock(), hd.SchemaMemory()
    for give in (
        lambda: hd.Codebook.random([lock]),
        lambda: hd.CML.from_graph(nx.path_graph([0, lock])),
        lambda: hd.CML.from_graph(nx.DiGraph([(0, 1, {"way": lock})]), action="way"),
        lambda: hd.CML.from_walks([[(0, lock, 1)]]),
        lambda: schemas.add({"a": 1}, "x", [lock]),
        lambda: schemas.add({"a": 1}, lock, "y"),
        lambda: schemas.add({"a": lock}, "x", "y"),
    ):
        with pytest.raises(TypeError, match="lock"):
            give()
    assert len(schemas) == 0


def test_parts_need_no_pickle_and_a_shared_one_is_stored_once(path):
    cml, book = hd.CML.train(nx.path_graph(5), rng=0), hd.Codebook.random("ab", rng=0)
    memory = hd.SchemaMemory(hd.SchemaEncoder(rng=0))
    memory.add({"at": "door"}, "ask", {"map": cml, "again": [cml, book]})
    hd.save(memory, path)
    (result,) = [schema.result for schema in hd.load(path)]
    assert result["map"] is result["again"][0] and result["again"][1] == book
    assert np.array_equal(result["map"].A, cml.A)
    with zipfile.ZipFile(path) as archive:
        assert sum(name.endswith("learned.npy") for name in archive.namelist()) == 1
    with pytest.raises(TypeError, match="perceive"):
        hd.load(path, perceive=print)
