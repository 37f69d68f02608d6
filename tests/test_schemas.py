"""Properties of the schema encoder and memory that would clutter their notebooks."""

import collections
import copy
import decimal
import enum
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.replication.sampling import random_points
from hdcml.schemas.encoder import clipped_sum

RANGES, PERIODS = {"mass": (0, 10)}, {"heading": 360}
BALL = {"type": "ball", "mass": 2.0}


def looped():
    loop = []
    loop.append(loop)
    return loop


ODD_VALUES = [
    *(np.inf, 0.5, (1, 0.5), object(), 1j, bytearray(1), [{1: []}, print], looped(), [1] * 100),
    *(np.ones(7), np.ones((2, 2)), np.full(2048, np.nan), np.ma.masked_all(2048)),
    *(np.timedelta64(1, "D"), np.datetime64(1, "ns"), pd.Timestamp(0), pd.DataFrame({"a": [1]})),
]
MISSING = [None, np.nan, np.float32("nan"), np.array(np.nan), decimal.Decimal("nan"), np.ma.masked]
MISSING += [pd.NA, pd.NaT, np.datetime64("NaT"), np.timedelta64("NaT")]


@pytest.fixture
def encoder():
    return hd.SchemaEncoder(ranges=RANGES, periods=PERIODS, rng=0)


@pytest.fixture
def memory(encoder):
    return hd.SchemaMemory(encoder)


def random_value(name, rng, observed=False):
    if name == "mass":
        return int(rng.integers(-4 * observed, 41 + 4 * observed)) / 4
    if name == "heading":
        return int(rng.integers(-40, 40)) * 9
    return ["a", "1", 1, True, 0, False, (1, 2), (True, 2)][rng.integers(8)]


def random_object(rng, share, negations, depth=0):
    obj = {}
    for name in ("p", "q", "mass", "heading"):
        if rng.random() < share:
            obj[name] = random_value(name, rng, observed=not negations)
            if negations and rng.random() < 0.3:
                obj[name] = hd.Not(obj[name], None if rng.random() < 0.3 else random_value(name, rng))
    if depth < 2 and rng.random() < share:
        obj["part"] = random_object(rng, share, negations, depth + 1)
    if not negations and rng.random() < 0.3:
        obj["unnamed"] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return obj


def holds(name, wanted, seen):
    """The documented meaning of a condition, written without the package's help."""
    if isinstance(wanted, dict):
        return all(holds(key, value, (seen or {}).get(key)) for key, value in wanted.items())
    if isinstance(wanted, hd.Not):
        return not any(holds(name, value, seen) for value in wanted.values)
    if wanted is None or seen is None:
        return wanted is seen
    if name == "mass":
        return abs(wanted - seen) <= 0.5
    if name == "heading":
        return min((wanted - seen) % 360, (seen - wanted) % 360) <= 18
    return wanted == seen


@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_schemas_that_apply_are_found(memory, seed):
    rng = np.random.default_rng(seed)

    def scene(share, negations):
        around = {pose: random_object(rng, share / 2, negations) for pose in [(0, 1), "left"]}
        return random_object(rng, share, negations), int(rng.integers(2)), around

    written = [scene(0.25, True) for _ in range(500)]
    for row, (context, action, around) in enumerate(written):
        memory.add(context, action, row, around)
    for _ in range(200):
        seen = scene(0.9, False)
        expected = {
            row
            for row, (context, action, around) in enumerate(written)
            if action == seen[1] and holds(None, context, seen[0]) and holds(None, around, seen[2])
        }
        assert 0 < len(expected) < 250
        assert {schema.result for schema in memory.applicable(*seen)} == expected


def test_one_condition_is_found_in_a_crowded_scene_among_100_000(memory):
    memory.extend(hd.Schema({"type": i}, "push", i) for i in range(100_000))
    extras = {f"extra {i}": i for i in range(30)}
    around = {(0, pose): extras | {"type": pose} for pose in range(20)}
    for i in (0, 5, 54_321, 99_999):
        assert [match.result for match in memory.top({"type": i} | extras, "push", 5, around)] == [i]
    assert memory.recall({"type": -1} | extras, "push", around) is None


