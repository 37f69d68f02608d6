"""Cleanup's error rates, its two paths, and a codebook's isolation from its caller."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hdcml as hd


@pytest.mark.parametrize(("items", "queries"), [(10, 100_000), (100_000, 2000)])
@pytest.mark.parametrize("rate", [1e-4, 1e-2])
def test_noise_matches_no_more_often_than_asked(items, queries, rate):
    book = hd.Codebook.random(range(items), rng=0)
    matches = book.cleanup_many(hd.random_vectors(queries, rng=1), false_match_rate=rate)
    expected = queries * rate
    assert sum(match is not None for match in matches) <= expected + 5 * np.sqrt(expected)


def test_real_noise_matches_nothing():
    noise = np.random.default_rng(1).normal(size=(50, 1000))
    assert hd.Codebook.random(range(100_000), rng=0).cleanup_many(noise) == [None] * 50


def test_the_fields_of_a_ten_field_record_are_found():
    rng, missed = np.random.default_rng(0), 0
    for _ in range(200):
        keys, values = hd.random_vectors(10, rng=rng), hd.Codebook.random(range(10), rng=rng)
        found = values.cleanup_many(hd.bind(keys, hd.bundle(hd.bind(keys, values))))
        missed += sum(match is None or match.label != i for i, match in enumerate(found))
    expected = 2000 * (1 - hd.recall_probability(hd.bundle_similarity(10), 1000, 10))
    assert expected < 1 and missed <= expected + 5 * np.sqrt(expected)


@pytest.mark.parametrize("d", [7, 100, 1001])
def test_bits_and_floats_give_the_same_answers(d):
    vectors = hd.random_vectors(40, d, rng=0)
    queries = hd.flip(vectors, 0.35, rng=1)
    bits, reals = hd.Codebook(range(40), vectors), hd.Codebook(range(40), vectors / 4)
    assert bits.bipolar and not reals.bipolar
    for threshold in (None, 0.3):
        expected = bits.cleanup_many(queries, threshold)
        for book, batch in [(bits, queries / 2), (reals, queries), (bits, queries.tolist())]:
            for found in (book.cleanup_many(batch, threshold), [book.cleanup(q, threshold) for q in batch]):
                assert [m and m.label for m in found] == [m and m.label for m in expected]
                assert [m.similarity for m in found if m] == pytest.approx(
                    [m.similarity for m in expected if m]
                )


def test_a_large_codebook_takes_a_real_query_in_blocks():
    book = hd.Codebook.random(range(140_000), rng=0)
    assert book.cleanup(book[139_999] / 2) == hd.Match(139_999, pytest.approx(1))


def test_a_query_with_zeros_is_not_packed():
    book = hd.Codebook("ab", [[1, 1, 1, 1], [1, -1, -1, -1]])
    assert book.similarities(np.array([1, 1, 0, 0], np.int8)) == pytest.approx([0.5**0.5, 0])


def test_zero_vectors_match_nothing():
    book = hd.Codebook("ab", [[0, 0], [1, 1]])
    assert book.cleanup([0, 0], threshold=-1) is None and book.top([0, 0]) == []
    assert [match.label for match in book.top([1, 1])] == ["b"]


@pytest.mark.parametrize("scale", [1, 0.5])
def test_no_caller_can_change_a_codebook(scale):
    labels, vectors = ["a", "b"], hd.random_vectors(2, rng=0) * scale
    book, original = hd.Codebook(labels, vectors), vectors.copy()
    vectors[:] = 0
    labels.reverse()
    book["a"][:] = 0
    np.array(book)[:] = 0
    for copy in (book, pickle.loads(pickle.dumps(book))):
        with pytest.raises(ValueError):
            copy.vectors.flags.writeable = True
        with pytest.raises(AttributeError):
            copy.labels = ("b", "a")
        assert copy == hd.Codebook("ab", original) != hd.Codebook("ba", original)
        assert copy.cleanup(original[0]).label == "a"


def test_it_is_a_mapping_with_any_labels():
    labels = [None, 0, "", (1, "a"), frozenset({1})]
    book = hd.Codebook.random(iter(labels), rng=0)
    assert list(book) == labels and book.get("absent") is None and np.int64(0) in book
    assert np.array_equal(book.vectors, hd.random_vectors(5, rng=0))
    assert [book.cleanup(vector).label for vector in book.values()] == labels


def test_an_empty_codebook_and_an_empty_batch():
    empty, x = hd.Codebook.random([]), hd.random_vectors(2, rng=0)
    assert empty.cleanup(x[0]) is None and empty.cleanup_many(x) == [None, None] and empty.top(x[0]) == []
    assert hd.Codebook("ab", x).cleanup_many(x[:0]) == hd.Codebook("ab", x).cleanup_many([]) == []


def test_the_display_is_short_and_escaped():
    html = hd.Codebook.random([f"<i>{i}" for i in range(10_000)])._repr_html_()
    assert "<i>" not in html and len(html) < 3000


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda book: hd.Codebook.random([1, 2, 1.0]), ValueError, "1 is a duplicate"),
        (lambda book: hd.Codebook.random({"a", "b"}), TypeError, "sorted"),
        (lambda book: hd.Codebook.random([[1]]), TypeError, "hashable"),
        (lambda book: hd.Codebook.random(range(10**12)), ValueError, "at most"),
        (lambda book: hd.Codebook("abc", book.vectors), ValueError, "3 labels for 2 vectors"),
        (lambda book: hd.Codebook("a", [[np.nan]]), ValueError, "nan"),
        (lambda book: book["z"], KeyError, "'z' is not in"),
        (lambda book: book.cleanup(np.ones(999)), ValueError, "999"),
        (lambda book: book.cleanup(np.full(1000, np.nan)), ValueError, "nan"),
        (lambda book: book.cleanup(book.vectors), ValueError, "one vector"),
        (lambda book: book.cleanup(book["a"], threshold=np.nan), ValueError, "threshold"),
        (lambda book: book.cleanup(book["a"], false_match_rate=0), ValueError, "false_match_rate"),
        (lambda book: book.top(book["a"], 0), ValueError, "k must"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(hd.Codebook.random("ab", rng=0))


DATA = {
    "0/1": lambda rng, shape: rng.integers(0, 2, shape),
    "sparse 0/1": lambda rng, shape: (rng.random(shape) < 0.02) * 1,
    "lopsided bipolar": lambda rng, shape: np.where(rng.random(shape) < 0.9, 1, -1),
    "sparse ternary": lambda rng, shape: rng.choice([-1, 0, 1], shape, p=[0.01, 0.98, 0.01]),
    "uniform": lambda rng, shape: rng.random(shape),
    "far offset": lambda rng, shape: rng.normal(-1e4, 1, shape),
    "own offsets": lambda rng, shape: rng.normal(rng.normal(0, 2, (shape[0], 1)), 1, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape).astype(np.float32),
}


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("rate", [1e-4, 1e-2])
def test_the_false_match_rate_holds_for_any_distribution_of_entries(kind, rate):
    rng, n = np.random.default_rng(0), 10_000
    book = hd.Codebook(range(10), DATA[kind](rng, (10, 1000)))
    shuffled = rng.permuted(np.resize(book.vectors, (n // 2, 1000)), axis=1)
    matches = book.cleanup_many(np.vstack([shuffled, DATA[kind](rng, (n // 2, 1000))]), false_match_rate=rate)
    assert sum(map(bool, matches)) <= n * rate + 4 * np.sqrt(n * rate)


@pytest.mark.parametrize("kind", DATA)
def test_a_damaged_copy_is_found_for_any_distribution_of_entries(kind):
    rng = np.random.default_rng(0)
    rows = DATA[kind](rng, (30, 1000))
    damaged = np.where(rng.random(rows.shape) < 0.05, rng.permuted(rows, axis=1), rows)
    assert [m and m.label for m in hd.Codebook(range(30), rows).cleanup_many(damaged)] == list(range(30))


@pytest.mark.parametrize("kind", [*DATA, "bipolar"])
def test_a_query_gets_the_same_answer_alone_and_in_a_batch(kind):
    rng = np.random.default_rng(0)
    rows = hd.random_vectors(20, 3001, rng=rng) if kind == "bipolar" else DATA[kind](rng, (20, 3001))
    book = hd.Codebook(range(20), rows)
    near_ties = hd.normalize(rows[:10]) + hd.normalize(rows[10:])
    queries = np.vstack([rows, near_ties, hd.random_vectors(5, 3001, rng=rng), 0 * rows[:1]])
    exact = hd.similarity(queries.astype(float), rows.astype(float)).max(axis=1)
    assert book.nearest(queries)[1] == pytest.approx(exact, abs=1e-12)
    for threshold in (None, 1.0, *exact[[20, 25, 30]], *(exact[[20, 25, 30]] + 1e-6).clip(max=1)):
        assert book.cleanup_many(queries, threshold) == [book.cleanup(query, threshold) for query in queries]
    assert all(book.cleanup_many(rows, 1.0))


def test_a_constant_vector_matches_only_its_like():
    book = hd.Codebook("ab", [np.ones(1000), np.arange(1000)])
    assert book.cleanup(np.full(1000, 0.3)).label == "a"
    assert book.cleanup(np.random.default_rng(0).random(1000)) is None


def test_real_queries_leave_no_float_copy_of_a_bipolar_codebook():
    book = hd.Codebook.random(range(100_000), rng=0)
    book.cleanup(book[0])
    tracemalloc.start()
    assert book.cleanup(book[5] / 2).label == book.cleanup_many([book[5] / 2] * 20)[0].label == 5
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 2**20 and peak < 80 * 2**20


def test_labels_from_other_libraries_are_the_values_that_they_equal():
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]")
    book = hd.Codebook.random(days, rng=0)
    assert book.labels == tuple(pd.to_datetime(days)) and book.index(days[1]) == 1
    book = hd.Codebook.random([np.array(1), (2, 3)], rng=0)
    assert book.index(1) == 0 and book.index(np.array([2, 3])) == 1 and [2, 3] in book and {} not in book


def test_many_threads_may_read_a_new_codebook():
    book = hd.Codebook.random(range(20_000), rng=0)
    queries = [book[i] * scale for i in range(40) for scale in (1, 0.5)]
    with ThreadPoolExecutor(8) as pool:
        assert [match.label for match in pool.map(book.cleanup, queries)] == np.repeat(range(40), 2).tolist()
