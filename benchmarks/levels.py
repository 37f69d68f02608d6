"""The agent's levels: where it learns, where it is tested, and the wrappers that keep the test honest."""

import gymnasium as gym
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.world_object import Door, Key
from minigrid.envs import DoorKeyEnv
from minigrid.wrappers import RGBImgPartialObsWrapper

from hdcml.minigrid import Recolored

# The levels of the BabyAI paper. The package lacks its PutNext, in nine rooms, so PutNextS7N4 stands in.
BABYAI = """GoToObj GoToRedBall GoToRedBallGrey GoToLocal PutNextLocal PickupLoc GoToObjMaze GoTo Pickup
UnblockPickup Open Unlock PutNextS7N4 Synth SynthLoc GoToSeq SynthSeq GoToImpUnlock BossLevel"""

# For each agent: the steps that it learns in each level, in turn, and the levels in which it is then tested.
SCHOOLS = {
    "BabyAI": (
        {"BabyAI-UnlockPickupDist": 3000, "BabyAI-MiniBossLevel": 3000},
        [f"BabyAI-{name}" for name in BABYAI.split()],
    ),
    "lava": (
        {"LavaGapS5": 1000},
        ["Empty-16x16", "DistShift2", "LavaGapS7", "SimpleCrossingS11N5", "LavaCrossingS11N5", "MazeS15",
         "MazeLavaS15", "FourRooms"],
    ),
    "doors": (
        {"DoorKey-6x6": 2000, "BlockedUnlockPickup": 3000},
        ["DoorKey-16x16", "MultiRoom-N6", "LockedRoom", "Unlock", "UnlockPickup", "BlockedUnlockPickup",
         "KeyCorridorS6R3"],
    ),
    "boxes": (
        {"ObstructedMaze-1Dlhb": 2500, "ObstructedMaze-2Dlh": 2500},
        ["ObstructedMaze-2Dlhb", "ObstructedMaze-Full"],
    ),
    "obstacles": ({"Dynamic-Obstacles-Random-6x6": 2000}, ["Dynamic-Obstacles-16x16"]),
    "Fetch": ({"Fetch-5x5-N2": 1500}, ["Fetch-8x8-N3"]),
    "GoToDoor": ({"GoToDoor-5x5": 1500}, ["GoToDoor-8x8"]),
    "GoToObject": ({"GoToObject-6x6-N2": 3000}, ["GoToObject-8x8-N2"]),
    "PutNear": ({"PutNear-6x6-N2": 3000}, ["PutNear-8x8-N3"]),
    "RedBlueDoors": ({"RedBlueDoors-6x6": 3000}, ["RedBlueDoors-8x8"]),
    "Memory": ({"MemoryS7": 2000}, ["MemoryS13"]),
    "pixels": ({"DoorKey-6x6 pixels": 2000}, ["DoorKey-8x8 pixels"]),
    "failing actions": ({"WrongKey-6x6 failing": 5000}, ["WrongKey-12x12", "WrongKey-12x12 failing"]),
}  # fmt: skip
WRONG_KEYS = {"WrongKey-6x6": (6, ["red", "yellow"]), "WrongKey-12x12": (12, ["blue", "green", "purple"])}


class WrongKey(DoorKeyEnv):
    """DoorKey with two keys of different `colors`, one of which fits.

    The first room may be a corridor one cell wide. If the door is at its very end, there may be nowhere to
    put the wrong key, so that layout is drawn again.
    """

    def __init__(self, size, colors):
        self.colors = colors
        super().__init__(size=size)

    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        while isinstance(self.grid.get(2, 1), Door):
            super()._gen_grid(width, height)
        right, wrong = self._rand_subset(self.colors, 2)
        cells = {obj.type: (i % width, obj) for i, obj in enumerate(self.grid.grid) if obj}
        (wall, door), (_, key) = cells["door"], cells["key"]
        door.color = key.color = right
        self.place_obj(Key(wrong), size=(wall, height))


class NoisyPixels(gym.ObservationWrapper):
    """The partial view as an image, with Gaussian noise of 10 levels of brightness."""

    def __init__(self, env):
        super().__init__(RGBImgPartialObsWrapper(env))

    def observation(self, observation):
        image = self.np_random.normal(observation["image"], 10).clip(0, 255).round().astype(np.uint8)
        return observation | {"image": image}


class Sealed:
    """An environment of which nothing shows but its actions, `reset` and `step`. It has no `unwrapped`."""

    def __init__(self, env):
        self.action_space, self.reset, self.step = env.action_space, env.reset, env.step


def level_id(name):
    """The latest version of a level. A name without a package is MiniGrid's."""
    name = name if name.startswith("BabyAI-") else f"MiniGrid-{name}"
    return max(known for known in gym.registry if known.rpartition("-")[0] == name)


def make_level(name, shuffle=0):
    """A level such as 'DoorKey-8x8 recoloured', with its actions renumbered by the seed `shuffle`.

    In a 'failing' level one action in ten is replaced by `done`, which does nothing there. That draw and the
    noise on 'pixels' come from the level's own generator, so the seed of `reset` decides them.
    """
    base, _, variant = name.partition(" ")
    env = WrongKey(*WRONG_KEYS[base]) if base in WRONG_KEYS else gym.make(level_id(base))
    env = {"recoloured": Recolored, "pixels": NoisyPixels}.get(variant, gym.Wrapper)(env)
    order = np.random.default_rng(shuffle).permutation(env.action_space.n)

    def carried_out(action):
        return Actions.done if variant == "failing" and env.np_random.random() < 0.1 else order[action]

    return gym.wrappers.TransformAction(env, carried_out, env.action_space)