def test_one_wrong_value_among_many_blocks_recall(memory):
    door = {f"detail {i}": i for i in range(300)}
    memory.add(door, "push", "opens")
    assert memory.recall(door, "push").similarity == pytest.approx(1)
    assert all(memory.recall(door | {name: -1}, "push") is None for name in door)


def test_the_order_of_winners(memory):
    memory.add({"type": "ball", "mass": 2.2}, 0, "closer")
    memory.add({"type": "ball", "mass": 2.0}, 0, "reliable", successes=9, trials=10)
    memory.add({"type": "ball", "mass": 2.0}, 0, "older", successes=1, trials=2)
    memory.add({"type": "ball", "mass": 2.0}, 0, "newer", successes=1, trials=2)
    memory.add({"type": "ball", "colour": hd.Not("red")}, 0, "negation")
    memory.add({"type": "ball"}, 0, "general")
    memory.add({}, 0, "always")
    order = [match.result for match in memory.top({"type": "ball", "mass": 2.3}, 0, 10)]
    assert order == [schema.result for schema in memory[:2]] + [
        "newer",
        "older",
        "negation",
        "general",
        "always",
    ]


@pytest.mark.parametrize("tolerance", [0, 0.001, 0.05, 1 / 3, 0.7])
def test_tolerance_is_exact_at_its_edge(encoder, tolerance):
    memory = hd.SchemaMemory(encoder, tolerance=tolerance)
    for row, mass in enumerate(np.linspace(0, 2.9, 30)):
        memory.add({"mass": mass}, row, "fits")
        assert memory.recall({"mass": mass + 10 * tolerance}, row)
        assert memory.recall({"mass": mass + 10 * tolerance + 1e-6}, row) is None


def test_noisy_hypervector_values_are_recalled_and_unrelated_ones_are_not(memory):
    look, other = hd.random_vectors(2, 2048, rng=0)
    memory.add({"look": look}, "push", "rolls")
    assert memory.recall({"look": hd.flip(look, 0.2, rng=0).tolist()}, "push").result == "rolls"
    assert memory.recall({"look": other}, "push") is memory.recall({"look": "red"}, "push") is None


def test_nothing_that_the_caller_holds_can_change_the_memory(memory):
    look = hd.random_vectors(1, 2048, rng=0)[0].astype(np.float32)
    context, result, around = {"lid": {"open": True}, "look": look}, {"moves": [1]}, {0: {"type": "floor"}}
    seen = copy.deepcopy((context, "push", around))
    memory.add(context, "push", result, around)
    context["lid"]["open"], around[0]["type"], look[:] = False, "wall", 0
    result["moves"].append(2)
    memory.recall(*seen).result["moves"].append(3)
    memory.encoder.encode({"type": "floor"})[:] = 0
    match = memory.recall(*seen)
    assert match.result == {"moves": [1]} and match.similarity == pytest.approx(1)
    assert memory.encoder.encode({"type": "floor"}).all()


def test_spellings_of_one_observation(memory):
    action = enum.IntEnum("Action", "left right").right
    memory.add({"mass": 2, "at": (0, 1), "lit": True}, action, "yes", {(0, 1): {"type": "floor"}})
    context = {np.str_("mass"): np.float32(2), "at": [0.0, np.int8(1)], "lit": np.True_, "age": pd.NA}
    around = [(np.array([0, 1]), pd.Series({"type": "floor", "mass": np.nan}))]
    assert memory.recall(context, np.int64(2), around).similarity == pytest.approx(1)
    assert memory.recall(context, "2", around) is None


def test_a_batch_agrees_with_single_recalls(memory):
    memory.add(BALL, "push", "rolls")
    memory.add({}, (0, 1), "steps")
    contexts, actions = (BALL, BALL, {}), ["push", "lift", (0, 1)]
    assert memory.recall_many(contexts, actions) == list(map(memory.recall, contexts, actions))
    assert memory.recall_many([], []) == []
    with pytest.raises(ValueError, match="3 contexts, 1 actions"):
        memory.recall_many(contexts, ["push"])


