"""Decoding gives the value, "absent" or "cannot tell", and the first two are right."""

import itertools
from collections import Counter

import numpy as np
import pytest

import hdcml as hd
from hdcml.schemas.decoding import GHOST, PRECISION
from hdcml.schemas.vocabulary import MAX_VALUES

RANGES, PERIODS = {"mass": (0, 10)}, {"heading": 360}
BALL = {"type": "ball", "mass": 2.0}
COLOURS = ["red", "green", "blue"]
UNTOLD = "cannot tell"


def new_encoder(seed=0, d=2048):
    return hd.SchemaEncoder(d, RANGES, PERIODS, rng=seed)


@pytest.fixture
def encoder():
    return new_encoder()


def answer(decode, *question, **options):
    try:
        match = decode(*question, **options)
    except ValueError as error:
        assert str(error).startswith(UNTOLD)
        return UNTOLD
    return match and match.label


def random_object(rng, depth=0):
    """Few names and few values, so that objects resemble each other as much as they can."""
    obj = {name: COLOURS[rng.integers(3)] for name in "abc" if rng.random() < 0.6} or {"a": "red"}
    if rng.random() < 0.3:
        obj["mass"] = int(rng.integers(101)) / 10
    if rng.random() < 0.15:
        obj["heading"] = int(rng.integers(360))
    if not depth and rng.random() < 0.3:
        obj["part"] = random_object(rng, 1)
    return obj


def agrees(name, found, true):
    if isinstance(found, dict) and isinstance(true, dict):
        return found.keys() == true.keys() and all(agrees(key, found[key], true[key]) for key in true)
    if name in ("mass", "heading") and None not in (found, true):
        apart = abs(found - true)
        return (apart / 10 if name == "mass" else min(apart, 360 - apart) / 360) <= PRECISION + 0.001
    return found == true


def outcomes(seed, history, noise, d=2048):
    """Question one random scene. The oracle is the dictionary that was encoded."""
    rng = np.random.default_rng(seed)
    kinds = [random_object(rng) for _ in range(3)]
    centre, around = random_object(rng), {pose: kinds[rng.integers(3)] for pose in range(rng.integers(1, 6))}
    reader, maker = new_encoder(seed, d), new_encoder(seed, d)
    relatives = [
        centre | {"a": "green"},
        {k: v for k, v in centre.items() if k != "b"} or {"a": "red"},
        centre | {"c": "blue", "mass": 5},
        *kinds,
    ]
    met = {"none": [], "relatives": relatives, "own": [*relatives, centre]}[history]
    for obj in met:
        reader.encode(obj)
        reader.encode_pair(obj, "push", around if obj is centre else around | {0: obj})
    lone, pair = maker.encode(centre), maker.encode_pair(centre, "push", around)
    if noise == "flips":
        lone, pair = hd.flip([lone, pair], rng.uniform(0.01, 0.3), rng=rng)
    if noise == "gaussian":
        lone, pair = rng.normal([lone, pair], rng.uniform(0.01, 1))
    paths = [("a",), ("b",), ("c",), ("mass",), ("heading",), ("part",), ("part", "a"), ("part", "mass")]
    questions = [(hd.decode, lone, path, centre) for path in paths]
    questions += [(hd.decode_context, pair, path, centre) for path in [(), *paths]]
    questions += [(hd.decode_neighbor, pair, (pose, *p), around) for pose in (0, 3) for p in [(), *paths]]
    for decode, vector, path, true in questions:
        for name in path:
            true = (true or {}).get(name)
        name = path[-1] if path else None
        listed = (
            COLOURS if name in ("a", "b", "c") else [1, 5, 5.1] if name in ("mass", "heading") else relatives
        )
        among = [None, listed, [value for value in listed if value != true]][rng.integers(3)]
        found = answer(decode, reader, vector, *path, among=among)
        right = "absent" if found is None else "value"
        yield UNTOLD if found == UNTOLD else right if agrees(name, found, true) else "wrong"


@pytest.mark.parametrize("noise", ["none", "flips", "gaussian"])
@pytest.mark.parametrize("history", ["none", "relatives", "own"])
def test_no_definite_answer_is_wrong(history, noise):
    """At the false-match rate, 700 questions give more than one wrong answer once in 400 runs."""
    counts = Counter(outcome for seed in range(20) for outcome in outcomes(seed, history, noise))
    assert counts["wrong"] <= 1 < counts["value"]
    if (history, noise) == ("own", "none"):  # the rest have a list that lacks the true value
        assert counts["value"] + counts["absent"] > 0.75 * counts.total()


