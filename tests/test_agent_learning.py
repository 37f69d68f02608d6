"""What the agent makes of rewards, how it explores, and how it lives in a researcher's own loop."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from minigrid.wrappers import ActionBonus, NoDeath, PositionBonus

import hdcml as hd
from benchmarks.levels import make_level
from hdcml.agent.kitchen import Kitchen, perceive_kitchen
from hdcml.minigrid import FirstPerson, perceive, tile_encoder


def solved(agent, env, layouts=5):
    return sum(agent.run(env, seed, max_steps=100).success for seed in range(layouts))


def shifted(constant):
    return lambda env: gym.wrappers.TransformReward(env, lambda reward: reward + constant)


@cache
def cook():
    return hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 1000)


@pytest.mark.parametrize("wrap", [PositionBonus, ActionBonus])
def test_dying_is_no_success(wrap):
    env = wrap(gym.make("MiniGrid-LavaGapS7-v0"))
    agent, world = hd.SchemaAgent(perceive, rng=0).learn(env, 1000), env.unwrapped
    for seed in range(10):
        assert agent.run(env, seed).success and world.grid.get(*world.agent_pos).type == "goal"
    attempt = agent.start(env, env.reset(seed=0)[0], learn=False)
    while dict(attempt.scene.view[0])["type"] != "lava":  # the top row may hold the gap
        action = 2 if dict(attempt.scene.view[0])["type"] == "empty" else 1
        attempt.observe(action, *env.step(action))
    attempt.observe(2, *env.step(2))
    assert attempt.episode.reward > 0 and not attempt.episode.success


@pytest.mark.parametrize("constant", [-1, 0.5])
def test_a_constant_changes_nothing(constant):
    plain, other = make_level("LavaGapS6"), shifted(constant)(make_level("LavaGapS6"))
    agents = [hd.SchemaAgent(perceive, rng=0).learn(env, 500) for env in (plain, other)]
    assert len({frozenset((s.describe(), s.action, str(s.result)) for s in a.memory) for a in agents}) == 1
    assert [solved(agent, env) for agent in agents for env in (plain, other)] == [5] * 4


def test_the_cliff_is_left_by_its_goal():
    def position(env):
        return hd.Scene({"me": dict(zip(("row", "column"), divmod(env.unwrapped.s, 12), strict=True))})

    env = gym.make("CliffWalking-v1")
    episode = hd.SchemaAgent(position, rng=0).learn(env, 3000).run(env, 0)
    assert episode.success and episode.reward == -13


def test_it_goes_round_lava_that_costs():
    env = NoDeath(gym.make("MiniGrid-LavaCrossingS9N1-v0"), ("lava",), -10)
    agent = hd.SchemaAgent(perceive, rng=0).learn(env, 600)
    assert all(agent.run(env, seed).reward > 0.9 for seed in range(10))


def test_a_reward_for_arriving():
    env = make_level("BabyAI-GoToRedBallNoDists")
    assert solved(hd.SchemaAgent(perceive, rng=0).learn(env, 500), env, 10) == 10


class Mirage:
    """A dial that action 0 turns on by a notch. The other actions do nothing. Time runs out after six."""

    action_space = SimpleNamespace(n=5)

    def __init__(self):
        self.tried = Counter()

    def reset(self, seed):
        self.notch = self.time = 0

    def step(self, action):
        self.tried[self.notch, action] += 1
        self.notch, self.time = self.notch + (action == 0), self.time + 1
        return None, 0, False, self.time == 6, {}

    def perceive(self):
        return hd.Scene({"dial": {"notch": self.notch}})


def test_an_experiment_that_cannot_be_made_starves_no_other():
    """The schemas are true, but the last notches lie beyond the time limit."""
    agent, env = hd.SchemaAgent(Mirage.perceive, rng=0), Mirage()
    for notch in range(8):
        agent.memory.add({"dial.notch": notch}, 0, {"dial.notch": notch + 1})
    agent.learn(env, 1000)
    assert min(env.tried[notch, action] for notch in range(3) for action in range(5)) >= 10


def test_it_tries_other_colours():
    agent = hd.SchemaAgent(perceive, rng=0).learn(make_level("DoorKey-6x6"), 1000)
    agent.learn(make_level("UnlockPickup"), 1000)
    taking = [schema for schema in agent.memory if schema.result.get("hand") == "from front"]
    assert taking and not any("color" in schema.describe() for schema in taking)
    assert solved(agent, make_level("UnlockPickup"), 10) == 10


@pytest.mark.parametrize("seed", range(2))
def test_it_recovers_from_new_rules_like_a_new_agent(seed):
    agent = hd.SchemaAgent(perceive, rng=seed).learn(make_level("DoorKey-6x6", seed), 2000)
    changed = make_level("DoorKey-6x6", seed + 100)
    assert solved(agent, changed, 1) == 0
    assert solved(agent.learn(changed, 500), changed) == 5


@pytest.mark.parametrize("action", ["fill", 6, -1, (0, 1)])
def test_a_schema_for_no_action_is_refused(action):
    agent = hd.SchemaAgent(perceive_kitchen)
    agent.memory.add({}, action, {"outcome": "success"})
    for call in (agent.run, agent.learn):
        with pytest.raises(ValueError, match="which this environment lacks; use a number from 0 to 5"):
            call(Kitchen())


def test_goals():
    env = Kitchen()
    episode = cook().run(env, 0, goal={"kettle.water": "hot", "socket.power": hd.Not("on")})
    assert episode.success and len(episode.steps) == 4
    assert (env.things["kettle"]["water"], env.things["socket"]["power"]) == ("hot", "off")
    assert not cook().run(env, 0, goal={"kettle.water": "none"}).steps
    assert cook().run(env, 0, goal={"kettle.water": "ice"}).reason.startswith("no plan")
    for error, goal in [
        (ValueError, {"stove.on": True}),
        (ValueError, {}),
        (ValueError, "tea"),
        (TypeError, 3),
    ]:
        with pytest.raises(error, match="goal"):
            cook().run(env, 0, goal=goal)


def random_log(env, steps, look):
    rng, log = np.random.default_rng(0), []
    state = look(env.reset(seed=0)[0])
    for action in rng.integers(env.action_space.n, size=steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        log.append((state, action, reward, state := look(observation), terminated, truncated))
        state = look(env.reset()[0]) if terminated or truncated else state
    return log


def test_learning_from_a_log_of_scenes():
    env = Kitchen()
    log = random_log(env, 2000, lambda _: perceive_kitchen(env))
    listed, framed = (hd.SchemaAgent(perceive_kitchen, rng=0).learn_from(x) for x in (log, pd.DataFrame(log)))
    assert solved(listed, env) == 5 and list(listed.memory) == list(framed.memory)
    assert listed.history["reward"].sum() == sum(row[2] for row in log)
    assert listed.history["success"].sum() == sum(row[2] for row in log)


def test_learning_from_a_log_of_observations():
    log = random_log(make_level("LavaGapS5"), 6000, dict)
    assert solved(hd.SchemaAgent(FirstPerson()).learn_from(log), make_level("LavaCrossingS9N2")) == 5


def test_a_bad_log_changes_nothing():
    env = Kitchen()
    agent, log = hd.SchemaAgent(perceive_kitchen), random_log(env, 100, lambda _: perceive_kitchen(env))
    state = log[0][0]
    for bad in [
        (state, 0, state),
        (3, 0, 0, 4, False),
        (state, 0, np.nan, state, False),
        (state, 0.5, 0, state, 0),
    ]:
        with pytest.raises((TypeError, ValueError)):
            agent.learn_from([*log, bad])
    assert agent.history.empty and not len(agent.memory)


def test_ones_own_loop():
    agent, env, rewards = hd.SchemaAgent(FirstPerson(), rng=0), make_level("DoorKey-5x5"), []
    for seed in range(25):
        attempt = agent.start(env, env.reset(seed=seed)[0])
        while (action := attempt.choose()) is not None:
            assert attempt.choose() == action
            attempt.observe(action, *env.step(action))
        rewards.append(attempt.episode.reward)
    assert solved(agent, make_level("DoorKey-8x8")) == 5 and list(agent.history["reward"]) == rewards


def test_an_attempt_refuses_what_cannot_be():
    env = Kitchen()
    attempt = cook().start(env, learn=False)
    for error, arguments in [
        (ValueError, (6, None, 0)),
        (TypeError, (0, None, "much")),
        (TypeError, (0, None, 0, {})),
    ]:
        with pytest.raises(error):
            attempt.observe(*arguments)
    assert not attempt.episode.steps
    attempt.observe(0, None, 0, truncated=True)
    with pytest.raises(ValueError, match="the episode is over"):
        attempt.observe(0, None, 0)


def test_the_record_and_the_progress_bar(capsys):
    agent = hd.SchemaAgent(perceive_kitchen, rng=0).learn(Kitchen(), 300, progress=True)
    assert "300/300" in capsys.readouterr().err
    assert agent.history["steps"].is_monotonic_increasing and agent.history["steps"].iloc[-1] == 300
    assert list(agent.history) == ["steps", "reward", "success", "schemas"]


@pytest.mark.parametrize("level", ["BabyAI-GoToLocalS5N2", "DoorKey-5x5 pixels"])
def test_a_saved_agent_carries_on_as_it_would_have(level, tmp_path):
    agent = hd.SchemaAgent(FirstPerson(), rng=0).learn(make_level(level), 200)
    hd.save(agent, tmp_path / "agent")
    loaded = hd.load(tmp_path / "agent", perceive=FirstPerson())
    for each in (agent, loaded):
        each.learn(make_level(level), 200)
    assert list(loaded.memory) == list(agent.memory) and loaded.history.equals(agent.history)
    assert len(loaded.prototypes) == len(agent.prototypes)


def test_a_seed_decides_the_noise_in_every_process():
    program = """