def test_a_table_is_read_as_its_cells_and_may_share_one_neighbourhood():
    memory, floor = hd.SchemaMemory(hd.SchemaEncoder(ranges={"x": (0, 0.1)}, rng=0)), {0: {"type": "floor"}}
    memory.add({"x": 0.1, "id": 2**60 + 1}, "push", "rolls", floor)
    table = pd.DataFrame({"x": np.float32([0.1, np.nan]), "id": [2**60 + 1] * 2})
    found, missed = memory.recall_many(table, "push", floor)
    assert found.result == "rolls" and missed is None
    with pytest.raises(ValueError, match="occurs twice"):
        memory.recall_many(table[["x", "x"]], "push")


def test_vectors_follow_additions_and_replacement(memory):
    pair = memory.encoder.encode_pair(BALL, "push")
    memory.add({"type": "box"}, "push", "slides")
    assert memory.nearest(pair)[0].result == "slides"
    memory.add(BALL, "push", "rolls")
    assert memory.nearest(pair)[0].result == "rolls"
    memory.replace(schema for schema in memory if schema.result == "rolls")
    assert [(match.result, round(match.similarity, 5)) for match in memory.nearest(pair, 5)] == [("rolls", 1)]


def test_another_process_encodes_and_recalls_alike(memory):
    context = BALL | {"tags": {"x", "y", "z"}, "lid": {"heading": 10}}
    memory.add(context, "push", "rolls")
    program = f"""
import pickle, sys, hdcml as hd
assert pickle.load(sys.stdin.buffer).recall({context}, "push").result == "rolls"
sys.stdout.buffer.write(hd.SchemaEncoder(2048, {RANGES}, {PERIODS}, rng=0).encode({context}).tobytes())
"""
    options = {"input": pickle.dumps(memory), "env": os.environ | {"PYTHONHASHSEED": "1"}}
    output = subprocess.check_output([sys.executable, "-c", program], **options)
    assert output == memory.encoder.encode(context).tobytes()


@pytest.mark.parametrize("d", [64, 1001, 2048])
@pytest.mark.parametrize("size", [1, 126, 127, 128, 400])
def test_an_object_is_the_clipped_sum_of_its_attributes(d, size):
    encoder, obj = hd.SchemaEncoder(d, rng=1), dict.fromkeys(range(size), "x")
    assert np.array_equal(encoder.encode(obj), clipped_sum([encoder.encode({name: "x"}) for name in obj]))


def test_key_order_does_not_reach_the_last_bit_of_a_float_sum(encoder):
    items = [
        *enumerate(random_points(20, 2048, np.random.default_rng(0)) * np.logspace(-12, 0, 20)[:, None]),
        ("type", "ball"),
    ]
    assert np.array_equal(encoder.encode(dict(items)), encoder.encode(dict(items[::-1])))


def unfolding():
    obj = {}
    for _ in range(60):
        obj = {"bad": obj, "worse": obj}
    return obj


@pytest.mark.parametrize("value", ODD_VALUES, ids=lambda v: type(v).__name__)
def test_an_odd_value_is_refused_only_where_a_schema_looks(memory, value):
    odd = {"lid": {"bad": value}}
    for call in (memory.encoder.encode, lambda context: memory.add(context, 0, 0)):
        with pytest.raises((ValueError, TypeError), match="'bad'"):
            call(odd)
    memory.add({"lid": hd.Not(None)}, 0, "has a lid", {0: {"type": "floor"}})
    around = {0: {"type": "floor", "bad": value}, 1: odd, 2: value, pd.Timestamp(0): 1}
    assert [schema.result for schema in memory.applicable(odd, None, around)] == ["has a lid"]
    assert memory.recall_many([odd | {"mass": value}], 0, around)[0].result == "has a lid"
    memory.add({"lid": {"bad": "x"}}, 0, 0)
    with pytest.raises((ValueError, TypeError), match="'bad'"):
        memory.recall(odd, 0)


@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_every_kind_of_missing_value_is_absent(memory, missing):
    memory.add({"type": "ball", "colour": missing}, "push", "rolls")
    memory.add({"mass": hd.Not(missing)}, "push", "is weighed")
    assert memory[0] == hd.Schema({"type": "ball"}, "push", "rolls")
    found = memory.top({"type": "ball", "mass": missing}, "push")
    assert [(match.result, round(match.similarity, 6)) for match in found] == [("rolls", 1)]
    with pytest.raises(TypeError, match="action is"):
        memory.add({}, missing, 0)