def test_history_does_not_change_an_answer():
    objects = [dict(zip("abc", values, strict=True)) for values in itertools.product(COLOURS, repeat=3)]
    vectors = list(map(new_encoder().encode, objects))
    for met in objects:
        encoder = new_encoder()
        encoder.encode(met)
        for obj, vector in zip(objects, vectors, strict=True):
            assert hd.decode(encoder, vector, "a", among=COLOURS).label == obj["a"]
            assert answer(hd.decode, encoder, vector, "a") == (obj["a"] if obj["a"] == met["a"] else UNTOLD)


@pytest.mark.parametrize("seed", range(10))
def test_small_scenes_get_definite_answers_that_come_from_the_vector(seed):
    rng, maker, stranger = np.random.default_rng(seed), new_encoder(seed), new_encoder(seed)
    centre, around = random_object(rng), {"left": {"a": "blue"}, "right": random_object(rng)}
    pair = maker.encode_pair(centre, "push", around)
    for name in ("a", "b", "c", "mass", "heading", "part"):
        found = hd.decode_context(maker, pair, name)
        assert agrees(name, found and found.label, centre.get(name))
        assert answer(hd.decode_context, maker, rng.permutation(pair), name) == UNTOLD
    noisy = hd.flip(maker.encode_pair(centre, "push", {"left": around["left"]}), 0.1, rng=rng)
    assert hd.decode_neighbor(stranger, noisy, "left", "a", among=COLOURS).label == "blue"


def test_no_ghost_is_stronger_than_its_allowance():
    rng, encoder = np.random.default_rng(0), hd.SchemaEncoder(20_000, rng=0)
    terms = {(name, value): encoder.encode({name: value}) for name in "abce" for value in "xy"}
    book, strongest = hd.Codebook(terms), 0

    def thing():
        return {name: "xy"[rng.integers(2)] for name in rng.choice(list("abce"), rng.integers(1, 5), False)}

    for _ in range(2000):
        holder, kinds = thing(), [thing() for _ in range(rng.integers(1, 4))]
        siblings = {pose: kinds[pose % len(kinds)] for pose in range(rng.integers(1, 21))}
        blurred = hd.permute(encoder.role("holder") * encoder.encode(siblings | {"holder": holder}), -1)
        untrue = [holder.get(name) != value for name, value in terms]
        strongest = max(strongest, book.similarities(blurred)[untrue].max())
    assert GHOST / 2 < strongest < GHOST


@pytest.mark.parametrize("reader", ["maker", "stranger"])
def test_a_negation_of_several_values_raises_no_ghost(reader):
    """The maker is asked with any list, and a stranger with the whole one."""
    rng, values, counts = np.random.default_rng(0), list("abcd"), Counter()

    def condition():
        some = rng.permutation(values)[: rng.integers(1, 4)].tolist()
        return hd.Not(*some) if rng.random() < 0.7 else some[0]

    for seed in range(150):
        obj, maker = {name: condition() for name in range(rng.integers(2, 6))}, new_encoder(seed, 8192)
        vector = maker.encode(obj)
        asked = [(maker, [v]) for v in values] if reader == "maker" else [(new_encoder(seed, 8192), values)]
        for encoder, among in asked:
            found = answer(hd.decode, encoder, vector, 0, among=among)
            counts[UNTOLD if found == UNTOLD else found == obj[0]] += 1
    assert counts[False] == 0 and counts[True] > 25


def test_an_attribute_that_is_always_outvoted_is_not_called_absent():
    encoder = hd.SchemaEncoder(64, rng=0)
    around = {pose: dict.fromkeys(range(31), pose) for pose in range(41)}
    known = encoder.encode_pair(BALL | {"mass": 2}, "push", around)
    pairs = {pose: around | {pose: around[pose] | {"lit": True}} for pose in around}
    twins = [
        pose
        for pose in around
        if (hd.SchemaEncoder(64, rng=0).encode_pair(BALL, "push", pairs[pose]) == known).all()
    ]
    assert twins
    assert {answer(hd.decode_neighbor, encoder, known, pose, "lit") for pose in twins} == {UNTOLD}


