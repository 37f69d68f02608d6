"""Properties of the schema encoder and memory that would clutter their notebooks."""

import copy
import enum
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hdcml as hd
from hdcml.schemas.encoder import MAX_VALUES
from hdcml.schemas.space import clipped_sum, random_points

RANGES, PERIODS = {"mass": (0, 10)}, {"heading": 360}
BALL = {"type": "ball", "mass": 2.0}


@pytest.fixture
def encoder():
    return hd.SchemaEncoder(ranges=RANGES, periods=PERIODS, rng=0)


@pytest.fixture
def memory(encoder):
    return hd.SchemaMemory(encoder)


def random_value(name, rng):
    if name == "mass":
        return int(rng.integers(41)) / 4
    if name == "heading":
        return int(rng.integers(-40, 40)) * 9
    return ["a", "1", 1, True, False, (1, 2)][rng.integers(6)]


def random_object(rng, share, negations, depth=0):
    obj = {}
    for name in ("p", "q", "mass", "heading"):
        if rng.random() < share:
            obj[name] = random_value(name, rng)
            if negations and rng.random() < 0.3:
                obj[name] = hd.Not(obj[name], None if rng.random() < 0.3 else random_value(name, rng))
    if depth < 2 and rng.random() < share:
        obj["part"] = random_object(rng, share, negations, depth + 1)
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
    return repr(wanted) == repr(seen)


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
    assert memory.recall(context, "2", around) is memory.recall(context | {"lit": 1}, 2, around) is None


def test_a_batch_agrees_with_single_recalls(memory):
    memory.add(BALL, "push", "rolls")
    memory.add({}, (0, 1), "steps")
    contexts, actions = (BALL, BALL, {}), ("push", "lift", (0, 1))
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
    items = [*enumerate(random_points(20, rng=0) * np.logspace(-12, 0, 20)[:, None]), ("type", "ball")]
    assert np.array_equal(encoder.encode(dict(items)), encoder.encode(dict(items[::-1])))


def unfolding():
    obj = {}
    for _ in range(60):
        obj = {"bad": obj, "worse": obj}
    return obj


def looped():
    loop = []
    loop.append(loop)
    return loop


BAD_VALUES = [np.nan, np.inf, 0.5, (1, 0.5), object(), 1j, np.ones(7), np.full(2048, np.nan), looped()]


@pytest.mark.parametrize(
    "value",
    [*BAD_VALUES, [1] * 100, np.timedelta64(1, "D"), pd.DataFrame({"a": [1]})],
    ids=lambda v: type(v).__name__,
)
def test_a_bad_value_is_named_and_changes_nothing(memory, value):
    for call in (memory.encoder.encode, lambda c: memory.add(c, 0, 0), lambda c: memory.recall(c, 0)):
        with pytest.raises((ValueError, TypeError), match="'bad'"):
            call({"lid": {"bad": value}})
    assert len(memory) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add({"mass": "2"}, 0, 0), "'mass' is numeric"),
        (lambda m: m.add({"mass": True}, 0, 0), "'mass' is numeric"),
        (lambda m: m.add({"mass": hd.Not(11)}, 0, 0), "outside its range"),
        (lambda m: m.add({"heading": 10**400}, 0, 0), "'heading'"),
        (lambda m: m.add(unfolding(), 0, 0), "past 1,000,000 attributes"),
        (lambda m: m.add("ball", 0, 0), "context must be a mapping"),
        (lambda m: m.add({}, None, 0), "action is None"),
        (lambda m: m.add({}, 0, print), "'result'"),
        (lambda m: m.add({}, 0, 0, [BALL]), "neighbors must be a mapping"),
        (lambda m: m.add({}, 0, 0, successes=2, trials=1), "successes"),
        (lambda m: m.recall({"type": hd.Not("ball")}, 0), "an observation gives"),
        (lambda m: m.recall_many(BALL, 0), "contexts must be a list"),
        (lambda m: m.top({}, 0, k=0), "k must be"),
        (lambda m: m.extend([(BALL, 0, 0)]), "not a schema"),
        (lambda m: m.nearest(np.ones(5)), "dimension 5"),
        (lambda m: hd.SchemaMemory(2048), "must be a SchemaEncoder"),
        (lambda m: hd.SchemaMemory(tolerance=5), "tolerance"),
        (lambda m: hd.SchemaEncoder(ranges={"mass": (1, 1)}), "low below high"),
        (lambda m: hd.SchemaEncoder(ranges={"mass": 10}), "must be a pair"),
        (lambda m: hd.SchemaEncoder(periods={"hour": 0}), "period of 'hour'"),
        (lambda m: hd.SchemaEncoder(ranges={"a": (0, 1)}, periods={"a": 1}), "both"),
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


def test_absent_things_decode_to_nothing():
    """At a false-match rate of 1e-4, 3,000 questions give more than three answers once in 3,800 runs."""
    wall, answers = {"type": "wall", "colour": "grey"}, []
    for seed in range(1000):
        encoder = hd.SchemaEncoder(512, RANGES, PERIODS, rng=seed)
        vector = encoder.encode({"left": wall})
        answers += [hd.decode(encoder, vector, name) for name in ("mass", "heading")]
        answers.append(hd.decode(encoder, vector, "right", among=[wall]))
    assert sum(answer is not None for answer in answers) <= 3