@pytest.mark.parametrize(("stored", "seen"), [(True, 1), (1, True), (False, 0.0), (0, np.array(False))])
def test_a_flag_equals_its_number_in_every_comparison(memory, stored, seen):
    def schema(flag):
        return hd.Schema({"a": flag, "b": (flag, 2), "c": hd.Not(flag, 2), "mass": flag}, flag, [flag])

    memory.extend([schema(stored)])
    assert schema(stored) == schema(seen) and hash(schema(stored)) == hash(schema(seen))
    assert memory.recall({"a": seen, "b": (seen, 2), "mass": seen}, seen)
    assert memory.recall({"a": seen, "b": (seen, 2), "mass": seen, "c": seen}, seen) is None


@pytest.mark.parametrize("mass", [-0.6, 10.6, 1e308, -(10**400), np.inf])
def test_a_reading_outside_its_range_meets_only_what_is_near(memory, mass):
    memory.extend(hd.Schema({"mass": end}, 0, end) for end in (0, 10))
    memory.add({"mass": hd.Not(0, 10)}, 0, "neither")
    assert [match.result for match in memory.top({"mass": mass}, 0)] == ["neither"]
    assert [memory.recall({"mass": near}, 0).result for near in (-0.5, 10.5)] == [0, 10]


@pytest.mark.parametrize("length", [2, 64, 2048])
def test_a_tuple_is_a_symbol_at_any_length(memory, length):
    symbol = (1,) * length
    memory.add({"id": symbol}, symbol, "yes")
    assert all(memory.recall_many([{"id": symbol}] * min(length, 64), symbol))
    assert memory.recall({"id": (-1, *symbol[1:])}, symbol) is None


def test_a_narrow_float_is_the_decimal_that_it_prints():
    memory = hd.SchemaMemory(hd.SchemaEncoder(ranges={"x": (0, 0.1)}, rng=0))
    assert memory.add({"x": np.array(0.1, np.float32)}, 0, 0).context == {"x": 0.1}


@pytest.mark.parametrize(
    "result",
    [
        hd.Move(0, 1, 2),
        collections.Counter("a"),
        np.nan,
        {"reward": 0.5},
        None,
        [types.MappingProxyType({1: 2})],
    ],
    ids=repr,
)
def test_a_result_comes_back_equal_from_a_copy(memory, result):
    memory.add(BALL, "push", result)
    rebuilt = hd.SchemaMemory.from_data(**memory.to_data())
    for twin in (copy.deepcopy(memory), pickle.loads(pickle.dumps(memory)), rebuilt):
        assert repr(twin.recall(BALL, "push").result) == repr(result) and list(twin) == list(memory)


