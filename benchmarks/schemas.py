"""The schema experiment and the schema memory beside the same written in torchhd."""

from functools import partial

import numpy as np

import hdcml as hd
from benchmarks.harness import growth, race, table
from hdcml.checks import require

torchhd = require("torchhd", "bench")
torch = require("torch", "bench")
datasets = require("sklearn.datasets", "bench")

NOISE = (0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 5)


def record(roles, fillers):
    return torchhd.hash_table(roles, fillers).clamp(-1, 1)


def torchhd_experiment(d, objects, schemas, queries, shortcut):
    """Section 6 as the paper words it or, with `shortcut`, with hdcml's one noise vector for each object."""
    torch.manual_seed(0)

    def points(n):
        return torchhd.MAPTensor(torch.empty(n, d).uniform_(-1, 1))

    types, actions, poses, parts = points(100), points(50), points(20), points(3)
    names = [torch.randperm(100)[:k] for k in torch.randint(1, 31, (objects,)).tolist()]
    values = [points(len(own)) for own in names]
    sums = torch.stack(
        [torchhd.hash_table(types[own], each) for own, each in zip(names, values, strict=True)]
    )
    spreads = torch.stack([types[own].square().sum(0).sqrt() for own in names]) if shortcut else None
    members = [torch.randperm(objects)[: 1 + k] for k in torch.randint(1, 21, (schemas,)).tolist()]
    acts = actions[torch.randint(50, (schemas,))]

    def observe(schema, sigma):
        own = members[schema]
        if not sigma:
            return sums[own].clamp(-1, 1)
        if shortcut:
            return (sums[own] + sigma * spreads[own] * torch.randn(len(own), d)).clamp(-1, 1)
        return torch.stack([record(types[names[i]], torch.normal(values[i], sigma)) for i in own.tolist()])

    def pairs(centres, chosen, neighborhoods):
        return record(parts, torch.stack([centres, acts[chosen], neighborhoods], dim=1))

    def scenes(chosen, sigma):
        seen = (observe(schema, sigma) for schema in chosen.tolist())
        halves = [(each[0], record(poses[: len(each) - 1], each[1:])) for each in seen]
        return [torch.stack(half) for half in zip(*halves, strict=True)]

    centres, clean = scenes(torch.arange(schemas), 0)
    stored, means = pairs(centres, torch.arange(schemas), clean), {}
    for sigma in NOISE:
        chosen = torch.randint(schemas, (queries,))
        centres, noisy = scenes(chosen, sigma)
        for reading, around in (("central", clean[chosen]), ("all", noisy)):
            distances = 1 - torchhd.cosine_similarity(pairs(centres, chosen, around), stored)
            true = distances.gather(1, chosen[:, None])
            wrong = distances.scatter(1, chosen[:, None], torch.inf).amin(1)
            means[reading, sigma] = float(true.mean()), float(wrong.mean())
    return means


def same_curves(d, schemas, queries, ours, theirs):
    """Mean distances agree to four standard errors, from drawing queries, pairs of schemas and vectors."""
    summary = hd.summarize_schemas(ours).loc[list(theirs)]
    variance = summary[["true_sd", "wrong_sd"]].to_numpy() ** 2 * (1 / queries + 2 / schemas)
    apart = np.abs(summary[["true", "wrong"]].to_numpy() - list(theirs.values()))
    return bool((apart < 4 * np.sqrt(2 * variance + 0.25 / d)).all())


@table("peers")
def experiment():
    for d, objects, schemas, queries in [
        (1000, 500, 100, 100),
        (10_000, 500, 100, 100),
        (2048, 5000, 1000, 1000),
    ]:
        sizes = {"d": d, "objects": objects, "schemas": schemas, "queries": queries}
        yield from race(
            "The schema experiment",
            f"{schemas:,} schemas, d = {d:,}",
            partial(hd.schema_experiment, NOISE, **sizes, rng=0, progress=False),
            {
                "torchhd": partial(torchhd_experiment, **sizes, shortcut=False),
                "torchhd, given our noise shortcut": partial(torchhd_experiment, **sizes, shortcut=True),
            },
            partial(same_curves, d, schemas, queries),
            {"torchhd": 3},
        )


def scenes(n, attributes, neighbors, actions=50):
    """Distinct (context, action, neighbours) with up to so many of 100 attributes, each with 20 values."""
    rng = np.random.default_rng(0)

    def thing():
        names = rng.permutation(100)[: rng.integers(1, attributes + 1)].tolist()
        values = rng.integers(20, size=len(names)).tolist()
        return {f"attribute {name}": f"value {value}" for name, value in zip(names, values, strict=True)}

    things = [thing() for _ in range(5000)]
    sizes = rng.integers(1, neighbors + 1, n)
    picks = ([things[i] for i in rng.integers(5000, size=1 + size)] for size in sizes)
    return [(own, int(rng.integers(actions)), dict(enumerate(around))) for own, *around in picks]


def columns(queries):
    return map(list, zip(*queries, strict=True))


