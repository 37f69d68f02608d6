"""A student can change a chapter's settings, and the chapter still runs."""

import os
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[1] / "nbs"
CHAPTERS = [*NOTEBOOKS.glob("*_tour.ipynb"), *sorted(NOTEBOOKS.glob("[1-6]_*/*.ipynb"))]
SEEDS = [int(seed) for seed in os.environ.get("HDCML_SEEDS", "1 2").split()]


def other_d(d, seed):
    """An odd seed gets a little more than d (1000 becomes 1024), and an even one half as much again."""
    return d + 24 if seed % 2 else d * 3 // 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_chapter_runs_with_other_settings(path, seed):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code" and "# Reference" not in cell.source]
    (settings,) = [cell for cell in code if cell.source.startswith("# Settings")]
    source, seeds = re.subn(r"(?m)^seed = \d+", f"seed = {seed}", settings.source)
    settings.source = re.sub(r"(?m)^d = (\d+)", lambda d: f"d = {other_d(int(d[1]), seed)}", source)
    assert seeds == 1
    assert not [cell.source for cell in code if re.search(r"\brng=\d|default_rng\(\d", cell.source)]
    nbclient.execute(notebook, cwd=str(path.parent), kernel_name="python3", timeout=900)