def test_one_writer_beside_readers(memory):
    """Schemas come in twins, so a reader that sees an odd number of them has seen half of a write."""

    def twins(i):
        return [hd.Schema({"type": "ball", f"not {i}": hd.Not(i)}, i % 3, i)] * 2

    def read(ask):
        while not done.is_set():
            assert ask() % 2 == 0

    pair, seen, done = memory.encoder.encode_pair(BALL, 0), BALL | {"odd": 0.5}, threading.Event()
    questions = [
        lambda: len(memory.applicable(seen)),
        lambda: len(memory.top(seen, 0, 1000)),
        lambda: len(memory.nearest(pair, 1000)),
        lambda: getattr(memory.guess(seen, 0), "result", 0) % 3,
        lambda: len(pickle.loads(pickle.dumps(memory))),
        lambda: hd.decode_action(memory.encoder, pair).label,
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(len(questions)) as pool:
        readers = [pool.submit(read, ask) for ask in questions]
        try:
            for i in range(600):
                (memory.replace if i % 100 == 0 else memory.extend)(twins(i))
        finally:
            done.set()
            sys.setswitchinterval(interval)
    assert [reader.result() for reader in readers] == [None] * len(questions)
    assert len(memory.applicable(seen)) == 200


def test_nearest_keeps_about_a_byte_for_each_entry(memory):
    memory.extend(hd.Schema({"a": i % 100, "b": i // 100}, 0, i) for i in range(5000))
    tracemalloc.start()
    found = memory.nearest(memory[77].vectors(memory.encoder)[0] * 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0].result == 77 and peak < 1.5 * len(memory) * memory.encoder.d


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add({"mass": "2"}, 0, 0), "'mass' is numeric"),
        (lambda m: m.add({"mass": hd.Not(11)}, 0, 0), "outside its range"),
        (lambda m: m.add({"heading": 10**400}, 0, 0), "'heading'"),
        (lambda m: m.add(unfolding(), 0, 0), "past 1,000,000 attributes"),
        (lambda m: m.add("ball", 0, 0), "context must be a mapping"),
        (lambda m: m.add({}, None, 0), "action is None"),
        (lambda m: m.add({}, 0, threading.Lock()), "could not be saved"),
        (lambda m: m.add({}, 0, 0, [BALL]), "neighbors must be a mapping"),
        (lambda m: m.add({}, 0, 0, successes=2, trials=1), "successes"),
        (lambda m: hd.SchemaMemory(None, [hd.Schema({0: 0}, 0, 0)]).recall({0: hd.Not(1)}, 0), "observation"),
        (lambda m: m.encoder.encode_result({"mass": 11}), "outside its range"),
        (lambda m: m.recall_many(BALL, 0), "contexts must be a list"),
        (lambda m: m.top({}, 0, k=0), "k must be"),
        (lambda m: m.extend([(BALL, 0, 0)]), "must be a Schema"),
        (lambda m: m.nearest(np.ones(5)), "dimension 5"),
        (lambda m: hd.SchemaMemory(2048), "must be a SchemaEncoder"),
        (lambda m: hd.SchemaMemory(tolerance=5), "tolerance"),
        (lambda m: hd.SchemaEncoder(ranges={"mass": (1, 1)}), "low below high"),
        (lambda m: hd.SchemaEncoder(ranges={"mass": 10}), "must be a pair"),
        (lambda m: hd.SchemaEncoder(periods={"hour": 0}), "period of 'hour'"),
        (lambda m: hd.SchemaEncoder(ranges={"a": (0, 1)}, periods={"a": 1}), "both"),
        (lambda m: hd.Not(["wall", "lava"]), r"Not\(\*values\)"),
        (lambda m: hd.Not({"wall", "lava"}), r"Not\(\*values\)"),
        (lambda m: hd.Not({"type": "wall"}), "single attributes"),
        (lambda m: hd.decode(m.encoder, np.ones(2048), "type", among="ball"), "among must be"),
        (lambda m: hd.schema_experiment(-1), "noise"),
        (lambda m: hd.schema_experiment(d=10**6), "GiB"),
    ],
)
def test_bad_calls_say_why(memory, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(memory)
    assert len(memory) == 0


def test_tables_stay_short_and_labels_stay_text(memory):
    memory.extend(hd.Schema({"<b>": i}, "push", "<script>") for i in range(1000))
    html = memory._repr_html_()
    assert "<script>" not in html and "<b>" not in html and html.count("<tr>") < 30


def test_the_experiment_depends_on_its_seed_alone():
    def run(seed):
        return hd.schema_experiment(
            [0, 1], d=65, objects=50, schemas=20, queries=10, rng=seed, progress=False
        )

    assert run(0).equals(run(0)) and not run(0).equals(run(1))


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0), np.uint64(2**63 + 1), 2**80])
def test_any_source_of_randomness_leaves_a_seed_that_rebuilds_the_encoder(rng):
    encoder = hd.SchemaEncoder(rng=rng)
    vector = encoder.encode({"type": "ball"})
    assert np.array_equal(vector, hd.SchemaEncoder(rng=encoder.seed).encode({"type": "ball"}))
    assert not np.array_equal(vector, hd.SchemaEncoder(rng=0).encode({"type": "ball"}))


def test_nearest_ranks_a_large_memory_as_one_codebook_would():
    memory = hd.SchemaMemory(hd.SchemaEncoder(256, rng=0))
    memory.extend(hd.Schema({"a": i % 50, "b": i}, i % 3, i) for i in range(2500))
    query = memory[2400].vectors(memory.encoder)[0]
    scores = hd.similarity(query, [schema.vectors(memory.encoder)[0] for schema in memory])
    found = memory.nearest(query, 20)
    assert found[0].result == 2400
    assert [match.similarity for match in found] == pytest.approx(np.sort(scores)[::-1][:20], abs=1e-5)
