"""MiniGrid levels that test transfer: shuffled actions, new colours, wrong keys and actions that fail.

Small levels have few layouts, so agents that learn there are tested in larger ones. The two pickup levels are
tested at their own size: they have hundreds of thousands of layouts, and an agent learns from a few dozen.
"""

import gymnasium as gym
import numpy as np
from minigrid.core.actions import Actions
from minigrid.core.world_object import Door, Key
from minigrid.envs import DoorKeyEnv

from hdcml.minigrid import Recolored

# Where an agent learns, and where it is then tested.
TRANSFERS = {
    "DoorKey-6x6": ("DoorKey-8x8", "DoorKey-16x16", "DoorKey-8x8 recoloured", "DoorKey-16x16 recoloured"),
    "UnlockPickup": ("UnlockPickup",),
    "BlockedUnlockPickup": ("BlockedUnlockPickup",),
    "LavaGapS5": ("LavaCrossingS11N5",),
    "WrongKey-6x6": ("WrongKey-12x12",),
}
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


def make_level(name, shuffle=0, failures=0.0):
    """A level such as 'DoorKey-8x8 recoloured', with its actions renumbered by the seed `shuffle`.

    A share `failures` of the actions is replaced by `done`, which does nothing in these levels. The draw
    comes from the level's own generator, so the seed of `reset` decides it.
    """
    base = name.removesuffix(" recoloured")
    env = WrongKey(*WRONG_KEYS[base]) if base in WRONG_KEYS else gym.make(f"MiniGrid-{base}-v0")
    env = env if base == name else Recolored(env)
    order = np.random.default_rng(shuffle).permutation(env.action_space.n)

    def carried_out(action):
        return Actions.done if failures and env.np_random.random() >= 1 - failures else order[action]

    return gym.wrappers.TransformAction(env, carried_out, env.action_space)