def fill(world, d=2048):
    memory = hd.SchemaMemory(hd.SchemaEncoder(d, rng=0))
    for row, (context, action, neighbors) in enumerate(world):
        memory.add(context, action, row, neighbors)
    return memory


def add_and_recall(world, queries, d):
    return [match.result for match in fill(world, d).recall_many(*columns(queries))]


def torchhd_add_and_recall(world, queries, d, dtype):
    """The paper's recall, the nearest vector, which verifies nothing."""
    torch.manual_seed(0)
    types, values, actions, poses, parts = (torchhd.random(n, d, dtype=dtype) for n in (100, 20, 50, 20, 3))
    rows = {f"attribute {i}": i for i in range(100)} | {f"value {i}": i for i in range(20)}

    def encode(obj):
        return record(types[[rows[name] for name in obj]], values[[rows[value] for value in obj.values()]])

    def pair(context, action, neighbors):
        around = record(poses[list(neighbors)], torch.stack([encode(obj) for obj in neighbors.values()]))
        return record(parts, torch.stack([encode(context), actions[action], around]))

    stored, seen = (torch.stack([pair(*scene) for scene in each]).float() for each in (world, queries))
    return torchhd.cosine_similarity(seen, stored).argmax(1).tolist()


@table("peers")
def memory():
    for n, attributes, neighbors, d in [
        (100, 5, 2, 1000),
        (10_000, 5, 2, 2048),
        (1000, 30, 20, 2048),
        (1000, 30, 20, 10_000),
    ]:
        world = scenes(n, attributes, neighbors)
        queries = world[:1000]
        peers = {
            f"torchhd, {name}": partial(torchhd_add_and_recall, world, queries, d, getattr(torch, name))
            for name in ("int8", "float32")
        }
        rows = race(
            "Add schemas and recall them",
            f"{n:,} schemas of up to {attributes} attributes and {neighbors} neighbours, d = {d:,}",
            partial(add_and_recall, world, queries, d),
            peers,
            lambda ours, theirs: ours == theirs,
            3,
        )
        yield min(rows, key=lambda row: row["peer_s"])


def pictures(n):
    """The hypervectors of `n` smudged digits, and of 100 of them smudged again."""
    rng, digits = np.random.default_rng(0), datasets.load_digits().data
    sense = hd.FeatureEncoder(scale=False, rng=0).fit(digits)
    stored = digits[rng.integers(len(digits), size=n)] + rng.normal(size=(n, 64))
    return sense.transform(stored), sense.transform(stored[:100] + rng.normal(size=(100, 64)))


def ask_pictures(n, method):
    stored, seen = pictures(n)
    memory = hd.SchemaMemory(
        schemas=[hd.Schema({"look": look}, "read", row) for row, look in enumerate(stored)]
    )
    method(memory, {"look": seen[0]}, "read")  # the first call makes the tables
    return lambda: [method(memory, {"look": look}, "read").result for look in seen]


def torchhd_ask_pictures(n):
    """The most similar picture alone, one query at a time, which verifies nothing."""
    stored, seen = (torchhd.MAPTensor(torch.from_numpy(each).float()) for each in pictures(n))
    return lambda: [int(torchhd.dot_similarity(look, stored).argmax()) for look in seen]


@table("peers")
def picture_conditions():
    for n in (1000, 10_000):
        yield from race(
            "100 single recalls by a feature vector",
            f"{n:,} schemas of one action, d = 2,048",
            ask_pictures(n, hd.SchemaMemory.recall),
            {"torchhd": torchhd_ask_pictures(n)},
            lambda ours, theirs: ours == theirs,
        )


def recall_at_poses(n):
    """Schemas with one or two neighbours within 20 tolerances each way, and scenes with eight."""
    rng = np.random.default_rng(0)

    def around(count):
        return {tuple(rng.uniform(-5, 5, 2)): {"type": rng.integers(5)} for _ in range(count)}

    schemas = [hd.Schema({}, "push", row, around(1 + row % 2)) for row in range(n)]
    memory = hd.SchemaMemory(hd.SchemaEncoder(pose_tolerance=0.25, rng=0), schemas)
    return partial(memory.recall_many, [{}] * 100, "push", [around(8) for _ in range(100)])


@table("growth")
def growing_on_real_data():
    for name, method in [("recalls", hd.SchemaMemory.recall), ("guesses", hd.SchemaMemory.guess)]:
        yield growth(
            f"100 {name} by a feature vector, by schemas held", partial(ask_pictures, method=method), 10_000
        )
    yield growth("100 recalls at continuous poses, by schemas held", recall_at_poses, 10_000)


@table("growth")
def growing():
    def recalls(n, actions):
        world = scenes(n, 5, 2, actions)
        return partial(fill(world).recall_many, *columns(world[:100]))

    yield growth("Add schemas", lambda n: partial(fill, scenes(n, 5, 2)), 10_000)
    yield growth("100 recalls, by schemas held (50 actions)", partial(recalls, actions=50), 10_000)
    yield growth("100 recalls, by schemas held (one action)", partial(recalls, actions=1), 10_000)
