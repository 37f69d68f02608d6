"""The explorers' pictures show their text whole, and agree with their captions."""

import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.transforms import Bbox

import hdcml as hd
from hdcml.plots.style import COLORS

FAMILIES = nx.florentine_families_graph()
RECOLOURED = "DoorKey-16x16 recoloured"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(params=["pinv", "pinv-sign", "ridge", "geodesic"])
def families(request):
    figure = hd.explore_planning(FAMILIES, rng=0).still(rule=request.param)
    figure.canvas.draw()
    return figure


def is_whole(box, figure):
    return all(figure.bbox.contains(*corner) for corner in box.corners())


def test_node_names_are_whole_and_stand_out_from_the_edges(families):
    spans = []
    for panel in families.axes:
        assert {name.get_text() for name in panel.texts} == set(FAMILIES)
        assert all(name.get_path_effects() for name in panel.texts)
        spans.append(Bbox.union([name.get_window_extent() for name in panel.texts]))
    left, right = spans
    assert is_whole(left, families) and is_whole(right, families) and left.x1 < right.x0


def test_colour_bars_are_whole_and_need_no_multiplier(families):
    for panel in families.axes:
        (bar,) = panel.child_axes
        assert is_whole(bar.get_tightbbox(), families)
        shown = [float(label.get_text()) for label in bar.get_xticklabels()]
        assert shown == pytest.approx(bar.get_xlim(), rel=0.05)  # two digits


def test_a_colour_bar_keeps_a_plain_scale_on_arrival():
    figure = hd.explore_planning(FAMILIES, rng=0).still(rule="pinv", start="Pazzi", goal="Pazzi")
    assert figure.axes[0].child_axes[0].get_xlim() == (0, 1)


@pytest.fixture(scope="module")
def agent_explorer():
    return hd.explore_agent(rng=0)


def test_the_goal_has_the_colour_that_the_caption_names(agent_explorer):
    named = set()
    for layout in range(4):
        last = agent_explorer.steps(level=RECOLOURED, layout=layout) - 2
        figure = agent_explorer.still(level=RECOLOURED, layout=layout, step=last)
        figure.canvas.draw()
        colour = re.search(r"(\w+)\sgoal\)", figure.axes[0].get_xlabel())[1]
        x, y = figure.axes[0].transData.transform((14, 14)).astype(int)  # DoorKey's goal is in the far corner
        assert np.asarray(figure.canvas.buffer_rgba())[-y, x, :3] / 255 == pytest.approx(
            to_rgb(COLORS[colour])
        )
        named.add(colour)
    assert len(named) > 1


def test_a_turn_is_not_called_a_move(agent_explorer):
    turns = set()
    for step in range(agent_explorer.steps(level=RECOLOURED, layout=2)):
        caption = agent_explorer.still(level=RECOLOURED, layout=2, step=step).axes[0].get_xlabel()
        turns.update(re.findall(r"action [01]; ([^;]*)", caption))  # MiniGrid's two turns
        plt.close()
    assert turns == {"pose: left", "pose: right"}
