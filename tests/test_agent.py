"""The schema agent as its users meet it: a small seeded part of its table, its honesty and its errors."""

import copy
import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache
from itertools import product
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from minigrid import wrappers
from minigrid.core.world_object import Key

import hdcml as hd
from benchmarks.levels import make_level
from hdcml.agent import planner
from hdcml.agent.attribution import learn_schemas
from hdcml.agent.kitchen import Kitchen, perceive_kitchen
from hdcml.agent.scenes import INCIDENTAL, Fact, result_of
from hdcml.cml.planning import Rule
from hdcml.cml.ridge import Ridge
from hdcml.minigrid import perceive

SHUFFLE = 11


@cache
def trained(source, steps=2000):
    return hd.SchemaAgent(perceive, rng=11).learn(make_level(source, SHUFFLE), steps)


def success_rate(agent, env, layouts):
    return np.mean([agent.run(env, seed).success for seed in range(layouts)])


def actions(episode):
    return [step.action for step in episode.steps]


class Edited(gym.Wrapper):
    """A level that `edit(world)` changes after every reset."""

    def __init__(self, env, edit):
        super().__init__(env)
        self.edit = edit

    def reset(self, **options):
        observation = self.env.reset(**options)
        self.edit(self.unwrapped)
        return observation


def find(world, kind):
    i, obj = next((i, obj) for i, obj in enumerate(world.grid.grid) if obj and obj.type == kind)
    return (i % world.width, i // world.width), obj


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("DoorKey-6x6", "DoorKey-16x16 recoloured"),
        ("BlockedUnlockPickup", "BlockedUnlockPickup"),
        ("LavaGapS5", "LavaCrossingS11N5"),
        ("WrongKey-6x6", "WrongKey-12x12"),
    ],
)
def test_transfer(source, target):
    assert success_rate(trained(source), make_level(target, SHUFFLE), 10) == 1


def test_transfer_when_actions_fail_during_learning():
    agent = trained("WrongKey-6x6 failing", 5000)
    assert success_rate(agent, make_level("WrongKey-12x12", SHUFFLE), 10) == 1
    assert all(abs(s.reliability - 0.9) < 4 * (0.9 * 0.1 / s.trials) ** 0.5 for s in agent.memory)


def test_more_learning_adds_no_superstition():
    agent = copy.deepcopy(trained("DoorKey-6x6")).learn(make_level("DoorKey-6x6", SHUFFLE), 6000)
    assert success_rate(agent, make_level("DoorKey-8x8 recoloured", SHUFFLE), 10) == 1
    assert not any("color" in schema.describe() for schema in agent.memory)


def test_actions_replaced_at_random():
    env = gym.make("MiniGrid-DoorKey-6x6-v0")
    level = gym.wrappers.TransformAction(
        env, lambda a: a if env.np_random.random() < 0.9 else env.np_random.integers(7), env.action_space
    )
    agent = hd.SchemaAgent(perceive, rng=0).learn(level, 3000)
    assert success_rate(agent, level, 10) == 1


@pytest.mark.parametrize(
    "wrap", [wrappers.ImgObsWrapper, wrappers.FullyObsWrapper, gym.wrappers.RecordEpisodeStatistics]
)
def test_ordinary_wrappers(wrap):
    assert trained("DoorKey-6x6").run(wrap(make_level("DoorKey-8x8", SHUFFLE)), seed=np.int64(3)).success


def test_it_replans_when_actions_fail():
    episodes = [trained("DoorKey-6x6").run(make_level("DoorKey-8x8 failing", SHUFFLE), s) for s in range(10)]
    assert all(episode.success for episode in episodes)
    assert any(not step.as_predicted for episode in episodes for step in episode.steps)


def test_it_gives_up_a_wrong_key_that_it_believed_in():
    episodes = [trained("DoorKey-6x6").run(make_level("WrongKey-12x12", SHUFFLE), s) for s in range(6)]
    assert all(episode.success for episode in episodes)
    assert any(not step.as_predicted for episode in episodes for step in episode.steps)


