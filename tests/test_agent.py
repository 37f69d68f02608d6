"""The schema agent as its users meet it: a small seeded part of its table, its honesty and its errors."""

import copy
import pickle
import subprocess
import sys
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers
from minigrid.core.world_object import Key

import hdcml as hd
from hdcml.agent.kitchen import Kitchen, perceive_kitchen
from hdcml.agent.levels import TRANSFERS, make_level, success_rate
from hdcml.minigrid import perceive

SHUFFLE = 11


@cache
def trained(source, failures=0.0, steps=2000):
    return hd.SchemaAgent(perceive, rng=11).learn(make_level(source, SHUFFLE, failures), steps)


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


@pytest.mark.parametrize(("source", "target"), [(s, t) for s, targets in TRANSFERS.items() for t in targets])
def test_transfer(source, target):
    assert success_rate(trained(source), make_level(target, SHUFFLE), 10) == 1


@pytest.mark.parametrize("source", ["BlockedUnlockPickup", "WrongKey-6x6"])
def test_transfer_when_actions_fail_during_learning(source):
    agent = trained(source, 0.1, 5000)
    assert success_rate(agent, make_level(TRANSFERS[source][0], SHUFFLE), 10) == 1
    assert all(abs(s.reliability - 0.9) < 4 * (0.9 * 0.1 / s.trials) ** 0.5 for s in agent.memory)


def test_more_learning_adds_no_superstition():
    agent = copy.deepcopy(trained("DoorKey-6x6")).learn(make_level("DoorKey-6x6", SHUFFLE), 18_000)
    assert success_rate(agent, make_level("DoorKey-8x8 recoloured", SHUFFLE), 10) == 1
    assert not any("color" in schema.describe() for schema in agent.memory)


def test_actions_replaced_at_random():
    level = wrappers.StochasticActionWrapper(gym.make("MiniGrid-DoorKey-6x6-v0"), prob=0.9)
    agent = hd.SchemaAgent(perceive, rng=0).learn(level, 3000)
    assert success_rate(agent, level, 10) == 1


@pytest.mark.parametrize(
    "wrap", [wrappers.ImgObsWrapper, wrappers.FullyObsWrapper, gym.wrappers.RecordEpisodeStatistics]
)
def test_ordinary_wrappers(wrap):
    assert trained("DoorKey-6x6").run(wrap(make_level("DoorKey-8x8", SHUFFLE)), seed=np.int64(3)).success


def test_it_replans_when_actions_fail():
    episodes = [trained("DoorKey-6x6").run(make_level("DoorKey-8x8", SHUFFLE, 0.1), s) for s in range(10)]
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
        assert agent.memory.recall(context, step.action).schema == step.schema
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


def test_the_cmls_make_the_choices(monkeypatch):
    """Silence eq. 16, and the agent cannot take a step."""
    agent = trained("DoorKey-6x6")
    monkeypatch.setattr(hd.CML, "__call__", lambda self, target, current: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent.run(make_level("DoorKey-6x6", SHUFFLE), 0)


def test_saved_memory_serves_a_new_agent(tmp_path):
    agent, level = trained("BlockedUnlockPickup"), make_level("BlockedUnlockPickup", SHUFFLE)
    hd.save(agent.memory, tmp_path / "memory")
    given, assigned = hd.SchemaAgent(perceive, hd.load(tmp_path / "memory")), hd.SchemaAgent(perceive)
    assigned.memory = hd.load(tmp_path / "memory")
    assert list(given.memory) == list(agent.memory)
    for heir in (given, assigned, pickle.loads(pickle.dumps(agent))):
        assert actions(heir.run(level, 5)) == actions(agent.run(level, 5)) != []
    assert success_rate(given.learn(level, 100), level, 5) == 1


def test_given_schemas_stay_until_refuted():
    agent = hd.SchemaAgent(perceive_kitchen, rng=0)
    untested = agent.memory.add({"cat.on": "roof"}, 4, {"cat.on": "rug"})
    false = agent.memory.add({"kettle.water": "none"}, 2, {"kettle.water": "hot"})
    agent.memory.add({"kettle.water": "none"}, 0, {"kettle.water": "cold"})
    agent.learn(Kitchen(), 1000)
    assert untested in list(agent.memory) and false not in list(agent.memory)
    (fill,) = [schema for schema in agent.memory if schema.action == 0]
    assert fill.trials > 0


def test_true_is_not_mistaken_for_an_earlier_one():
    def powered(env):
        return hd.Scene({"socket": {"live": env.things["socket"]["power"] == "on"}})

    hd.Scene({"socket": {"live": 1}, "spare": {"live": 0}})
    agent = hd.SchemaAgent(powered, rng=0)
    agent.memory.add({"socket.live": False}, 1, {"socket.live": True})
    agent.memory.add({"socket.live": True}, 0, {"outcome": "success"})
    assert actions(agent.run(Kitchen(), 0, max_steps=2)) == [1, 0]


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
        (ValueError, "no level", lambda agent: make_level("DoorKey-7x7")),
    ],
)
def test_bad_input(error, words, call):
    agent = hd.SchemaAgent(perceive_kitchen, rng=0)
    with pytest.raises(error, match=words):
        call(agent)
    assert len(agent.memory) == 0
