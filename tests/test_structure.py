"""The package keeps the shape that the notebooks promise."""

import ast
import json
import re
from collections import Counter
from importlib import import_module
from importlib.util import resolve_name
from itertools import permutations
from pathlib import Path

import networkx as nx
import pytest

import hdcml

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [path for path in sorted(ROOT.glob("nbs/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts]


def cells(path, kind):
    return [
        "".join(c["source"]) for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == kind
    ]


HOMES = {
    f"hdcml.{found[1]}": path
    for path in NOTEBOOKS
    for source in cells(path, "code")
    if (found := re.match(r"#\s?\| *default_exp (\S+)", source))
}
MODULES = list(HOMES)


def imports(module):
    tree = ast.parse((ROOT / f"{module.replace('.', '/')}.py").read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_module_comes_from_one_notebook():
    files = [path for path in ROOT.glob("hdcml/**/*.py") if not path.name.startswith("_")]
    assert sorted(".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files) == sorted(MODULES)


LAYERS = [
    {"checks", "docstrings"},
    {"labels", "kernels", "display", "stores", "pools", "sweeps"},
    {"algebra", "codebook", "capacity"},
    {"senses"},
    {"cml", "schemas"},
    {"orchestration"},
    {"hanoi", "agent", "minigrid"},
    {"replication", "plots", "explorers", "storage"},
]
LAYER = {part: height for height, parts in enumerate(LAYERS) for part in parts}
IMPORTS = nx.DiGraph(
    (module, name) for module in MODULES for name in imports(module) if name.startswith("hdcml.")
)


def test_imports_run_one_way_by_layer():
    parts = {(user.split(".")[1], used.split(".")[1]) for user, used in IMPORTS.edges}
    assert [(user, used) for user, used in parts if LAYER[user] < LAYER[used]] == []
    assert not parts & {*permutations(["cml", "schemas"]), *permutations(["hanoi", "agent"])}
    assert list(nx.simple_cycles(IMPORTS)) == []


def test_a_name_has_one_meaning():
    names = Counter(name for module in MODULES for name in import_module(module).__all__)
    assert [name for name, count in names.items() if count > 1] == []


def test_no_two_pages_share_an_address():
    """A page's address is its notebook's path without the leading number."""
    addresses = [path.with_name(re.sub(r"^\d+_", "", path.name)) for path in NOTEBOOKS]
    assert [address for address in addresses if addresses.count(address) > 1] == []


def test_the_version_is_that_of_the_settings():
    assert f"version = {hdcml.__version__}\n" in (ROOT / "settings.ini").read_text("utf-8")


@pytest.mark.parametrize("path", sorted(ROOT.glob("nbs/[1-6]_*/*.ipynb")), ids=lambda path: path.stem)
def test_a_chapter_imports_nothing_from_a_later_one(path):
    later = {module for module, home in HOMES.items() if path < home and "internals" not in home.parent.name}
    used = re.findall(r"^(?:from|import) (hdcml\S*)", "\n".join(cells(path, "code")), re.MULTILINE)
    assert later.isdisjoint(used)
    assert "## Things to try" in cells(path, "markdown")[-1]


@pytest.mark.parametrize("module", MODULES)
def test_computing_imports_no_drawing_storage_or_tooling(module):
    banned = ["nbdev", "fastcore"]
    if not module.startswith(("hdcml.plots", "hdcml.explorers", "hdcml.storage", "hdcml.replication.report")):
        banned += ["matplotlib", "ipywidgets", "hdcml.plots", "hdcml.explorers", "hdcml.storage"]
    assert not [name for name in imports(module) if name.startswith(tuple(banned))]


@pytest.mark.parametrize("name", hdcml.__all__)
def test_public_names_load_and_are_documented(name):
    assert getattr(hdcml, name).__doc__


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_small_and_their_links_lead_somewhere(path):
    text = path.read_text("utf-8")
    assert len(text) < 500_000 and "widgets" not in json.loads(text)["metadata"] and "widget-view" not in text
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", "\n".join(cells(path, "markdown")))
    assert [link for link in links if not (path.parent / link).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_every_figure_has_an_alternative_text(path):
    notebook = json.loads(path.read_text("utf-8"))
    drawn = [
        c["source"]
        for c in notebook["cells"]
        for o in c.get("outputs", [])
        if "image/png" in o.get("data", {})
    ]
    assert [source[0] for source in drawn if not re.search(r"#\| (fig-alt|hide)", "".join(source))] == []
