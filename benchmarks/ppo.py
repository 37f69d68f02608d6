"""Steps and processor time to solve 95% of unseen DoorKey layouts, beside PPO on the same observation."""

import time
from itertools import islice

import gymnasium as gym
import numpy as np

import hdcml as hd
from benchmarks.harness import table
from hdcml.checks import require
from hdcml.minigrid import FirstPerson

sb3 = require("stable_baselines3", "bench")
LEVEL, LAYOUTS, SEEDS = "minigrid:MiniGrid-DoorKey-6x6-v0", range(10**6, 10**6 + 100), range(3)
MAY_FAIL, MAX_STEPS = 5, 1_000_000


def flat():
    """The 7 × 7 view and the direction as one array. The mission never changes."""
    space = gym.spaces.Box(0, 255, (7 * 7 * 3 + 1,), np.float32)
    return gym.wrappers.TransformObservation(
        gym.make(LEVEL), lambda o: np.append(o["image"], o["direction"]).astype(np.float32), space
    )


def ppo(seed):
    """PPO with the settings that the RL Baselines3 Zoo has for DoorKey. It is tested every 4,096 steps."""
    vec_env = sb3.common.vec_env
    envs = vec_env.VecNormalize(vec_env.VecMonitor(vec_env.DummyVecEnv([flat] * 8)))
    model, env = sb3.PPO("MlpPolicy", envs, 2.5e-4, n_steps=128, seed=seed, device="cpu"), flat()

    def solves(layout):
        if np.mean([episode["r"] > 0 for episode in model.ep_info_buffer]) < 0.8:
            return False  # it still fails in training, and a test would take long
        (seen, _), over = env.reset(seed=layout), False
        while not over:
            seen, reward, *ends, _ = env.step(model.predict(envs.normalize_obs(seen))[0])
            over = any(ends)
        return reward > 0

    return 4096, lambda steps: model.learn(steps, reset_num_timesteps=False), solves


def schemas(seed):
    """The schema agent, which is given the geometry of the view. It is tested every 250 steps."""
    agent, room, env = hd.SchemaAgent(FirstPerson(), rng=seed), gym.make(LEVEL), gym.make(LEVEL)
    return 250, lambda steps: agent.learn(room, steps), lambda layout: agent.run(env, seed=layout).success


def until_enough(lesson, learn, solves):
    """The steps and the processor time of learning, without that of the tests."""
    seconds = 0
    for steps in range(lesson, MAX_STEPS, lesson):
        start = time.process_time()
        learn(lesson)
        seconds += time.process_time() - start
        failures = (layout for layout in LAYOUTS if not solves(layout))
        if len(list(islice(failures, MAY_FAIL + 1))) <= MAY_FAIL:
            return {"steps": steps, "seconds": seconds}
    raise AssertionError(f"not solved in {MAX_STEPS:,} steps")


@table("ppo")
def door_key():
    for seed in SEEDS:
        for name, learner in (("hdcml", schemas), ("PPO", ppo)):
            yield {"learner": name, "seed": seed, **until_enough(*learner(seed))}