def test_a_corridor_needs_exact_imagining():
    def corridor(world):
        (_, door), (place, key) = find(world, "door"), find(world, "key")
        world.grid.set(*place, None)
        world.grid.set(*find(world, "key")[0], None)
        for x in range(1, 10):
            for y in range(1, 11):
                world.grid.set(x, y, world.grid.get(0, 0) if x == 2 else None)
        key.color = door.color
        for obj, x, y in [(door, 2, 2), (Key("grey"), 1, 9), (key, 1, 10)]:
            world.grid.set(x, y, obj)
        world.agent_pos = (1, 7)

    assert trained("WrongKey-6x6").run(Edited(make_level("WrongKey-12x12", SHUFFLE), corridor), 0).success


@pytest.mark.parametrize("missing", ["key", "goal"])
def test_without_a_plan_it_says_so_and_stops(missing):
    level = Edited(make_level("DoorKey-8x8", SHUFFLE), lambda w: w.grid.set(*find(w, missing)[0], None))
    episode = trained("DoorKey-6x6").run(level, 0)
    assert not episode.success and not episode.steps and episode.reason.startswith("no plan")


def test_every_action_has_a_schema_that_applied():
    agent = trained("BlockedUnlockPickup")
    episode = agent.run(make_level("BlockedUnlockPickup", SHUFFLE), 0)
    for step in episode.steps:
        slots = zip(("front", "hand"), step.scene.view, strict=True)
        context = {f"{slot}.{name}": value for slot, thing in slots for name, value in thing}
        assert step.schema in agent.memory.applicable(context, step.action)
        assert step.as_predicted and step.subgoal in episode.subgoals


def test_only_reset_step_and_perceive_touch_the_world():
    level, calls = make_level("DoorKey-6x6"), []

    class Sealed:
        action_space = level.action_space

        def reset(self, seed):
            level.reset(seed=seed)

        def step(self, action):
            calls.append(action)
            return None, *level.step(action)[1:]

        def __deepcopy__(self, memo):
            raise AssertionError("the agent copied the environment")

    agent = hd.SchemaAgent(lambda env: perceive(level), rng=0).learn(Sealed(), 777)
    assert len(calls) == 777
    episode = agent.run(Sealed(), 0)
    assert episode.success and actions(episode) == calls[777:]


class Contrary(Rule):
    def utilities(self, node, goal):
        return -Ridge(self.map).utilities(node, goal)


def test_a_contrary_cml_finds_no_way(monkeypatch):
    agent, level, honest = trained("DoorKey-6x6"), make_level("DoorKey-8x8", SHUFFLE), planner.map_futures
    monkeypatch.setattr(planner, "map_futures", lambda futures: honest(futures).with_rule(Contrary))
    with pytest.raises(hd.PlanningError):
        agent.run(level, 0)


def test_a_cml_that_shuns_left_turns_takes_fewer(monkeypatch):
    """The search is left as it is, so the difference is the CML's."""
    agent, level, honest = trained("DoorKey-6x6"), make_level("DoorKey-8x8", SHUFFLE), planner.map_futures
    (left,) = [schema.action for schema in agent.memory if schema.result == {"pose": "left"}]

    def shunning(futures):
        steps = [(a, action, b, 4 if action == left else 1) for a, action, b, _ in futures.steps]
        return honest(futures._replace(steps=steps))

    def left_turns():
        episodes = [agent.run(level, seed) for seed in range(5)]
        assert all(episode.success for episode in episodes)
        return sum(actions(episode).count(left) for episode in episodes)

    usual = left_turns()
    monkeypatch.setattr(planner, "map_futures", shunning)
    assert left_turns() < usual / 2


@pytest.mark.parametrize("seed", range(2))
def test_it_learns_every_rule_of_the_kitchen(seed):
    """The oracle is the kitchen itself, in each of its states."""
    memory = hd.SchemaAgent(perceive_kitchen, rng=seed).learn(Kitchen(0.1), 5000).memory
    values = {
        "kettle.water": ("none", "cold", "hot"),
        "socket.power": ("on", "off"),
        "cup.holds": ("nothing", "bag"),
        "cup.color": ("white", "blue", "green"),
        "cat.on": ("table", "rug", "sill", "shelf"),
    }
    kitchen = Kitchen()
    for *state, action in product(*values.values(), range(6)):
        context = dict(zip(values, state, strict=True))
        for key, value in context.items():
            thing, name = key.split(".")
            kitchen.things[thing][name] = value
        before, (_, reward, ended, _, _) = perceive_kitchen(kitchen), kitchen.step(action)
        outcome = ("success" if reward else "failure") if ended else None
        true = dict(result_of(before, perceive_kitchen(kitchen), outcome))
        assert [schema.result for schema in memory.applicable(context, action)] == ([true] if true else [])


