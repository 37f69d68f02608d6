"""With one vector for each action, a CML plans through moves that it never made."""

import itertools
import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd

SQUARE = {"east": (1, 0), "west": (-1, 0), "north": (0, 1), "south": (0, -1)}
HEXAGONAL = SQUARE | {"northwest": (-1, 1), "southeast": (1, -1)}
KING = HEXAGONAL | {"northeast": (1, 1), "southwest": (-1, -1)}
CUBIC = {(axis, sign): tuple(sign * np.eye(3, dtype=int)[axis]) for axis in range(3) for sign in (1, -1)}


def lattice(cells, ways=SQUARE):
    world = nx.empty_graph(cells, nx.DiGraph)
    for cell, (way, move) in itertools.product(list(world), ways.items()):
        if (there := tuple(np.add(cell, move).tolist())) in world:
            world.add_edge(cell, there, way=way)
    return world


def maze(side, seed):
    rooms = nx.grid_2d_graph(side, side)
    weights = np.random.default_rng(seed).random(rooms.size())
    nx.set_edge_attributes(rooms, dict(zip(rooms.edges, weights, strict=True)), "weight")
    doors = [(a + c, b + d) for (a, b), (c, d) in nx.minimum_spanning_tree(rooms).edges]
    return lattice([(2 * x, 2 * y) for x, y in rooms] + doors)


def all_steps(world):
    return [(u, way, v) for u, v, way in world.edges(data="way")]


def half_of(world, seed):
    rng, here, walk, seen = np.random.default_rng(seed), next(iter(world)), [], set()
    while len(seen) < world.size() / 2:
        there = list(world[here])[rng.integers(world.out_degree(here))]
        walk.append((here, world[here][there]["way"], there))
        seen.add(walk[-1])
        here = there
    return walk


def shared(steps, **options):
    return hd.CML.from_walks(steps, shared_actions=True, **{"rng": 0} | options)


def moves_of(cml):
    return {(u, name, v) for (u, v), name in zip(cml.graph.edges(), cml.graph.names, strict=True)}


def comb(side=5):
    "The bottom row and every column, both ways: no way east or west was seen above the bottom row."
    return [
        (u, way, v) for u, way, v in all_steps(lattice(np.ndindex(side, side))) if u[0] == v[0] or not u[1]
    ]


