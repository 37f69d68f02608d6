"""Systems of modules: constraints, partial goals, nesting, feedback, files and pictures."""

import contextlib
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import hdcml as hd

from_modules = hd.CompositeHierarchy.from_modules


def cml(graph, seed=0, **options):
    return hd.CML.from_graph(nx.path_graph(graph) if isinstance(graph, int) else graph, rng=seed, **options)


def nodes(trace):
    return [tuple(state.values()) for state in trace.states]


def plane(allowed=None, n=5):
    return from_modules({"x": cml(n, 1), "y": cml(n, 2)}, allowed)


def oracle(graphs, allowed):
    """The graph of all allowed configurations, made without hdcml."""
    whole = nx.DiGraph()
    whole.add_nodes_from(c for c in itertools.product(*graphs) if allowed(dict(enumerate(c))))
    for c, (i, graph) in itertools.product(list(whole), enumerate(graphs)):
        for node, edge in graph[c[i]].items():
            if (after := (*c[:i], node, *c[i + 1 :])) in whole:
                whole.add_edge(c, after, weight=edge.get("weight", 1))
    return whole


class World:
    """Keeps where each CML really is. `physics(where, name, node)` is where a move to `node` ends."""

    def __init__(self, start, physics):
        self.where, self.physics, self.calls = dict(start), physics, 0

    def __call__(self, name, step):
        assert step.action == (self.where[name], step.node), "the move must begin where the module is"
        self.calls += 1
        self.where[name] = self.physics(self.where, name, step.node)
        return self.where[name]


def jam(*moves):
    return lambda where, name, node: where[name] if (name, where[name], node) in moves else node


# Constraints and partial goals


@pytest.mark.parametrize("seed", range(12))
def test_random_systems_reach_the_nearest_match_by_allowed_configurations(seed):
    rng = np.random.default_rng(seed)
    graphs = [nx.gnm_random_graph(4, 7 - 3 * (seed % 2), seed + i, not seed % 2) for i in range(2 + seed % 3)]
    for graph in graphs * (seed % 4 == 3):
        nx.set_edge_attributes(graph, {edge: int(rng.integers(1, 9)) for edge in graph.edges}, "weight")
    banned = {c for c in itertools.product(*graphs) if rng.random() < 0.3}
    whole = oracle(graphs, allowed := lambda c: tuple(c.values()) not in banned)
    build = hd.CML.train if seed % 3 else hd.CML.from_graph
    system = from_modules({i: build(g, weight="weight", rng=rng) for i, g in enumerate(graphs)}, allowed)
    assert set(system.graph.edges()) == set(whole.edges)
    for start in rng.permutation(list(whole))[:15].tolist():
        goal = {i: int(rng.integers(4)) for i in rng.permutation(len(graphs))[: rng.integers(1, 4)].tolist()}
        lengths = nx.single_source_dijkstra_path_length(whole, tuple(start))
        matches = [n for c, n in lengths.items() if all(c[i] == x for i, x in goal.items())]
        if not matches:
            with pytest.raises(hd.PlanningError, match="modules"):
                system.run(dict(enumerate(start)), goal)
            continue
        trace = system.run(dict(enumerate(start)), goal)
        assert nx.path_weight(whole, nodes(trace), "weight") == min(matches)
        assert goal.items() <= trace.states[-1].items()
        assert all(sum(len(path) - 1 for path in step.paths.values()) == 1 for step in trace)


def test_hanoi_is_three_rings_and_a_rule():
    def legal(before, after):
        return hd.is_legal(before, after)

    rings = hd.train_rings(rng=0)
    system, puzzle = from_modules(rings, allowed_move=legal), hd.hanoi_graph()
    by_hand = hd.CompositeHierarchy(puzzle, rings, {s: dict(zip(rings, s, strict=True)) for s in puzzle})
    for pair in itertools.permutations(puzzle, 2):
        found = nodes(system.run(*pair))
        assert found in nx.all_shortest_paths(puzzle, *pair) and found == by_hand.plan(*pair).nodes