def test_saved_memory_serves_a_new_agent(tmp_path):
    agent, level = trained("BlockedUnlockPickup"), make_level("BlockedUnlockPickup", SHUFFLE)
    hd.save(agent.memory, tmp_path / "memory")
    given, assigned = hd.SchemaAgent(perceive, hd.load(tmp_path / "memory")), hd.SchemaAgent(perceive)
    assigned.memory = hd.load(tmp_path / "memory")
    assert list(given.memory) == list(agent.memory)
    for heir in (given, assigned, pickle.loads(pickle.dumps(agent))):
        assert actions(heir.run(level, 5)) == actions(agent.run(level, 5)) != []
    assert success_rate(given.learn(level, 100), level, 5) == 1


def test_it_learns_that_a_key_must_match_and_not_which_colour():
    agent = trained("WrongKey-6x6")
    (unlock,) = [schema for schema in agent.memory if schema.context.get("front.state") == "locked"]
    assert unlock.context["front.color vs hand.color"] == "same" and "front.color" not in unlock.context
    assert success_rate(agent, make_level("WrongKey-6x6", SHUFFLE + 1), 5) == 0  # the shuffle bites


def test_colour_is_a_condition_where_it_matters():
    burnt = (("hand.state", "burnt"),)
    tally = {
        (Fact("thing.type", kind), Fact("thing.color", color, INCIDENTAL)): Counter(
            {burnt * (color == "red"): 5}
        )
        for kind, color in product(("pan", "lid"), ("red", "blue", "green"))
    }
    assert [schema.context for schema in learn_schemas("touch", tally)] == [{"thing.color": "red"}]


def test_an_attribute_that_never_repeats_is_named():
    with pytest.raises(ValueError, match="100 different results, with 101 values of 'time'"):
        learn_schemas(0, {(): Counter((("time", t),) for t in range(101))})
    with pytest.raises(ValueError, match="1,001 values of 'time'"):
        learn_schemas(0, {(Fact("time", t),): Counter({(): 1}) for t in range(1001)})


def test_a_wrong_schema_is_given_up_and_a_missing_one_stops_it():
    rules = list(hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 1000).memory)
    untouched = {"kettle.water": "none", "socket.power": "off", "cup.holds": "nothing"}
    wishful = hd.SchemaMemory(schemas=[*rules, hd.Schema(untouched, 4, {"outcome": "success"})])
    episode = hd.SchemaAgent(perceive_kitchen, wishful).run(Kitchen(), 0)
    assert episode.success and [step.as_predicted for step in episode.steps] == [False] * 5 + [True] * 5
    cold = hd.SchemaMemory(schemas=[schema for schema in rules if schema.action != 2])
    episode = hd.SchemaAgent(perceive_kitchen, cold).run(Kitchen(), 0)
    assert not episode.steps and episode.reason == "no plan: the schemas foresee no way to reach the reward"


class Switches:
    """Three switches, and a fourth action that wins if they stand as `code` and loses if not.

    It reports each flag as a random one of `spellings`, among `extra` attributes that never change.
    """

    action_space = SimpleNamespace(n=np.array(4))

    def __init__(self, code, spellings, extra=None):
        self.code, self.spellings, self.extra = code, spellings, extra or {}

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.on = (self.rng.random(3) < 0.5).tolist()
        self.start = list(self.on)

    def step(self, action):
        if action < 3:
            self.on[action] = not self.on[action]
        return None, action == 3 and self.on == self.code, action == 3, False, {}

    def perceive(self):
        flags = {name: self.rng.choice(self.spellings)(on) for name, on in zip("abc", self.on, strict=True)}
        return hd.Scene({"panel": flags | self.extra})


