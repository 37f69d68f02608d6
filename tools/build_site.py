"""Render nbs/ to a site in _docs/ that loads nothing from the network.

nbdev prepares a copy of each notebook in _proc/, Quarto renders the copies, and the scripts that
Quarto would fetch from a CDN are replaced by those in _vendor/. Notebooks keep their stored
outputs, except for cells marked `#| exec_doc`, which run now.
"""

import ast
import os
import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path

from fastcore.nbio import NbCell, mk_cell, read_nb, write_nb
from ipywidgets import Widget
from joblib import Parallel, delayed
from nbdev.frontmatter import FrontmatterProc
from nbdev.process import NBProcessor, Processor
from nbdev.processors import exec_show_docs, hide_, populate_language, strip_ansi
from nbdev.quarto_render import render_quarto

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS, STAGE, SITE, VENDOR = (ROOT / name for name in ("nbs", "_proc", "_docs", "_vendor"))
WORKERS = min(4, os.cpu_count() or 1)

# What the pages need of each npm package. The widget manager finds its icon fonts beside itself.
VENDORED = {
    "html-manager": ["dist/embed.js", "dist/embed.js.LICENSE.txt", "dist/*.woff2"],
    "katex": ["dist/katex.min.js", "dist/katex.min.css", "dist/fonts/*.woff2", "LICENSE"],
}
WIDGET_MANAGER = re.compile(r'<script src="https://[^"]*/html-manager@[^>]*>')
# The manager's self-contained build needs neither require.js nor jQuery, and require.js would hide KaTeX.
LOADERS = re.compile(
    r"""<script (src="https://[^"]*/(requirejs|jquery)@|[^>]*>define\('jquery').*?</script>"""
)


class KeepOpening(Processor):
    """Move the prose under the title to a cell of its own, since nbdev discards the title's cell."""

    def begin(self) -> None:
        heading = re.match(r"\s*# .*\s*(>.*)?", self.nb.cells[0].source)
        if heading:
            halves = heading[0], heading.string[heading.end() :].strip()
            self.nb.cells[:1] = [mk_cell(half, "markdown") for half in halves if half]


class ShowSource(Processor):
    """Show `exports` cells, fold `export` cells, and give each definition an anchor."""

    def begin(self) -> None:
        self.nb.cells = [shown for cell in self.nb.cells for shown in self.present(cell)]

    def present(self, cell: NbCell) -> list[NbCell]:
        if "default_exp" in cell.directives_:
            return []
        if not cell.directives_.keys() & {"export", "exports"}:
            return [cell]
        body = ast.parse(cell.source).body
        if all(isinstance(node, ast.Import | ast.ImportFrom) for node in body):
            return []
        names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        if "export" in cell.directives_:
            summary = ", ".join(f"`{name}`" for name in names) or "this step"
            cell.source = f'#| code-fold: true\n#| code-summary: "Source of {summary}"\n{cell.source}'
        cell.source = f"#| classes: exported\n{cell.source}"
        anchors = "".join(f'<span id="def-{name}"></span>' for name in dict.fromkeys(names))
        return [mk_cell(f"```{{=html}}\n{anchors}\n```", "markdown"), cell]


def stage(path: Path) -> None:
    """Write the copy of one notebook that Quarto renders."""
    notebook = read_nb(path)
    if number := re.match(r"\d+", path.name):
        notebook.frontmatter_ = {"order": int(number[0])}  # so that 10 follows 9 in the sidebar
    steps = [KeepOpening, FrontmatterProc, populate_language, strip_ansi]
    notebook.has_docs_ = any(re.search(r"^#\| *exec_doc", c.source, re.M) for c in notebook.cells)
    if notebook.has_docs_:
        steps.append(exec_show_docs)
    with chdir(path.parent):
        NBProcessor(nb=notebook, procs=[*steps, hide_, ShowSource], rm_directives="quarto").process()
    Widget.close_all()  # or this page's frames would be embedded in the next page too
    write_nb(notebook, STAGE / path.relative_to(NOTEBOOKS))


def go_offline() -> None:
    """Copy the vendored files into the site and point every page at them."""
    for package, patterns in VENDORED.items():
        for source in (path for pattern in patterns for path in (VENDOR / package).glob(pattern)):
            target = SITE / "site_libs" / source.relative_to(VENDOR)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
    for page in SITE.rglob("*.html"):
        libraries = "../" * (len(page.relative_to(SITE).parts) - 1) + "site_libs"
        manager = f'<script src="{libraries}/html-manager/dist/embed.js">'
        page.write_text(WIDGET_MANAGER.sub(manager, LOADERS.sub("", page.read_text("utf-8"))), "utf-8")


def main() -> None:
    """Build the whole site from nothing."""
    if not shutil.which("quarto"):
        sys.exit("Quarto is not on PATH: install it from https://quarto.org/docs/get-started/")
    os.environ["HDCML_RECORD"] = "1"
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(NOTEBOOKS, STAGE, ignore=shutil.ignore_patterns(".*"))
    pages = [NOTEBOOKS / copy.relative_to(STAGE) for copy in STAGE.rglob("*.ipynb")]
    Parallel(WORKERS, batch_size=1)(delayed(stage)(page) for page in pages)
    render_quarto(STAGE, STAGE / SITE.name, n_workers=WORKERS)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)
    go_offline()
    print(f"View the site with: python -m http.server --bind 127.0.0.1 -d {SITE.name}")


if __name__ == "__main__":
    main()
