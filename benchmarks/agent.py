"""The schema agent: its table of levels (about half an hour of processor time), and how its costs grow."""

from time import process_time

import gymnasium as gym
from minigrid.utils.baby_ai_bot import BabyAIBot

import hdcml as hd
from benchmarks.harness import growth, table
from benchmarks.levels import SCHOOLS, Sealed, level_id, make_level
from hdcml.minigrid import FirstPerson, perceive

SEEDS, LAYOUTS, FIRST_LAYOUT = 5, 100, 20_000


def teach(school, seed):
    """An agent that has been through a school, with the actions numbered by its own `seed`."""
    agent = hd.SchemaAgent(FirstPerson(), rng=seed)
    for level, steps in SCHOOLS[school][0].items():
        agent.learn(Sealed(make_level(level, seed)), steps)
    return agent


def bot_steps(env, layout):
    """The steps that BabyAI's hand-written bot takes, or None if it fails."""
    env.reset(seed=layout)
    bot, over = BabyAIBot(env), False
    while not over:
        try:
            action = bot.replan()
        except AssertionError:  # its way of giving up
            return None
        _, reward, terminated, truncated, _ = env.step(action)
        over = terminated or truncated
    return env.step_count if reward > 0 else None


def examine(school, seed, layouts, rng):
    """A row for each episode of one agent. Its seed alone decides them, so any part can be run by itself.

    Success is the environment's own verdict, a positive reward, and not the agent's.
    """
    start = process_time()
    agent, rows = teach(school, seed), []
    learning = process_time() - start
    for level in SCHOOLS[school][1]:
        env = Sealed(make_level(level, seed))
        bots = gym.make(level_id(level)).unwrapped if school == "BabyAI" else None
        for layout in range(FIRST_LAYOUT + seed * layouts, FIRST_LAYOUT + (seed + 1) * layouts):
            start = process_time()
            episode = agent.run(env, layout)
            seconds = process_time() - start
            row = {"level": level, "layout": layout, "learning_s": learning, "episode_s": seconds}
            row |= {"success": episode.reward > 0, "length": len(episode.steps), "reason": episode.reason}
            rows.append(row | {"bot_length": bots and bot_steps(bots, layout)})
    return rows


def summarize(episodes):
    """A row for each level. Lengths are compared over the layouts that both the agent and the bot solve."""
    for (school, level), rows in episodes.groupby(["school", "level"], sort=False):
        both = rows[rows["success"] & rows["bot_length"].notna()]
        yield {
            "learns_in": " + ".join(SCHOOLS[school][0]),
            "solves": level,
            "steps": sum(SCHOOLS[school][0].values()),
            "agents": rows["seed"].nunique(),
            "episodes": len(rows),
            "success": rows["success"].mean(),
            "worst_agent": rows.groupby("seed")["success"].mean().min(),
            "mean_length": rows["length"][rows["success"]].mean(),
            "times_bot": both["length"].sum() / both["bot_length"].sum() if len(both) else None,
            "slowest_learning_s": rows["learning_s"].max(),
            "mean_episode_s": rows["episode_s"].mean(),
            "slowest_episode_s": rows["episode_s"].max(),
        }


@table("agent")
def levels():
    """Each agent has its own seed, its own numbering of the actions and its own test layouts."""
    for school in SCHOOLS:
        grid = {"school": school, "seed": range(SEEDS), "layouts": LAYOUTS}
        yield from summarize(hd.sweep(examine, grid, progress=school))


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