def family(rng, size, values):
    """Scenes whose objects all differ from one object in a changed and a dropped attribute."""
    base = dict(enumerate(rng.integers(values, size=size).tolist()))

    def relative():
        changed, dropped = rng.choice(size, 2, replace=False).tolist()
        return base | {changed: int(rng.integers(values)), dropped: None}

    return [(relative(), "push", {pose: relative() for pose in "nsew"}) for _ in range(30)]


def readings(encoder, scene, pair):
    """For each attribute of the centre and of one neighbour: is it decoded rightly? None if undecided."""
    for obj, ask, pose in ((scene[0], hd.decode_context, ()), (scene[2]["n"], hd.decode_neighbor, ("n",))):
        for name, value in obj.items():
            try:
                answer = ask(encoder, pair, *pose, name, among=range(20))
            except ValueError as error:
                assert "too faint" in str(error)
                yield None
            else:
                yield (answer and answer.label) == value


@pytest.mark.parametrize("size", [5, 30])
def test_every_attribute_of_a_crowded_pair_decodes_before_and_after_saving(memory, size, tmp_path):
    scenes = family(np.random.default_rng(0), size, 20)
    memory.extend(hd.Schema(context, action, None, around) for context, action, around in scenes)
    hd.save(memory, tmp_path / "memory")
    pair = hd.SchemaEncoder(rng=0).encode_pair(*scenes[0])
    for encoder in (memory.encoder, hd.load(tmp_path / "memory").encoder):
        assert list(readings(encoder, scenes[0], pair)) == [True] * 2 * size


@pytest.mark.parametrize(("size", "values"), [(4, 2), (6, 2), (6, 20), (30, 20)])
def test_a_scene_that_only_resembles_known_ones_is_not_misread(encoder, size, values):
    """At a false-match rate of 1e-4, 600 questions give more than one false answer once in 600 runs."""
    scenes = family(np.random.default_rng(0), size, values)
    for scene in scenes[10:]:
        encoder.encode_pair(*scene)
    pairs = [hd.SchemaEncoder(rng=0).encode_pair(*scene) for scene in scenes[:10]]
    outcomes = [right for each in zip(scenes, pairs, strict=False) for right in readings(encoder, *each)]
    assert outcomes.count(False) <= 1 < outcomes.count(True)


def test_a_large_lone_object_decodes_and_a_noisy_small_one_still_lacks_what_it_lacks(encoder):
    large = {name: name % 7 for name in range(200)}
    vector = encoder.encode(large)
    assert {name: hd.decode(encoder, vector, name).label for name in large} == large
    assert hd.decode(encoder, vector, "mass") is None
    noisy = hd.flip(encoder.encode({"type": "ball", "colour": "red", "lit": True}), 0.2, rng=0)
    assert hd.decode(encoder, noisy, "type").label == "ball" and hd.decode(encoder, noisy, "mass") is None


def test_an_encoder_that_has_met_nothing_asks_for_candidates(encoder):
    with pytest.raises(ValueError, match="among="):
        hd.decode(hd.SchemaEncoder(rng=0), encoder.encode({"type": "ball"}), "type")


def test_a_vocabulary_of_over_a_million_attributes_is_restored(encoder):
    large = dict.fromkeys(range(600), dict.fromkeys(range(1000), 0))
    encoder.vocabulary.restore([(False, "part", [large, large | {0: 1}])])
    assert len(encoder.vocabulary.values("part")) == 2


def test_hypervectors_angles_and_results_decode(encoder):
    looks = hd.Codebook.random(["matt", "shiny"], 2048, rng=0)
    vector = encoder.encode({"look": looks["shiny"], "heading": -90})
    assert hd.decode(encoder, vector, "look", among=looks).label == "shiny"
    assert hd.decode(encoder, vector, "heading").label == pytest.approx(270, abs=0.05 * 360)
    assert hd.decode(encoder, encoder.encode_result({"reward": 0.5}), "reward").label == 0.5
    assert hd.decode(encoder, np.zeros(2048), "heading") is None


def test_a_memory_teaches_its_encoder_the_values_to_decode(memory):
    memory.add(BALL, "push", "rolls", {(0, 1): {"type": "floor"}})
    pair = hd.SchemaEncoder(ranges=RANGES, rng=0).encode_pair(BALL, "push", {(0, 1): {"type": "floor"}})
    restored = hd.SchemaEncoder(ranges=RANGES, rng=0)
    restored.vocabulary.restore(memory.encoder.vocabulary.entries())
    for encoder in (memory.encoder, restored):
        assert hd.decode_action(encoder, pair).label == "push"
        assert hd.decode_context(encoder, pair).label == BALL
        assert hd.decode_neighbor(encoder, pair, [0, 1]).label == {"type": "floor"}


def test_a_full_vocabulary_says_so():
    encoder = hd.SchemaEncoder(256, rng=0)
    vectors = [encoder.encode({"id": i}) for i in range(MAX_VALUES + 1)]
    with pytest.raises(ValueError, match="among="):
        hd.decode(encoder, vectors[-1], "id")
    assert hd.decode(encoder, vectors[-1], "id", among=range(MAX_VALUES + 1)).label == MAX_VALUES
    with pytest.raises(ValueError, match="too faint"):
        hd.decode(encoder, encoder.encode(dict.fromkeys(range(1000), "x")), 0, among=["x", "y"])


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