import gymnasium as gym, hdcml as hd
from hdcml.minigrid import perceive
level, memory = gym.make("MiniGrid-DoorKey-6x6-v0"), hd.SchemaMemory(hd.SchemaEncoder(512, rng=0))
agent = hd.SchemaAgent(perceive, memory, noise=0.3, rng=0).learn(level, 400)
print(list(memory), [step.action for seed in range(10) for step in agent.run(level, seed, 30).steps])
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_a_saved_agent_sees_though_numpy_draws_otherwise(tmp_path, monkeypatch):
    level = make_level("DoorKey-5x5 pixels")
    agent = hd.SchemaAgent(FirstPerson(), rng=0).learn(level, 800)
    agent.prototypes = hd.Prototypes(agent.prototypes.threshold).merge(agent.prototypes)
    hd.save(agent, tmp_path / "whole")
    agent.prototypes.encoders.clear()
    hd.save(agent, tmp_path / "bare")
    whole, bare = (hd.load(tmp_path / name, perceive=FirstPerson()) for name in ("whole", "bare"))
    assert solved(bare, level) == 5  # a file without its encoder draws it again

    monkeypatch.setattr("hdcml.senses.features.as_rng", lambda s: np.random.Generator(np.random.MT19937(s)))
    monkeypatch.setattr("hdcml.minigrid.tile_encoder", cache(tile_encoder.__wrapped__))
    assert solved(whole, level) == 5 and solved(bare, level) == 0


@pytest.mark.parametrize("field", ["memos", "phrases", "tries", "learned", "counts", "prototypes"])
def test_damaged_data_is_refused(field):
    with pytest.raises((ValueError, TypeError)):
        hd.SchemaAgent.from_data(perceive_kitchen, **cook().to_data() | {field: [1]})


def test_it_learns_from_two_episodes_at_once():
    agent, kitchens = hd.SchemaAgent(perceive_kitchen, rng=0), [Kitchen(), Kitchen()]
    attempts = [agent.start(kitchen) for kitchen in kitchens]
    for reward in range(3):
        for factor, (kitchen, attempt) in enumerate(zip(kitchens, attempts, strict=True), 1):
            attempt.observe(1, kitchen.step(1)[0], factor * reward)
    assert list(agent.history["reward"]) == [3, 6]