class Tensor:
    """Like torch's scalars, it can change and is hashed by its identity."""

    ndim = 0

    def __init__(self, value):
        self.value = value

    def tolist(self):
        return self.value

    item = tolist


FLAGS = [bool, int, float, np.bool_, np.int8, np.float32, np.array, Decimal, Tensor]
MISSING = [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, np.ma.masked, Decimal("nan")]


def takes_the_fewest_steps(agent, env):
    """The oracle: one step for each switch that stands wrongly, and one to win."""
    episodes = [(agent.run(env, seed), np.not_equal(env.start, env.code).sum() + 1) for seed in range(8)]
    return all(episode.success and len(episode.steps) == fewest for episode, fewest in episodes)


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_a_flag_means_the_same_in_every_spelling(seed, noise):
    rng = np.random.default_rng(seed)
    env = Switches((rng.random(3) < 0.5).tolist(), FLAGS)

    def flag(on):
        return rng.choice(FLAGS)(on)

    def condition(on):
        return flag(on) if rng.random() < 0.5 else hd.Not(flag(not on))

    written = hd.SchemaAgent(Switches.perceive, noise=noise, rng=seed)
    for (action, name), on in product(enumerate("abc"), (False, True)):
        written.memory.add(
            {f"panel.{name}": condition(on)}, np.array(action), {f"panel.{name}": flag(not on)}
        )
    code = {f"panel.{name}": condition(on) for name, on in zip("abc", env.code, strict=True)}
    written.memory.add(code, np.int64(3), {"outcome": "success"})
    assert takes_the_fewest_steps(written, env)

    mixed, plain = (
        hd.SchemaAgent(Switches.perceive, noise=noise, rng=seed).learn(Switches(env.code, spellings), 400)
        for spellings in (FLAGS, [bool])
    )
    assert takes_the_fewest_steps(mixed, env) and takes_the_fewest_steps(plain, env)
    assert [(s.result, s.successes, s.trials) for s in mixed.memory] == [
        (s.result, s.successes, s.trials) for s in plain.memory
    ]


def test_a_view_may_hold_hundreds_of_facts():
    env = Switches([True, False, True], [bool], {f"dial {i}": i for i in range(200)})
    assert takes_the_fewest_steps(hd.SchemaAgent(Switches.perceive, rng=0).learn(env, 200), env)


@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_a_missing_value_is_absent_and_no_pose(missing):
    assert hd.Scene({"cup": {"tea": missing, "lid": 1}}).view == hd.Scene({"cup": {"lid": 1}}).view
    with pytest.raises(ValueError, match="no pose"):
        hd.Scene({"cup": {}}, missing)
    if missing is not np.ma.masked:  # which cannot be a key
        with pytest.raises(ValueError, match="a pose cannot be"):
            hd.Frame("cup", {missing: ["cup"]})

    def lamp(env):
        return hd.Scene({"lamp": {"dark": missing if env.things["socket"]["power"] == "on" else True}})

    agent = hd.SchemaAgent(lamp)
    agent.memory.add({"lamp.dark": hd.Not(None)}, 1, {"lamp.dark": missing})
    agent.memory.add({"lamp.dark": hd.Not(True)}, 0, {"outcome": "success"})
    episode = agent.run(Kitchen(), 0, max_steps=2)
    assert actions(episode) == [1, 0] and episode.steps[0].as_predicted


def test_other_libraries_values_in_poses_and_things():
    frame = hd.Frame("front", {(0, 0): [np.array([0, 1])], (0, 1): [(0, 1)]}, {(0, 0): {"on": [0, 1]}})
    counter = Tensor(1)
    for counter.value in (1, 2):
        scene = hd.Scene({(0, 1): pd.Series({"n": counter, "at": np.array([2, 3])})}, np.zeros(2, int), frame)
        assert (scene.pose, scene.view) == ((0, 0), ((("at", (2, 3)), ("n", counter.value)),))
    assert frame.moves[0, 0] == {"on": (0, 1)}


