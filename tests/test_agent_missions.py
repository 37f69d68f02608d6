"""The agent in the first person: a small seeded part of its table, and what its vectors decide."""

import copy
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers
from minigrid.envs.babyai.core import verifier

import hdcml as hd
from benchmarks.agent import bot_steps, teach
from benchmarks.levels import SCHOOLS, Sealed, level_id, make_level
from hdcml.agent import programs
from hdcml.agent.missions import read_mission
from hdcml.minigrid import FirstPerson, perceive

SEED = 11  # none of the table's
taught = cache(lambda school: teach(school, SEED))


def play(school, level, layouts=3, **options):
    env = Sealed(make_level(level, SEED))
    return [taught(school).run(env, layout, **options) for layout in range(layouts)]


@pytest.mark.parametrize("school", ["BabyAI", "lava", "obstacles", "GoToDoor", "pixels"])
def test_a_part_of_the_table(school):
    for level in SCHOOLS[school][1]:
        if level.startswith("Maze") and f"MiniGrid-{level}-v0" not in gym.registry:
            continue  # MiniGrid 3.0 has no mazes
        assert all(episode.success and episode.reward > 0 for episode in play(school, level, 2)), level


def test_it_does_not_spoil_a_mission_that_is_met_at_the_start():
    """Toggling the door in front would also leave it facing that door, but ends the episode."""
    env, agent, met = make_level("GoToDoor-5x5", SEED), taught("GoToDoor"), 0
    for layout in range(60):
        episode = agent.run(env, layout)
        met += dict(episode.steps[0].scene.view[0]).get("color", "no") in episode.final.mission
        assert episode.success
    assert met


def test_it_is_not_much_slower_than_the_bot():
    bots = gym.make(level_id("BabyAI-BossLevel")).unwrapped
    ours = sum(len(episode.steps) for episode in play("BabyAI", "BabyAI-BossLevel", 10))
    assert ours <= 1.5 * sum(bot_steps(bots, layout) for layout in range(10))


def test_the_grammar_agrees_with_babyais_own_instructions():
    verbs = {"GoToInstr": "go to", "PickupInstr": "pick up", "OpenInstr": "open", "PutNextInstr": "put"}

    def stages(instr):
        if isinstance(instr, verifier.ActionInstr):
            things = [value for value in vars(instr).values() if isinstance(value, verifier.ObjDesc)]
            words = [{t.type, t.color, t.loc and t.loc.replace("front", "ahead")} - {None} for t in things]
            return [[(verbs[type(instr).__name__], *words)]]
        a, b = stages(instr.instr_a), stages(instr.instr_b)
        return {"AndInstr": [a[0] + b[0]], "BeforeInstr": a + b, "AfterInstr": b + a}[type(instr).__name__]

    env = gym.make(level_id("BabyAI-MiniBossLevel")).unwrapped
    for seed in range(200):
        read = read_mission(env.reset(seed=seed)[0]["mission"])
        plain = [[(p.verb, *({v for _, v in t} for t in p[1:] if t)) for p in stage] for stage in read]
        assert plain == stages(env.instrs)


@pytest.mark.parametrize("seer", [FirstPerson(), perceive])
def test_a_goal_of_ones_own(seer):
    agent, env = hd.SchemaAgent(seer, taught("BabyAI").memory), make_level("DoorKey-8x8", SEED)
    assert agent.run(env, 1, goal={"hand.type": "key", "hand.color": "yellow"}).success
    assert env.unwrapped.carrying.type == "key"
    assert agent.run(env, 1, goal="Open the door, then go to the goal.").success
    assert env.unwrapped.grid.get(*env.unwrapped.front_pos).type == "goal"
    assert agent.run(env, 1, goal={"hand.color": "red"}).reason.startswith("no plan")


@pytest.mark.parametrize("part", ["map", "roles"])
def test_the_programs_vectors_decide(part, monkeypatch):
    """Both programs of each mission are within reach, but only the right order wins."""
    assert all(episode.success for episode in play("RedBlueDoors", "RedBlueDoors-6x6"))
    build, unbind = programs.Sequencer.__init__, programs.unbind_program

    def with_a_spoiled_map(self, *arguments):
        build(self, *arguments)
        self.map = hd.permute(self.map)

    if part == "map":
        monkeypatch.setattr(programs.Sequencer, "__init__", with_a_spoiled_map)
    else:
        monkeypatch.setattr(programs, "unbind_program", lambda p, lexicon: unbind(hd.permute(p), lexicon))
    assert not any(episode.success for episode in play("RedBlueDoors", "RedBlueDoors-6x6", max_steps=100))


def test_pixels_need_similarity():
    agent, env = copy.deepcopy(taught("pixels")), make_level("DoorKey-8x8 pixels", SEED)
    things = len(agent.prototypes)
    assert things <= 10 and agent.run(env, 0).success  # DoorKey has ten kinds of tile
    agent.prototypes.threshold = 1
    assert not any(agent.run(env, layout, 100).success for layout in range(3))
    assert len(agent.prototypes) == things


def test_a_smaller_view():
    def narrow(name):
        return wrappers.ViewSizeWrapper(make_level(name), 5)

    agent = hd.SchemaAgent(FirstPerson(view_size=5), rng=0).learn(narrow("DoorKey-6x6"), 800)
    assert all(agent.run(narrow("DoorKey-8x8"), layout).success for layout in range(3))


@pytest.mark.parametrize(
    ("error", "words", "wrap"),
    [
        (TypeError, "leave out ImgObsWrapper", wrappers.ImgObsWrapper),
        (ValueError, "not 7 tiles square", wrappers.FullyObsWrapper),
        (ValueError, "not 7 tiles square", lambda env: wrappers.ViewSizeWrapper(env, 5)),
    ],
)
def test_other_observations_are_refused(error, words, wrap):
    with pytest.raises(error, match=words):
        hd.SchemaAgent(FirstPerson()).learn(wrap(make_level("DoorKey-8x8")), 10)


def test_an_observer_is_made_and_given_its_first_observation():
    with pytest.raises(TypeError, match=r"FirstPerson\(\)"):
        hd.SchemaAgent(FirstPerson)
    with pytest.raises(TypeError, match="needs MiniGrid's observation"):
        hd.SchemaAgent(FirstPerson()).start(make_level("DoorKey-8x8"))
    with pytest.raises(ValueError, match="from 0 to 255"):
        dim = {"image": np.full((56, 56, 3), 0.5), "direction": 0}
        hd.SchemaAgent(FirstPerson()).start(make_level("DoorKey-8x8"), dim)
