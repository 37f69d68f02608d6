"""The schema agent: its table of transfers (about 20 minutes), and how its costs grow."""

from collections import defaultdict
from time import process_time

import gymnasium as gym
import numpy as np

import hdcml as hd
from benchmarks.harness import growth, table
from benchmarks.levels import TRANSFERS, make_level
from hdcml.minigrid import perceive

SEEDS, LAYOUTS = 10, 100
# The share of actions that fail during learning, and the numbers of steps after which the agent is tested.
SCHEDULES = {0.0: (2_000, 20_000), 0.1: (5_000,)}


def examine(agent, level, first_layout):
    """Whether each of LAYOUTS episodes succeeded, and the processor time that it took."""
    for layout in range(first_layout, first_layout + LAYOUTS):
        start = process_time()
        yield agent.run(level, layout).success, process_time() - start


@table("agent")
def transfers():
    """Each agent has its own seed, its own numbering of the actions and its own test layouts."""
    for source, targets in TRANSFERS.items():
        learning, episodes = defaultdict(list), defaultdict(list)
        for failures, checkpoints in SCHEDULES.items():
            for seed in range(SEEDS):
                agent, level = hd.SchemaAgent(perceive, rng=seed), make_level(source, seed, failures)
                taken, seconds = 0, 0.0
                for steps in checkpoints:
                    start = process_time()
                    agent.learn(level, steps - taken)
                    taken, seconds = steps, seconds + process_time() - start
                    learning[failures, steps].append(seconds)
                    for target in targets:
                        results = examine(agent, make_level(target, seed), seed * LAYOUTS)
                        episodes[target, failures, steps].append(list(results))
        for (target, failures, steps), results in episodes.items():
            solved, times = np.moveaxis(np.array(results), -1, 0)
            yield {
                "learns_in": source,
                "solves": target,
                "failures": failures,
                "steps": steps,
                "episodes": solved.size,
                "success": solved.mean(),
                "worst_agent": solved.mean(axis=1).min(),
                "slowest_learning_s": max(learning[failures, steps]),
                "mean_episode_s": times.mean(),
                "slowest_episode_s": times.max(),
            }


@table("growth")
def agent_growth():
    def learning(steps):
        level = gym.make("MiniGrid-DoorKey-6x6-v0")
        return lambda: hd.SchemaAgent(perceive, rng=0).learn(level, steps)

    agent = learning(2_000)()

    def episodes(cells):
        level = gym.make("MiniGrid-DoorKey-16x16-v0", size=round(cells**0.5))
        return lambda: [agent.run(level, layout) for layout in range(5)]

    yield growth("Schema agent: learning DoorKey-6x6 (steps)", learning, 2_000)
    yield growth("Schema agent: five episodes of DoorKey (cells)", episodes, 16 * 16, 51 * 51)