@pytest.mark.parametrize("size", [5, 30])
def test_every_attribute_of_a_crowded_pair_decodes_before_and_after_saving(encoder, size, tmp_path):
    rng = np.random.default_rng(0)
    base = dict(enumerate(rng.integers(20, size=size).tolist()))

    def relative():
        changed, dropped = rng.choice(size, 2, replace=False).tolist()
        return base | {changed: int(rng.integers(20)), dropped: None}

    scenes = [(relative(), "push", {pose: relative() for pose in "nsew"}) for _ in range(30)]
    memory = hd.SchemaMemory(
        encoder, [hd.Schema(centre, action, 0, around) for centre, action, around in scenes]
    )
    hd.save(memory, tmp_path / "memory")
    (centre, _, around), pair = scenes[0], new_encoder().encode_pair(*scenes[0])
    for reader in (encoder, hd.load(tmp_path / "memory").encoder):
        assert {name: answer(hd.decode_context, reader, pair, name) for name in base} == centre
        assert {name: answer(hd.decode_neighbor, reader, pair, "n", name) for name in base} == around["n"]


def test_a_large_lone_object_decodes(encoder):
    large = {name: name % 7 for name in range(200)}
    vector = encoder.encode(large)
    assert {name: hd.decode(encoder, vector, name).label for name in large} == large
    assert hd.decode(encoder, vector, "mass") is None


def test_a_new_object_of_known_values_is_explained(encoder):
    encoder.encode({"type": "ball", "colour": "red", "lit": True})
    encoder.encode({"type": "box", "colour": "blue"})
    assert hd.decode(encoder, new_encoder().encode({"type": "ball", "colour": "blue"}) / 7, "lit") is None


def test_every_kind_of_value_decodes(encoder):
    ball = {"type": "ball", "colour": "red", "mass": 2.5, "lit": False, "holds": {"type": "key"}}
    vector = encoder.encode(ball)
    assert all(agrees(name, hd.decode(encoder, vector, name).label, ball[name]) for name in ball)
    assert hd.decode(new_encoder(), vector, "lit", among=[0, 1]).label == 0
    assert hd.decode(encoder, vector, "mass", among={"light": 2.5, "heavy": 9}).label == "light"
    assert hd.decode(encoder, vector, "type", "colour") is None
    assert hd.decode(encoder, encoder.encode_result({"reward": 0.5}), "reward").label == 0.5
    assert hd.decode(encoder, np.zeros(2048), "heading") is None


def test_a_hypervector_is_named_only_if_it_stands_out_from_its_rivals(encoder):
    looks = hd.Codebook.random(["matt", "shiny"], 2048, rng=0)
    vector = encoder.encode({"look": hd.flip(looks["shiny"], 0.1, rng=0), "heading": -90})
    assert hd.decode(encoder, vector, "look", among=looks).label == "shiny"
    assert agrees("heading", hd.decode(encoder, vector, "heading").label, 270)
    twins = {"shiny": looks["shiny"], "glossy": hd.flip(looks["shiny"], 0.002, rng=1)}
    assert answer(hd.decode, encoder, vector, "look", among=twins) == UNTOLD
    positive = np.random.default_rng(0).random((2, 2048))
    assert (
        answer(hd.decode, encoder, encoder.encode({"look": positive[0]}), "look", among=positive[1:])
        == UNTOLD
    )


def test_a_vocabulary_of_over_a_million_attributes_is_restored(encoder):
    large = dict.fromkeys(range(600), dict.fromkeys(range(1000), 0))
    encoder.vocabulary.restore([(False, "part", [large, large | {0: 1}])])
    assert len(encoder.vocabulary.known()["part"]) == 2


def test_a_memory_teaches_its_encoder_the_values_to_decode(encoder):
    memory = hd.SchemaMemory(encoder)
    memory.add(BALL, "push", "rolls", {(0, 1): {"type": "floor"}})
    pair = hd.SchemaEncoder(ranges=RANGES, rng=0).encode_pair(BALL, "push", {(0, 1): {"type": "floor"}})
    restored = hd.SchemaEncoder(ranges=RANGES, rng=0)
    restored.vocabulary.restore(memory.encoder.vocabulary.entries())
    for reader in (memory.encoder, restored):
        assert hd.decode_action(reader, pair).label == "push"
        assert hd.decode_context(reader, pair).label == BALL
        assert hd.decode_neighbor(reader, pair, [0, 1]).label == {"type": "floor"}


def test_a_full_vocabulary_is_only_an_incomplete_one():
    encoder = hd.SchemaEncoder(256, rng=0)
    vectors = [encoder.encode({"id": i}) for i in range(MAX_VALUES + 1)]
    assert [answer(hd.decode, encoder, vector, "id") for vector in vectors[-2:]] == [MAX_VALUES - 1, UNTOLD]
    assert hd.decode(encoder, vectors[-1], "id", among=range(MAX_VALUES + 1)).label == MAX_VALUES