@pytest.mark.parametrize("noise", [0, 0.3])
def test_threads_play_the_episodes_that_one_thread_plays(noise):
    agent = hd.SchemaAgent(perceive, copy.deepcopy(trained("DoorKey-6x6").memory), noise=noise)

    def play(seed):
        return actions(agent.run(make_level("DoorKey-8x8 failing", SHUFFLE), seed))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(play, range(16))) == list(map(play, range(16)))


def test_it_can_run_while_another_thread_learns():
    agent = hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 1500)
    with ThreadPoolExecutor(4) as pool:
        learning = pool.submit(lambda: [agent.learn(Kitchen(), 10) for _ in range(30)])
        assert all(pool.map(lambda seed: agent.run(Kitchen(), seed).success, range(60)))
        learning.result()


def test_running_changes_nothing_and_seeds_repeat():
    first, second = (hd.SchemaAgent(perceive_kitchen, rng=3).learn(Kitchen(0.1), 300) for _ in range(2))
    first.run(Kitchen(), 0)
    assert list(first.learn(Kitchen(0.1), 300).memory) == list(second.learn(Kitchen(0.1), 300).memory)


def test_the_process_does_not_matter_and_minigrid_is_optional():
    code = (
        "import sys; sys.modules['minigrid'] = sys.modules['gymnasium'] = None\n"
        "import hdcml as hd; from hdcml.agent.kitchen import *\n"
        "print([s.trials for s in hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 400).memory])\n"
        "import hdcml.minigrid"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    here = hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 400)
    assert run.stdout.strip() == str([schema.trials for schema in here.memory])
    assert "hdcml[minigrid]" in run.stderr


def test_max_steps_and_time_limits():
    agent, level = trained("DoorKey-6x6"), make_level("DoorKey-8x8", SHUFFLE)
    short, late = agent.run(level, 0, max_steps=3), agent.run(gym.wrappers.TimeLimit(level, 4), 0)
    assert (len(short.steps), len(late.steps)) == (3, 4) and not short.success and not late.success
    assert "max_steps" in short.reason and "time ran out" in late.reason


def test_a_world_that_ignores_every_action():
    assert len(hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(failures=1), 200).memory) == 0


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "perceive must be a function", lambda agent: hd.SchemaAgent("grid")),
        (TypeError, "memory must be", lambda agent: hd.SchemaAgent(perceive, 0)),
        (ValueError, "noise", lambda agent: hd.SchemaAgent(perceive, noise=0.5)),
        (ValueError, "steps must be at least", lambda agent: agent.learn(Kitchen(), -1)),
        (ValueError, "steps must be at most", lambda agent: agent.learn(Kitchen(), 10**12)),
        (TypeError, "Discrete", lambda agent: agent.learn("MiniGrid-DoorKey-6x6-v0")),
        (TypeError, "Discrete", lambda agent: agent.run(gym.make("Pendulum-v1"))),
        (TypeError, "seed", lambda agent: agent.run(Kitchen(), "one")),
        (TypeError, "must return a Scene", lambda agent: hd.SchemaAgent(vars).learn(Kitchen())),
        (TypeError, "needs a MiniGrid", lambda agent: hd.SchemaAgent(perceive).learn(Kitchen())),
    ],
)
def test_bad_input(error, words, call):
    agent = hd.SchemaAgent(perceive_kitchen, rng=0)
    with pytest.raises(error, match=words):
        call(agent)
    assert len(agent.memory) == 0


@pytest.mark.parametrize("seed", range(3))
def test_random_failures_are_given_no_cause(seed):
    """Among 300 irrelevant facts, one often passes at one in a thousand. It must not become a schema."""
    rng, lit = np.random.default_rng(seed), (("lamp.lit", True),)
    for _ in range(10):
        tally = {}
        for powered, dials in zip(
            rng.random(200) < 0.7, rng.integers(3, size=(200, 100)).tolist(), strict=True
        ):
            context = (Fact("power", bool(powered)), *(Fact(f"dial {i}", v) for i, v in enumerate(dials)))
            worked = int(rng.binomial(20, 0.9 * powered))
            tally[context] = Counter({lit: worked, (): 20 - worked})
        assert [schema.context for schema in learn_schemas("press", tally)] == [{"power": True}]
