"""The algebra at the edges where hyperdimensional libraries tend to go wrong."""

import array
import io
import itertools
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io

import hdcml as hd

D = 10_000
SIGMA = 1 / np.sqrt(D)
DIMENSIONS = [1, 2, 7, 63, 65, 999, 1000, 1001, 2048]


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return np.inner(a / np.linalg.norm(a, axis=-1)[..., None], b / np.linalg.norm(b, axis=-1)[..., None])


@pytest.mark.parametrize("k", [2, 4])
def test_even_bundles_are_unbiased(k):
    groups = hd.random_vectors(20 * k, D, rng=0).reshape(20, k, D)
    bundles = np.array([hd.bundle(group) for group in groups])
    assert np.all(np.abs(bundles) == 1)
    assert np.abs(bundles.mean(axis=1)).max() < 5 * SIGMA
    assert np.abs(cosine(bundles, bundles) - np.eye(20)).max() < 5 * SIGMA
    for vector, group in zip(bundles, groups, strict=True):
        assert np.abs(cosine(vector, group) - hd.bundle_similarity(k)).max() < 5 * SIGMA
    assert np.array_equal(hd.bundle(groups), bundles)
    assert np.array_equal(hd.bundle(np.asfortranarray(groups)), bundles)


@pytest.mark.parametrize("scale", [np.int8(1), 1.0, np.float32(0.1), 0.1])
def test_a_bundle_depends_on_content_alone(scale):
    x = hd.random_vectors(6, 501, rng=0)
    expected = hd.bundle(x)
    for order in itertools.islice(itertools.permutations(range(6)), 0, None, 7):
        assert np.array_equal(hd.bundle(x[list(order)] * scale), expected)


def test_a_bundle_is_the_same_in_another_process():
    code = "import hdcml as hd; print(hd.bundle(hd.random_vectors(2, 200, rng=0)).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(hd.bundle(hd.random_vectors(2, 200, rng=0)).tolist())


def test_a_seed_changes_only_the_ties():
    x = hd.random_vectors(2, rng=0)
    changed = hd.bundle(x, rng=1) != hd.bundle(x, rng=2)
    assert changed.any() and not changed[x[0] == x[1]].any()


@pytest.mark.parametrize("copies", [127, 128, 200, 256, 40_000])
def test_sums_do_not_overflow(copies):
    x = hd.random_vectors(1, 100, rng=0)
    assert np.array_equal(hd.bundle(np.repeat(x, copies, axis=0)), x[0])
    assert np.array_equal(hd.superpose(np.repeat(x, copies, axis=0)), copies * x[0].astype(int))


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64])
@pytest.mark.parametrize("d", [3, 100_000])
def test_the_extremes_of_every_integer_type(kind, d):
    x = np.resize(np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind), d)
    np.testing.assert_allclose(hd.bind(x, x), x.astype(float) ** 2)
    np.testing.assert_allclose(hd.superpose([x, x, x]), 3 * x.astype(float))
    np.testing.assert_allclose(hd.flip(x, 1), -x.astype(float))


@pytest.mark.parametrize("d", [*DIMENSIONS, 2**17 - 1, 2**17, 1_000_003])
def test_self_similarity_of_an_int8_sum(d):
    assert hd.similarity(*np.full((2, d), -128, np.int8)) == pytest.approx(1)
    x = hd.random_vectors(3, d, rng=0).sum(axis=0, dtype=np.int8)
    assert hd.similarity(x, x) == pytest.approx(1)


@pytest.mark.parametrize("d", DIMENSIONS)
def test_operations_agree_with_numpy_at_any_dimension(d):
    x = hd.random_vectors(9, d, rng=d)
    assert x.shape == (9, d) and x.dtype == np.int8 and np.all(np.abs(x) == 1)
    for a, b in itertools.product(
        [x, x[0], x[:1], x[::-2], x[:, ::-1], x.reshape(3, 3, d), x * 0.3], repeat=2
    ):
        assert np.shape(hd.similarity(a, b)) == cosine(a, b).shape
        np.testing.assert_allclose(hd.similarity(a, b), cosine(a, b), atol=1e-12)
    assert np.array_equal(hd.bundle(x), np.sign(x.sum(axis=0)))
    assert np.array_equal(hd.bind(x, x[0], x[1]), x * x[0] * x[1])
    for shift in (0, 1, -1, d, np.int8(-128), 10**9 + 7):
        assert np.array_equal(hd.permute(x, shift), np.roll(x, int(shift), axis=-1))


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
def test_similarity_ignores_scale(scale):
    x = np.random.default_rng(0).normal(size=(3, 100))
    np.testing.assert_allclose(hd.similarity(x * scale, x * scale), cosine(x, x))
    np.testing.assert_allclose(hd.Codebook("abc", x * scale).similarities(x * scale), cosine(x, x), atol=1e-6)


def test_zero_and_empty_input():
    x = hd.random_vectors(3, rng=0)
    assert hd.similarity(0 * x[0], 0 * x[0]) == hd.similarity(0.0 * x[0], x[0]) == 0
    assert not hd.normalize(0 * x).any()
    assert hd.similarity(x[:0], x).shape == (0, 3)
    assert hd.bind(x[:0], x[0]).shape == hd.random_vectors(0).shape == (0, 1000)


