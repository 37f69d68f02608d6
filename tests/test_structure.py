"""The package keeps the shape that the notebooks promise."""

import ast
import json
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import hdcml

ROOT = Path(__file__).parents[1]
NOTEBOOKS = [path for path in sorted(ROOT.glob("nbs/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts]


def cells(path, kind):
    return [
        "".join(c["source"]) for c in json.loads(path.read_text("utf-8"))["cells"] if c["cell_type"] == kind
    ]


MODULES = [
    f"hdcml.{found[1]}"
    for path in NOTEBOOKS
    for source in cells(path, "code")
    if (found := re.match(r"#\s?\| *default_exp (\S+)", source))
]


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


@pytest.mark.parametrize("module", MODULES)
def test_imports_follow_the_narrative(module):
    ours = {name for name in imports(module) if name.partition(".")[0] == "hdcml"}
    assert ours <= set(MODULES[: MODULES.index(module)])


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
    assert len(text) < 500_000 and "widgets" not in json.loads(text)["metadata"]
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", "\n".join(cells(path, "markdown")))
    assert [link for link in links if not (path.parent / link).exists()] == []