def test_a_module_keeps_to_a_dear_move_when_the_cheap_way_is_forbidden():
    graph = nx.Graph([(0, 1, {"weight": 5}), (0, 2, {"weight": 1}), (2, 1, {"weight": 1})])
    system = from_modules({"x": cml(graph, weight="weight")}, lambda c: c["x"] != 2)
    assert [step.paths["x"] for step in system.run({"x": 0}, {"x": 1})] == [(0, 1)]


def test_rules_may_change_what_they_are_given():
    system = from_modules({"x": cml(3)}, lambda c: c.pop("x") < 2, allowed_move=lambda a, b: not a.clear())
    assert nodes(system.run((0,), (1,))) == [(0,), (1,)]


def test_impossible_things_name_their_modules():
    system = plane(lambda c: c["x"] != 2)
    for call, error, message in [
        (lambda: system.steps((0, 0), {"x": 2}), hd.PlanningError, r"no allowed .* \['x'\]"),
        (lambda: system.run((0, 0), {"x": 4}), hd.PlanningError, r"\['x'\] cannot reach.*unreachable"),
        (lambda: system.run((0, 0), (4, 0)), hd.PlanningError, r"\['x'\] cannot reach.*unreachable"),
        (lambda: system.steps({"x": 2, "y": 0}, (0, 0)), ValueError, r"\['x', 'y'\] may not stand"),
        (lambda: system.steps({"x": 0}, (0, 0)), ValueError, r"places \['x'\], but the modules are"),
        (lambda: system.steps((0, 0), {"z": 0}), KeyError, "no module 'z'"),
        (lambda: system.steps((0, 0), {"y": 9}), KeyError, "'y' has no node for 9"),
        (lambda: system.steps((0, 0), (1, 1), world=3), TypeError, "world must be"),
        (lambda: system.steps((0, 0), (1, 1), patience=0), ValueError, "patience"),
        (lambda: plane(lambda c: c["x"] < c["y"] < c["x"]), ValueError, r"contradict.*\['x', 'y'\]"),
        (lambda: from_modules({"x": cml(2)}, allowed_move=dict.__eq__), ValueError, r"'x'. may make no move"),
        (lambda: plane({"x": 1}), TypeError, "allowed must be a function"),
        (lambda: from_modules({}), ValueError, "number of modules"),
        (lambda: from_modules({"a": cml(2), "b": cml(2, d=64)}), ValueError, "'b' has d = 64"),
        (lambda: from_modules({"a": hd.Module(cml(2), {"far": 7})}), KeyError, "'a' has no node for 'far'"),
        (lambda: from_modules({"a": hd.Module(cml(2), stops=[])}), ValueError, "stops of 'a'"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_too_many_configurations_are_refused_before_the_rule_is_asked():
    with pytest.raises(ValueError, match=r"10,000,000,000 configurations.*nest"):
        from_modules(dict.fromkeys(range(10), cml(10)), lambda c: 1 / 0)


def test_every_hierarchy_and_the_stack_take_configurations():
    grid, modules = nx.grid_2d_graph(3, 3), {"x": cml(3, 1, d=3000), "y": cml(3, 2, d=3000)}
    table = {f"{x}{y}": {"x": x, "y": y} for x, y in grid}
    graph = nx.relabel_nodes(grid, dict(zip(grid, table, strict=True)))
    top, start = cml(graph, d=3000), pd.Series({"y": 1, "x": np.int8(0)})
    for system in (hd.CompositeHierarchy(graph, modules, table), hd.MappingHierarchy(top, modules, table)):
        assert [step.command for step in system.run(start, {"x": 2.0})] == ["11", "21"]
        assert system.plan(start, {"x": 2}).nodes == ["01", "11", "21"] and not system.run(start, {})
    stack = hd.Stack(top, modules, [hd.Level(table)])
    assert [step.node for step in stack.steps(start, {"x": 2})] == ["11", "21"]


def test_a_goal_is_a_bundle_and_noise_is_no_goal():
    system = from_modules({name: cml(3, seed) for seed, name in enumerate("abcd")})
    for k in range(1, 5):
        goal = dict.fromkeys("abcd"[:k], 2)
        vector = hd.bundle([system.modules[name].cml.states[2] for name in goal])
        assert np.array_equal(system.target(goal), vector)
        assert nodes(system.run((0,) * 4, hd.flip(vector, 0.1, rng=k)))[-1] == (2,) * k + (0,) * (4 - k)
    for noise in hd.random_vectors(20, rng=9):
        assert not system(noise, system.states[0, 0, 0, 0]).any()
        with pytest.raises(ValueError, match="names nothing"):
            system.run((0,) * 4, noise)


# Nesting


def robot():
    """Three levels: two arms that are one hierarchy, a torso of the two, and a robot on a rail."""
    joints = {"elbow": cml(3, 1), "grip": cml(nx.path_graph(["open", "closed"]), 2)}
    arm = from_modules(joints, lambda c: c != {"elbow": 1, "grip": "closed"})
    torso = from_modules({"left": arm, "right": arm}, lambda c: c["left"][0] + c["right"][0] < 4)
    whole = from_modules({"torso": torso, "base": cml(3, 3)}, lambda c: c["base"] != 1 or c["torso"] == REST)
    return arm, torso, whole


REST = ((0, "open"), (0, "open"))
FAR = {"base": 2, "torso": {"left": {"elbow": 2, "grip": "closed"}}}


def test_a_hierarchy_answers_like_a_cml():
    for system in robot():
        first, *_, last = system.states
        current, route = hd.flip(system.states[first], 0.1, rng=0), [first]
        while route[-1] != last:
            current = system(hd.flip(system.states[last], 0.1, rng=1), current)
            route.append(system.recognize(current).label)
        assert route == nodes(system.run(first, last)) and np.array_equal(system(current, current), current)


def test_three_levels_move_the_cmls_at_the_bottom():
    *_, whole = robot()
    trace = whole.run({"torso": {"left": (0, "closed"), "right": (1, "open")}, "base": 0}, FAR)
    assert len(trace) == 2 + 2 + 3 and nodes(trace)[-1] == (((2, "closed"), (0, "open")), 2)
    assert trace[-1].inner["torso"][0].inner["left"][0].paths["grip"] == ("open", "closed")


def test_nesting_goes_to_any_depth_at_one_d():
    line, system, goal = cml(2), cml(2), 1
    for _ in range(12):
        inner = system if goal == 1 else hd.Module(system, {0: (0, 0, 0), 1: (1, 0, 1)})
        system, goal = from_modules({"inner": inner, "a": line, "b": line}), {"inner": 1}
    step, depth = system.run((0, 0, 0), goal)[0], 1
    while step.inner:
        (step,), depth = [each for each in step.inner["inner"] if "inner" in each.moved], depth + 1
    assert depth == 12 and step.paths["inner"] == (0, 1)


def test_a_hierarchy_is_a_module_of_every_orchestration():
    arm, *_ = robot()
    named = hd.Module(arm, {"rest": (0, "open"), "hold": {"elbow": 2, "grip": "closed"}})
    table, graph = {0: {"arm": "rest"}, 1: {"arm": "hold"}}, nx.path_graph(2)
    mapped = hd.MappingHierarchy(cml(2, 5), {"arm": named}, table)
    steps = [
        kind({"arm": named}, table.values()).run()[0] for kind in (hd.MonolithicPolicy, hd.PartialPolicy)
    ]
    steps += [mapped.run(0, 1)[0], hd.CompositeHierarchy(graph, {"arm": named}, table).run(0, 1)[0]]
    steps += [next(hd.Stack(cml(2, 5), {"arm": named}, [hd.Level(table)]).steps([0], [1]))]
    steps += [from_modules({"mapped": mapped}).run((0,), (1,))[0].inner["mapped"][0]]
    assert {step.paths["arm"] for step in steps} == {((0, "open"), (1, "open"), (2, "open"), (2, "closed"))}


def test_a_cycle_of_modules_is_refused_and_changes_nothing():
    arm, _, whole = robot()
    first, second, *_ = whole.states
    with pytest.raises(ValueError, match="'grip' -> 'torso' -> 'left' -> 'grip'"):
        arm.swap("grip", hd.Module(whole, {"open": first, "closed": second}))
    assert len(whole.run((REST, 0), FAR)) == 5


@pytest.mark.parametrize("level", range(3))
@pytest.mark.parametrize("part", ["broadcasts", "symbols"])
def test_spoiling_the_vectors_of_any_level_spoils_the_run(level, part):
    systems = robot()
    spoiled = systems[level]
    if part == "broadcasts":
        spoiled.broadcasts = hd.Codebook.random(spoiled.states, rng=7)
    else:
        spoiled.symbols = {k: hd.Codebook(book.labels, -book.vectors) for k, book in spoiled.symbols.items()}
    with pytest.raises(hd.OrchestrationError):
        systems[-1].run((REST, 0), (((2, "closed"), (0, "open")), 2))


# Stops


def floor(side=5, rooms=3):
    """Rooms that mirror their neighbours, the same building as one graph, and the map between them."""

    def place(x, y):
        cell = (v % side if v // side % 2 == 0 else side - 1 - v % side for v in (x, y))
        return {"room": (x // side, y // side), "cell": tuple(cell)}

    flat = nx.grid_2d_graph(side * rooms, side * rooms)
    doors = {}
    for u, v in list(flat.edges):
        a, b = place(*u), place(*v)
        if a["room"] != b["room"]:
            if side // 2 in a["cell"]:
                doors[a["room"], b["room"]] = doors[b["room"], a["room"]] = a["cell"]
            else:
                flat.remove_edge(u, v)
    grid = hd.Module(cml(nx.grid_2d_graph(side, side)), stops=sorted(set(doors.values())))
    system = from_modules(
        {"room": cml(nx.grid_2d_graph(rooms, rooms), 1), "cell": grid},
        allowed_move=lambda a, b: doors.get((a["room"], b["room"]), a["cell"]) == a["cell"],
        travel_costs=True,
    )
    return system, flat, place


def walked(trace):
    return sum(len(path) - 1 for step in trace for path in step.paths.values())


def test_a_journey_may_begin_and_end_in_mid_room():
    system, flat, place = floor()
    cells = {tuple(place(*node).values()): node for node in flat}
    for start, goal in np.random.default_rng(0).choice(list(flat), (80, 2)).tolist():
        trace, route = system.run(place(*start), place(*goal)), [tuple(start)]
        for step in trace:
            route += [cells[c] for c in itertools.product(*step.paths.values())][1:]
        assert route[-1] == tuple(goal) and nx.is_path(flat, route)
        assert walked(trace) == nx.shortest_path_length(flat, tuple(start), tuple(goal))
    assert walked(system.run(place(1, 1), {"room": (1, 0)})) == 5 and not system.run(place(1, 1), place(1, 1))


def test_a_blocked_door_is_left_for_another():
    system, _, place = floor()
    blocked = {"room": (0, 0), "cell": (4, 2)}
    world = World(place(1, 1), lambda at, name, node: at[name] if at | {name: node} == blocked else node)
    trace = system.run(place(1, 1), place(8, 1), world=world)
    assert world.where == place(8, 1) == trace.states[-1] and (0, 1) in [s["room"] for s in trace.states]


# Feedback


def test_an_obedient_world_changes_nothing():
    *_, whole = robot()
    seen = []
    trace = whole.run((REST, 0), FAR, world=lambda name, step: seen.append((name, step.node)) or step.node)
    assert trace.states == whole.run((REST, 0), FAR).states
    assert seen[1:3] == [("base", 2), (("torso", "left", "elbow"), 1)] and len(seen) == len(trace)


def test_a_jam_is_passed_by_a_detour_that_keeps_the_rules():
    system = from_modules({"x": cml(nx.cycle_graph(6), 1), "y": cml(2, 2)}, lambda c: c != {"x": 4, "y": 0})
    world = World({"x": 0, "y": 0}, jam(("x", 0, 1)))
    trace = system.run((0, 0), (1, 0), world=world)
    assert world.where == {"x": 1, "y": 0} and (4, 0) not in nodes(trace) and len(trace) == 3 + 7
    assert len(system.run((0, 0), (1, 0))) == 1  # the system itself is as it was


@pytest.mark.parametrize("kind", ["from_modules", "composite", "mapping"])
@pytest.mark.parametrize("seed", range(6))
def test_unknown_obstacles_are_passed_whenever_a_way_exists(kind, seed):
    grid, rng = nx.grid_2d_graph(5, 5), np.random.default_rng(seed)
    walls = {cell for cell in list(grid)[1:-1] if rng.random() < 0.3}
    modules, table = {"x": cml(5, 1, d=3000), "y": cml(5, 2, d=3000)}, {c: dict(zip("xy", c)) for c in grid}  # noqa: B905
    system = {
        "from_modules": lambda: from_modules(modules),
        "composite": lambda: hd.CompositeHierarchy(grid, modules, table),
        "mapping": lambda: hd.MappingHierarchy(cml(grid, d=3000), modules, table),
    }[kind]()
    world = World(table[0, 0], lambda at, k, x: at[k] if tuple((at | {k: x}).values()) in walls else x)
    if nx.has_path(grid.subgraph(set(grid) - walls), (0, 0), (4, 4)):
        assert system.run((0, 0), (4, 4), world=world).states[-1] == world.where == table[4, 4]
    else:
        with pytest.raises(hd.PlanningError, match="did not get to"):
            system.run((0, 0), (4, 4), world=world, patience=10)


@pytest.mark.parametrize("seed", range(40))
def test_only_allowed_moves_are_ordered_and_a_detour_is_found_if_there_is_one(seed):
    """The world blocks single moves in single configurations, and may slip besides."""
    rng = np.random.default_rng(seed)
    graphs = [nx.gnm_random_graph(4, 5, seed + i) for i in range(2 + seed % 2)]
    banned = {c for c in itertools.product(*graphs) if rng.random() < 0.2}
    whole = oracle(graphs, allowed := lambda c: tuple(c.values()) not in banned)
    real = nx.Graph(edge for edge in whole.to_undirected().edges if rng.random() < 0.6)
    real.add_nodes_from(whole)
    start, goal = map(tuple, rng.permutation(list(whole))[:2].tolist())

    def physics(where, name, node):
        move = tuple(where.values()), tuple((where | {name: node}).values())
        assert whole.has_edge(*move)
        return node if real.has_edge(*move) and rng.random() > seed % 3 / 10 else where[name]

    world = World(enumerate(start), physics)
    with contextlib.suppress(hd.PlanningError):
        from_modules({i: cml(g, i) for i, g in enumerate(graphs)}, allowed).run(start, goal, world=world)
    assert (tuple(world.where.values()) == goal) == nx.has_path(real, start, goal)


@pytest.mark.parametrize("seed", range(6))
def test_slips_on_every_level_are_made_good(seed):
    (arm, _, whole), rng = robot(), np.random.default_rng(seed)
    joints = {
        ("torso", side, joint): at for side in ("left", "right") for joint, at in arm.table[REST[0]].items()
    }

    def slip(where, name, node):
        return node if rng.random() < 0.6 or isinstance(node, str) else int(rng.integers(3))

    world = World(joints | {"base": 0}, slip)
    trace = whole.run((REST, 0), FAR, world=world)
    (left, right), base = nodes(trace)[-1]
    assert (*left, *right, base) == tuple(world.where.values()) and (left, base) == ((2, "closed"), 2)
    assert all(step.command in whole.table for step in trace)


@pytest.mark.parametrize("seed", range(4))
def test_rings_that_slip_between_their_pegs_still_solve_the_puzzle(seed):
    wiring, rng = hd.wire_hanoi("111", "222", rng=seed), np.random.default_rng(seed)
    start = {name: ring.node(1) for name, ring in wiring.rings.items()}
    world = World(start, lambda where, name, node: node if rng.random() < 0.7 else int(rng.integers(7)))
    wiring.orchestration.run(*wiring.task, world=world)
    assert world.where == {name: ring.node(2) for name, ring in wiring.rings.items()}


def test_the_world_may_report_on_another_module():
    pushes = [{"y": 3}]
    trace = plane().run((0, 0), (2, 0), world=lambda name, step: pushes.pop() if pushes else step.node)
    assert nodes(trace)[1] == (1, 3) and nodes(trace)[-1] == (2, 0) and len(trace) == 1 + 4


def test_a_push_stops_a_journey_that_would_end_in_a_forbidden_configuration():
    inner = from_modules({"x": hd.Module(cml(5), stops=[0, 4])})
    system = from_modules({"inner": inner, "y": cml(2, 1)}, lambda c: c != {"inner": (4,), "y": 1})
    where, pushes, seen = {("inner", "x"): 0, "y": 0}, [{"y": 1}], []

    def world(name, step):
        where.update({name: step.node} | (pushes.pop() if pushes else {}))
        seen.append(tuple(where.values()))
        return where

    system.run(((0,), 0), ((4,), 0), world=world)
    assert seen[0] == (1, 1) and seen[-1] == (4, 0) and (4, 1) not in seen


def test_a_world_that_always_sets_back_cannot_make_a_run_endless():
    world = World({"x": 0}, lambda where, name, node: 0 if node == 3 else node)
    with pytest.raises(hd.PlanningError, match="'x' did not get to 3"):
        from_modules({"x": cml(4)}).run((0,), (3,), world=world, patience=5)
    assert world.calls == 3 * 5


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [(None, ValueError, "gave None"), (9, KeyError, "'x' has no node for 9"), ({"z": 0}, KeyError, "'z'")],
)
def test_a_bad_report_is_refused(answer, error, message):
    with pytest.raises(error, match=message):
        plane().run((0, 0), (1, 0), world=lambda name, step: answer)


def test_a_module_that_knows_of_its_damage_is_planned_round():
    wiring = hd.wire_hanoi("11", "21", pegs=4, rng=0)
    ring, taken = wiring.rings["ring 1"], wiring.run().states[1]["ring 1"]
    whole = cml(nx.complete_graph([1, 2, 3, 4]), d=ring.cml.d)
    wiring.orchestration.swap("ring 1", whole.without_edges((taken, peg) for peg in {1, 2, 3, 4} - {taken}))
    states = nodes(wiring.run())
    assert states == [(1, 1), (1, 7 - taken), (2, 7 - taken), (2, 1)]


def test_threads_share_a_nested_system():
    *_, whole = robot()
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda _: whole.run((REST, 0), FAR, world=lambda k, s: s.node).states, range(16))
        )
    assert found == [whole.run((REST, 0), FAR).states] * 16


# Files and pictures


def reloaded(thing, tmp_path):
    hd.save(thing, tmp_path / "saved")
    return hd.load(tmp_path / "saved")


def same_trace(a, b):
    pairs = list(zip(a, b, strict=True))
    assert (a.states, a.thresholds) == (b.states, b.thresholds) and a.to_frame().equals(b.to_frame())
    assert all(
        np.array_equal(x.broadcast, y.broadcast) and x.inner.keys() == y.inner.keys() for x, y in pairs
    )
    return all(same_trace(x.inner[name], y.inner[name]) for x, y in pairs for name in x.inner)


@pytest.mark.parametrize("method", ["monolithic", "partial", "mapping", "composite"])
def test_an_orchestration_and_its_trace_come_back_from_a_file(method, tmp_path):
    wiring = hd.wire_hanoi("111", "222", method, rng=0)
    system = wiring.orchestration
    system.swap("small", hd.train_ring(system.d, rng=1))
    trace, again = system.run(*wiring.task), reloaded(system, tmp_path)
    assert type(again) is type(system) and same_trace(again.run(*wiring.task), trace)
    assert same_trace(reloaded(trace, tmp_path), trace)


def test_shared_modules_are_saved_once_and_come_back_shared(tmp_path):
    *_, whole = robot()
    trace = whole.run((REST, 0), FAR)
    for again in (reloaded(whole, tmp_path), pickle.loads(pickle.dumps(whole))):
        left, right = again.modules["torso"].cml.modules.values()
        assert left.cml is right.cml and again.stepwise == {"torso", "base"}
        assert same_trace(again.run((REST, 0), FAR), reloaded(trace, tmp_path))
    assert not reloaded(whole.run((REST, 0), {}), tmp_path)
    system, _, place = floor()
    assert same_trace(*(each.run(place(1, 1), place(8, 8)) for each in (system, reloaded(system, tmp_path))))


def test_a_stack_comes_back_from_a_file(tmp_path):
    stack, task = hd.hanoi_stack(7, rng=0), ([(1, 1, 1)] * 3, {"ring 0": 2})
    again = reloaded(stack, tmp_path)
    assert list(again.steps(*task)) == list(stack.steps(*task)) and again.hierarchies[2].top is again.planner


@pytest.mark.parametrize("method", ["monolithic", "partial", "mapping", "composite"])
def test_fields_that_are_missing_or_wrong_are_refused(method):
    wiring = hd.wire_hanoi("11", "22", method, rng=0)
    for thing in (wiring.orchestration, wiring.run()):
        data = thing.to_data()
        for key in data:
            for damaged in ({k: x for k, x in data.items() if k != key}, data | {key: 7}):
                with pytest.raises(ValueError):
                    type(thing).from_data(**damaged)


def test_the_picture_shows_who_tasks_whom():
    texts = [text.get_text() for text in hd.plot_wiring(robot()[-1]).texts if text.get_text()]
    assert texts[2::2] == ["torso", "left", "elbow", "grip", "right", "base"] and "same as left" in texts
    many = hd.MonolithicPolicy(
        dict.fromkeys(map("${}$".format, range(40)), cml(2)), [{f"${i}$": 0 for i in range(40)}]
    )
    ax = hd.plot_wiring(many)
    assert len(ax.patches) == 1 + 13 and r"\$0\$" in [text.get_text() for text in ax.texts]
    plt.close("all")


def test_a_table_of_a_trace_prints_on_any_console():
    system = from_modules({"x": hd.Module(cml(30), stops=[0, 29])})
    assert system.run((0,), (29,)).to_frame().to_string().isascii()


# Every kind of CML is a module


def walk(graph, steps, rng, slip=0.0):
    """Steps on a grid by compass actions. A step slips, and goes nowhere, with the chance `slip`."""
    here, found = next(iter(graph)), []
    for _ in range(steps):
        there = list(graph[here])[rng.integers(len(graph[here]))]
        action = (there[0] - here[0], there[1] - here[1])
        found.append((here, action, here := here if rng.random() < slip else there))
    return found


GRID = nx.grid_2d_graph(3, 3)
KINDS = {
    "walks": lambda rng: hd.CML.from_walks([walk(GRID, 300, rng)], rng=rng),
    "learned on": lambda rng: hd.CML.from_walks([walk(GRID, 2, rng)], rng=rng).learn(walk(GRID, 300, rng)),
    "chance": lambda rng: hd.CML.from_walks([walk(GRID, 3000, rng, slip=0.6)], rng=rng),
    "shared": lambda rng: hd.CML.from_walks([walk(GRID, 300, rng)], shared_actions=True, rng=rng),
    "hebbian": lambda rng: hd.CML.train(GRID, rule="hebbian", rng=rng),
    "pinv-sign": lambda rng: hd.CML.train(GRID, rule="pinv-sign", rng=rng),
    "readout": lambda rng: hd.CML.train(GRID, rule="readout", rng=rng),
}


@pytest.mark.parametrize("stops", [None, [(0, 0), (2, 2)]])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_cml_is_a_module(kind, stops, tmp_path):
    rng = np.random.default_rng(0)
    body = KINDS[kind](rng)
    modules = {"body": hd.Module(body, stops=stops), "lamp": cml(2)}
    system = reloaded(from_modules(modules, lambda c: c["lamp"] or c["body"] != (2, 2)), tmp_path)
    assert nodes(system.run(((0, 0), 0), {"body": (2, 2)}))[-1] == ((2, 2), 1)
    where = {"body": (0, 0), "lamp": 0}

    def world(name, step):
        outcomes = modules["lamp"] if name == "lamp" else body
        chances = outcomes.outcomes(where[name], step.action)
        where[name] = list(chances)[rng.choice(len(chances), p=list(chances.values()))]
        return where[name]

    assert system.run(((0, 0), 0), {"body": (2, 2)}, world=world).states[-1] == where
    assert where == {"body": (2, 2), "lamp": 1}


def test_a_module_may_go_on_learning_while_it_is_wired():
    body = hd.CML.from_walks([[(i, "on", i + 1) for i in range(4)]], rng=0)
    system = from_modules({"body": hd.Module(body, stops=[0, 4])})
    assert system.run((0,), (4,))[0].paths["body"] == (0, 1, 2, 3, 4)
    body.learn([(0, "jump", "new"), ("new", "on", 4)])
    assert system.run((0,), (4,))[0].paths["body"] == (0, "new", 4)


def test_a_module_with_spoiled_actions_cannot_serve():
    body = hd.CML.train(GRID, rng=0)
    system = from_modules({"body": body})
    system.swap("body", body.with_matrices(A=0 * body.A))
    with pytest.raises(hd.PlanningError, match="'body' did not get to"):
        system.run(((0, 0),), ((2, 2),))


def test_a_system_stays_whole_when_its_planner_goes_on_learning(tmp_path):
    top, table = cml(4), {node: {"arm": node} for node in range(4)}
    systems = (
        hd.MappingHierarchy(top, {"arm": cml(4, 1)}, table),
        hd.Stack(top, {"arm": cml(4, 1)}, [hd.Level(table)]),
    )
    top.learn([(0, "jump", "new"), ("new", "jump", 3)])
    assert len(top.plan(0, 3)) == 2
    for system in systems:
        hd.save(system, tmp_path / "system")
        for each in (system, hd.load(tmp_path / "system")):
            assert [step.paths["arm"][-1] for step in each.steps({"arm": 0}, {"arm": 3})] == [1, 2, 3]
    systems[0].top.learn((0, "jump", "new"))
    with pytest.raises(ValueError, match="no row"):
        hd.save(systems[0], tmp_path / "system")


def test_a_failure_names_the_fault_of_the_module_that_the_goal_concerns():
    system, at = from_modules({"arm": cml(2), "base": cml(nx.star_graph(4), 1)}), {"arm": 0, "base": 0}
    with pytest.raises(hd.PlanningError, match="'arm' did not get to 1"):
        system.run(at, {"arm": 1}, world=lambda name, step: at[name])