def test_no_argument_is_changed_or_returned():
    x = hd.random_vectors(2, rng=0)
    x.flags.writeable = False
    for result in (
        hd.bundle(x),
        hd.bundle(x[0]),
        hd.sign(x),
        hd.permute(x, 0),
        hd.flip(x, 0),
        hd.normalize(x),
    ):
        assert not np.shares_memory(result, x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hd.bind([1, 1], [1]), "dimension 1, but 2"),
        (lambda: hd.bind(np.ones((2, 5)), np.ones((3, 5))), r"\(2, 5\).*\(3, 5\)"),
        (lambda: hd.bind([1e200], [1e200]), "too large"),
        (lambda: hd.bind(np.ones((10**5, 1, 10)), np.ones((10**5, 10))), "GiB"),
        (lambda: hd.similarity([1, 1], [1, 1, 1]), "dimension 3, but 2"),
        (lambda: hd.similarity([1, np.nan], [1, 1]), "nan"),
        (lambda: hd.similarity(np.ones((10**5, 2)), np.ones((10**5, 2))), "GiB"),
        (lambda: hd.bundle([[1, 1], [1]]), "one dimension"),
        (lambda: hd.bundle(np.ones((0, 5))), "at least one vector"),
        (lambda: hd.bundle([[1, np.inf]]), "inf"),
        (lambda: hd.sign([np.nan]), "nan"),
        (lambda: hd.permute([1, 2], 0.5), "0.5"),
        (lambda: hd.flip([1, 2], 30), "30"),
        (lambda: hd.random_vectors(-1), "-1"),
        (lambda: hd.random_vectors(1, 0), "d must be at least 1"),
        (lambda: hd.random_vectors(10**9), "GiB"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_first_bind_loads_nothing_heavy():
    code = "import sys, hdcml as hd; hd.bind([1], [1]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hdcml.algebra" in loaded
    assert not loaded & {"scipy", "networkx", "pandas", "matplotlib", "ipywidgets"}


def test_torchhd_tensors_are_inputs():
    torchhd = pytest.importorskip("torchhd", reason="comes with the extra `bench`")
    tensors = torchhd.random(3, 1000)
    x = tensors.numpy().astype(np.int8)
    assert np.array_equal(hd.bind(tensors[0], tensors), hd.bind(x[0], x))
    assert np.array_equal(hd.bundle(list(tensors[:2])), hd.bundle(x[:2]))
    assert hd.Codebook("abc", tensors) == hd.Codebook("abc", x)
    assert hd.Codebook("abc", tensors).cleanup(tensors[1]) == hd.Match("b", 1)
    cml = hd.CML.from_graph(nx.path_graph(3), states=tensors)
    assert np.array_equal(cml(tensors[2], tensors[0]), x[1])
    with pytest.raises(ValueError, match="detach"):
        hd.permute(tensors.requires_grad_())


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def through_matlab(x):
    scipy.io.savemat(file := io.BytesIO(), {"x": x})
    return scipy.io.loadmat(file)["x"]


@pytest.mark.parametrize("kind", "bhilqfd")
@pytest.mark.parametrize(
    "disguise",
    [
        unaligned,
        through_matlab,
        np.asfortranarray,
        np.ma.masked_array,
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: [array.array(x.dtype.char, row) for row in x],
        lambda x: pd.DataFrame(x).convert_dtypes(),
    ],
)
def test_arrays_from_other_libraries_give_the_same_results(kind, disguise):
    x = hd.random_vectors(4, 200, rng=0)
    given = disguise(x.astype(kind))
    assert np.array_equal(hd.bind(given, given), x * x)
    assert np.array_equal(hd.superpose(given), x.sum(axis=0))
    assert np.array_equal(hd.bundle(given), hd.bundle(x))
    assert np.array_equal(hd.flip(given, 1), -x)
    np.testing.assert_allclose(hd.similarity(given, given), cosine(x, x), atol=1e-6)
    assert [match.label for match in hd.Codebook("abcd", given).cleanup_many(given)] == list("abcd")


@pytest.mark.parametrize("kind", [bool, np.uint8, int, float])
def test_binary_vectors_are_refused_with_the_remedy(kind):
    x = hd.random_vectors(3, rng=0)
    binary = (x > 0).astype(kind)
    for call in (
        lambda: hd.bind(binary[0], x[1]),
        lambda: hd.bind(x, x, binary),
        lambda: hd.bundle(binary),
        lambda: hd.flip(binary, 0.1),
    ):
        with pytest.raises(TypeError, match=r"np.where\(x, 1, -1\)"):
            call()
    with pytest.raises(TypeError, match="0s and 1s"):
        hd.bundle([x[0], x[1], binary[2]])
    assert np.array_equal(hd.bind(np.where(binary, 1, -1), np.ones(1000)), x)
    assert not hd.bind(np.zeros(1000), x).any()