WORLDS = {
    "square": lattice(np.ndindex(9, 9)),
    "hexagonal": lattice(np.ndindex(8, 8), HEXAGONAL),
    "king": lattice(np.ndindex(7, 7), KING),
    "cubic": lattice(np.ndindex(4, 4, 4), CUBIC),
    "honeycomb": lattice([(x, y) for x, y in np.ndindex(10, 10) if (x - y) % 3], HEXAGONAL),
    "maze": maze(6, 0),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", WORLDS)
def test_half_of_the_moves_give_all_of_them_and_shortest_routes(name, seed):
    cml = shared(half_of(WORLDS[name], seed), rng=seed)
    visited = WORLDS[name].subgraph(cml.states)
    assert moves_of(cml) == set(all_steps(visited))
    for start, lengths in nx.all_pairs_shortest_path_length(visited):
        assert {goal: len(cml.plan(start, goal)) for goal in lengths} == lengths


def test_an_action_has_one_vector_and_the_states_are_a_map():
    cml = shared(half_of(WORLDS["hexagonal"], 0))
    graph, S, A = cml.graph, cml.S, cml.A
    assert len(np.unique(A, axis=1).T) == len(HEXAGONAL)
    np.testing.assert_allclose(S[:, graph.tails] + A, S[:, graph.heads], atol=1e-12)
    plane = np.column_stack([graph.nodes, np.ones(graph.n)])
    np.testing.assert_allclose(plane @ np.linalg.lstsq(plane, S.T)[0], S.T, atol=1e-12)


def test_the_names_of_the_states_tell_it_nothing():
    steps, names = comb(), dict(zip(np.ndindex(5, 5), np.random.default_rng(0).permutation(25), strict=True))
    table = pd.DataFrame([(names[u], way, names[v]) for u, way, v in steps], columns=["s", "a", "next"])
    assert moves_of(shared(table)) == {(names[u], way, names[v]) for u, way, v in moves_of(shared(steps))}


@pytest.mark.parametrize("d", [1, 2, 10_000])
def test_the_dimension_does_not_limit_the_map(d):
    assert moves_of(shared(comb(), d=d)) == set(all_steps(lattice(np.ndindex(5, 5))))


def test_walks_that_share_no_state_are_not_joined():
    cml = shared(comb(3) + [(("far", u), way, ("far", v)) for u, way, v in comb(3)])
    assert len(cml.plan(("far", (0, 2)), ("far", (2, 2)))) == 2
    with pytest.raises(hd.PlanningError, match="unreachable"):
        cml.plan((0, 0), ("far", (0, 0)))


def test_a_guess_costs_what_its_action_does():
    cml = shared([(*step, 3.0 if step[1] == "east" else 0.1) for step in comb()])
    assert cml.plan((0, 4), (2, 4)).cost == 6 and cml.plan((2, 4), (0, 4)).cost == pytest.approx(0.2)


def test_the_hebbian_rule_crosses_an_open_floor_by_direction_alone():
    cml = shared(comb(), rule="hebbian")
    for start, goal in itertools.permutations(cml.states, 2):
        assert len(cml.plan(start, goal)) == np.abs(np.subtract(start, goal)).sum()


@pytest.mark.parametrize("rule", ["pinv", "readout", "geodesic", "expected"])
def test_other_rules_take_the_short_cut(rule):
    assert len(shared(comb(), rule=rule).plan((0, 4), (4, 4))) == 4


# Walls, and learning on


def test_a_wall_is_unlearned_and_taken_up_again_once_it_opens():
    cml, wall = shared(comb()), ((0, 4), "east", (1, 4))
    assert wall in moves_of(cml)
    assert moves_of(cml.learn(((0, 4), "east", (0, 4)))) == moves_of(shared(comb())) - {wall}
    assert wall not in moves_of(cml.learn(((4, 4), "east", (5, 4))))
    assert len(cml.plan((0, 4), (1, 4))) == 3
    assert len(cml.learn([wall] * 5).plan((0, 4), (1, 4))) == 1


def test_bumps_in_the_walks_are_walls_and_do_not_bend_the_map():
    bumps = [((0, 4), "east", (0, 4)), ((0, 0), "west", (0, 0)), ((1, 1), "wait", (1, 1))]
    assert moves_of(shared(comb() + bumps)) == moves_of(shared(comb())) - {((0, 4), "east", (1, 4))}


def test_a_walker_finds_its_way_through_thin_walls():
    cml, here, bumps = shared(comb()), (0, 4), 0
    while step := cml.step(here, (4, 4)):
        there = step.node if (here, step.action, step.node) in comb() else here
        cml.learn((here, step.action, there))
        here, bumps = there, bumps + (there == here)
        assert bumps <= 32
    assert bumps and here == (4, 4)


def test_a_closed_edge_is_not_guessed_again():
    cml = shared(comb()).without_edges([((0, 4), (1, 4)), ((0, 0), (1, 0))]).learn(((4, 4), "east", (5, 4)))
    assert {((0, 4), (1, 4)), ((0, 0), (1, 0))}.isdisjoint(cml.graph.edges())
    assert len(cml.plan((5, 4), (0, 4))) == 5


def test_learning_a_step_at_a_time_ends_at_the_same_map():
    walk = half_of(WORLDS["hexagonal"], 1)
    cml = shared(walk[:1])
    for step in walk[1:]:
        assert step in moves_of(cml.learn(step))
    assert moves_of(cml) == moves_of(shared(walk))


def test_new_cells_move_no_known_vector():
    cml = shared(comb())
    states, S = cml.states.vectors, cml.S
    cml.learn([((4, 4), "east", (5, 4)), ((5, 4), "south", (5, 3))])
    assert len(cml.plan((4, 3), (5, 3))) == 1 and np.array_equal(cml.states.vectors[:25], states)
    np.testing.assert_allclose(cml.S[:, :25], S, atol=1e-12)


# Where there is no map


def wrapped(width, height):
    ways = SQUARE.items()
    return [
        ((x, y), w, ((x + dx) % width, (y + dy) % height))
        for x, y in np.ndindex(5, 5)
        for w, (dx, dy) in ways
    ]


def hanoi_by_pegs():
    edges = hd.hanoi_graph(3).to_directed().edges
    return [(u, next((a, b) for a, b in zip(u, v, strict=True) if a != b), v) for u, v in edges]


@pytest.mark.parametrize(
    "steps", [wrapped(5, 5), wrapped(5, 99), hanoi_by_pegs()], ids=["torus", "tube", "hanoi"]
)
def test_labels_that_admit_no_map_are_refused(steps):
    with pytest.raises(ValueError, match=r"admit no map.*same place.*leave shared_actions out"):
        shared(steps)


def test_a_later_contradiction_is_one_warning_and_an_exception():
    cml = shared(comb())
    with pytest.warns(UserWarning, match="admit no map"):
        assert len(cml.learn(((4, 0), "east", (0, 0))).plan((4, 0), (0, 0))) == 1
    with warnings.catch_warnings(action="error"):
        cml.learn([((4, 4), "east", (5, 4)), ((5, 4), "south", (5, 3))])
        assert len(cml.plan((4, 3), (5, 3))) == 1


def test_a_new_state_in_a_known_place_is_an_exception_too():
    cml = shared(comb())
    with pytest.warns(UserWarning, match="admit no map"):
        assert cml.learn(((0, 4), "east", "cellar")).plan((0, 3), "cellar").actions == ["north", "east"]
    assert len(cml.plan((1, 4), (4, 4))) == 3


def test_too_many_labels_are_refused_and_change_nothing():
    steps, cml = [(i, f"to {i + 1}", i + 1) for i in range(257)], shared(comb())
    for call in (shared, cml.learn):
        with pytest.raises(ValueError, match="at most 256"):
            call(steps)
    assert len(cml.states) == 25


def test_a_world_with_no_moves_has_a_map_too():
    assert shared([("a", "wait", "a")]).learn(("a", "go", "b")).plan("a", "b").actions == ["go"]


# Other matrices, orchestrations and files


def test_plans_come_from_the_matrices():
    cml = shared(comb())
    noise = np.random.default_rng(0).normal(0, cml.A.std(), cml.A.shape)
    for mild in (
        cml.with_matrices(A=cml.A + noise),
        cml.with_matrices(*(hd.quantize(x, 4) for x in (cml.S, cml.A))),
    ):
        assert mild.states == cml.states and len(mild.plan((0, 4), (4, 4))) == 4
    for spoiled in (
        cml.with_matrices(A=-cml.A),
        cml.with_matrices(A=0 * cml.A),
        cml.with_matrices(S=0 * cml.S),
    ):
        assert np.mean([spoiled.chance((2, 2), goal) for goal in cml.states]) < 0.5


TOUR = [{"a": (0, 4), "b": (0, 0)}, {"a": (4, 4), "b": (0, 0)}, {"a": (4, 4), "b": (3, 3)}]
TABLE, LINE = dict(enumerate(TOUR)), nx.path_graph(3)


@pytest.mark.parametrize("rule", [None, "hebbian"])
@pytest.mark.parametrize(
    "run",
    [
        lambda modules: hd.MonolithicPolicy(modules, TOUR).run(),
        lambda modules: hd.PartialPolicy(modules, TOUR).run(),
        lambda modules: hd.MappingHierarchy(hd.CML.from_graph(LINE, rng=2), modules, TABLE).run(0, 2),
        lambda modules: hd.CompositeHierarchy(LINE, modules, TABLE).run(0, 2),
    ],
    ids=["monolithic", "partial", "mapping", "composite"],
)
def test_it_is_a_module_in_every_orchestration(run, rule):
    trace = run({name: shared(comb(), rule=rule, rng=i) for i, name in enumerate("ab")})
    assert trace.states[-1] == TOUR[-1]
    assert [step.paths["a"] for step in trace if len(step.paths["a"]) > 1] == [
        tuple((x, 4) for x in range(5))
    ]


def test_it_is_the_planner_and_a_module_of_a_stack():
    planner = shared([(0, "on", 1), (1, "on", 2), (2, "back", 1)], rng=2)
    stack = hd.Stack(planner, {"a": shared(comb()), "b": shared(comb(), rng=1)}, [hd.Level(TABLE)])
    assert [step.reached for step in stack.steps([2], [0])] == [{"b": (0, 0)}, {"a": (0, 4)}]


def saved(cml, path):
    hd.save(cml, path / "map.hdcml")
    return hd.load(path / "map.hdcml")


@pytest.mark.parametrize("copied", [saved, lambda cml, _: pickle.loads(pickle.dumps(cml))])
@pytest.mark.parametrize("rule", [None, "hebbian", "readout"])
def test_it_saves_loads_and_learns_on(copied, rule, tmp_path):
    cml = shared(comb(), rule=rule).learn(((0, 4), "east", (0, 4)))
    again, news = copied(cml, tmp_path), [((4, 4), "east", (5, 4)), ((5, 4), "south", (5, 3))]
    for _ in range(2):
        assert moves_of(again) == moves_of(cml) and again.states == cml.states and again.rule == cml.rule
        assert np.array_equal(again.S, cml.S) and np.array_equal(again.A, cml.A)
        assert again.plan((1, 1), (4, 3)) == cml.plan((1, 1), (4, 3))
        again.learn(news), cml.learn(news)
    assert len(again.plan((4, 3), (5, 3))) == 1 and ((0, 4), (1, 4)) not in again.graph.edges()


def test_other_matrices_are_saved(tmp_path):
    cml = shared(comb())
    cml = cml.with_matrices(S=2 * cml.S, A=-cml.A)
    again = saved(cml, tmp_path)
    assert np.array_equal(again.S, cml.S) and np.array_equal(again.A, cml.A)
    assert np.array_equal(again.map.predicted.heads, cml.map.predicted.heads)


@pytest.mark.parametrize(
    "damage",
    [
        {"counts": None},
        {"roots": np.full(25, 25)},
        {"shared_actions": list("abcd")},
        {"shared_vectors": np.ones(3)},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_damaged_data_is_refused(damage):
    cml = shared(comb())
    with pytest.raises(ValueError, match=next(iter(damage))):
        hd.CML.from_data(cml.states, **cml.to_data() | damage)


@pytest.mark.parametrize("at_once", [True, False])
def test_no_route_leads_on_from_a_cell_where_episodes_end(at_once):
    world, holes = lattice(itertools.product(range(4), repeat=2)), [(1, 1), (1, 2), (3, 2)]
    world.remove_edges_from(list(world.out_edges(holes)))
    steps = all_steps(world) * 3
    cml = shared(steps if at_once else steps[:1])
    for step in [] if at_once else steps[1:]:
        cml.learn(step).step(*step[::2])
    lengths = dict(nx.shortest_path_length(world))
    for start, goal in itertools.product(world, repeat=2):
        assert cml.chance(start, goal) == (goal in lengths[start])
        assert goal not in lengths[start] or len(cml.plan(start, goal)) == lengths[start][goal]
    assert len(cml.learn(((1, 1), "east", (2, 1))).plan((1, 1), (0, 1))) == 1  # no end after all
