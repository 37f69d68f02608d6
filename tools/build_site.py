"""Render nbs/ to a site in _docs/ that loads nothing from the network.

nbdev prepares a copy of each notebook in _proc/, Quarto renders the copies, and the scripts that
Quarto would fetch from a CDN are replaced by those in _vendor/. Notebooks keep their stored
outputs, except for cells marked `#| exec_doc`, which run now.
"""

import ast
import json
import os
import re
import shutil
import sys
from itertools import product
from pathlib import Path

import nbclient
import nbformat
from fastcore.nbio import NbCell, mk_cell, read_nb, write_nb
from IPython.core.inputtransformer2 import TransformerManager
from joblib import Parallel, delayed
from nbdev.frontmatter import FrontmatterProc
from nbdev.process import NBProcessor, Processor
from nbdev.processors import hide_, populate_language, strip_ansi
from nbdev.quarto_render import render_quarto

from tools import reference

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
REFERENCE = "7_reference"
EQUATION = re.compile(r"^\$\$(?:(?!\$\$).)*?\\tag\{(\d+)\}", re.MULTILINE | re.DOTALL)
RUNS = re.compile(r"^(#\| *(export|exec_doc)|# Settings)", re.MULTILINE)


def only_imports(source: str) -> bool:
    """Whether a cell does nothing but import, perhaps under `if TYPE_CHECKING`."""
    body = ast.parse(TransformerManager().transform_cell(source)).body  # a cell may hold magics
    nodes = (inner for node in body for inner in (node.body if isinstance(node, ast.If) else [node]))
    return all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)


class KeepOpening(Processor):
    """Move the prose under the title to a cell of its own, since nbdev discards the title's cell."""

    def begin(self) -> None:
        heading = re.match(r"\s*# .*\s*(>.*)?", self.nb.cells[0].source)
        if heading:
            halves = heading[0], heading.string[heading.end() :].strip()
            self.nb.cells[:1] = [mk_cell(half, "markdown") for half in halves if half]


def folded(cell: NbCell, summary: str) -> NbCell:
    """The cell, with its code behind a line that opens it."""
    cell.source = f'#| code-fold: true\n#| code-summary: "{summary}"\n{cell.source}'
    return cell


def definitions(cell: NbCell) -> list[NbCell]:
    """An exported cell, shown (`exports`) or folded (`export`), under an anchor for each name."""
    body = ast.parse(cell.source).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    anchors = "".join(f'<span id="def-{name}"></span>' for name in dict.fromkeys(names))
    cell.source = f"#| classes: exported\n{cell.source}"
    if "export" in cell.directives_:
        constants = re.findall(r"^(\w+)[^=(\n]* = ", cell.source, re.MULTILINE)
        public = [name for name in names or constants if not name.startswith("_")]
        listed = ", ".join(f"`{name}`" for name in public or names or constants)
        folded(cell, f"Source of {listed}" if listed else "Set-up")
    return [mk_cell(f"```{{=html}}\n{anchors}\n```", "markdown"), cell]


class Present(Processor):
    """Decide how each code cell appears on the page."""

    def begin(self) -> None:
        self.is_recipe = Path(self.nb.path_).parent in (STAGE, STAGE / "7_guides")  # whose imports are copied
        self.nb.cells = [shown for cell in self.nb.cells for shown in self.present(cell)]

    def present(self, cell: NbCell) -> list[NbCell]:
        if cell.cell_type != "code":
            cell.source = EQUATION.sub(r"[]{#equation-\1}\g<0>", cell.source)
            return [cell]
        if cell.directives_.keys() & {"default_exp", "export", "exports"}:
            return [] if only_imports(cell.source) else definitions(cell)
        if cell.directives_.get("output") == "asis":  # as prose, so that its headings reach the contents
            return [mk_cell("".join(output["data"]["text/markdown"]), "markdown") for output in cell.outputs]
        return [folded(cell, "Imports") if only_imports(cell.source) and not self.is_recipe else cell]


def refresh(path: Path) -> None:
    """Run a staged notebook's `exec_doc` cells in a kernel, after its imports, settings and exported code."""
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if any(re.search(r"^#\| *exec_doc", cell.source, re.MULTILINE) for cell in cells):
        cells = [cell for cell in cells if RUNS.search(cell.source) or only_imports(cell.source)]
        part = nbformat.v4.new_notebook(cells=cells)
        folder = NOTEBOOKS / path.parent.relative_to(STAGE)
        nbclient.execute(part, cwd=str(folder), kernel_name="python3", extra_arguments=["--log-level=ERROR"])
        notebook.metadata.widgets = part.metadata.get("widgets", {})
        nbformat.write(notebook, path)


def prepare(path: Path) -> None:
    """Turn a staged notebook into the page that Quarto renders."""
    refresh(path)
    notebook = read_nb(path)
    if number := re.match(r"\d+", path.name):
        notebook.frontmatter_ = {"order": int(number[0])}  # the sidebar would otherwise sort by title
    steps = [KeepOpening, FrontmatterProc, populate_language, strip_ansi, hide_, Present]
    NBProcessor(nb=notebook, procs=steps, rm_directives="quarto").process()
    write_nb(notebook, path)


def stage_reference() -> None:
    """Add a page for each part of the API, and the index of their names."""
    index = STAGE / REFERENCE / "00_names.ipynb"
    notebook = nbformat.read(index, as_version=4)
    notebook.cells.append(nbformat.v4.new_markdown_cell(reference.index()))
    nbformat.write(notebook, index)
    for name, text in reference.pages().items():
        notebook.cells = [nbformat.v4.new_markdown_cell(text)]
        nbformat.write(notebook, STAGE / REFERENCE / name)


def extend_search() -> None:
    """Give each public name and each equation an item with that very title, which the search ranks first."""
    file = SITE / "search.json"
    items = [item for item in json.loads(file.read_text("utf-8")) if not item["href"].startswith(REFERENCE)]
    pages = {item["href"]: item["title"] for item in items if "#" not in item["href"]}

    def add(href: str, title: str, section: str, text: str) -> None:
        items.append(
            {"objectID": href + title, "href": href, "title": title, "section": section, "text": text}
        )

    for entry in reference.entries():
        href = re.sub(r"^\d+_(\w+)\.ipynb", r"\1.html", entry.href)
        add(f"{REFERENCE}/{href}", entry.title, f"hd.{entry.title}", entry.summary)
    homes: dict[str, str] = {}
    for page in sorted(pages):  # an equation that is repeated belongs to the earliest part
        for number in re.findall(r'id="equation-(\d+)"', (SITE / page).read_text("utf-8")):
            homes.setdefault(number, page)
    for (number, page), word in product(homes.items(), ("Equation", "Eq.", "Eq")):
        add(f"{page}#equation-{number}", f"{word} {number}", "", pages[page])
    file.write_text(json.dumps(items), "utf-8")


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
    if not all((VENDOR / package).is_dir() for package in VENDORED):
        sys.exit(f"{VENDOR.name}/ lacks KaTeX or the widget manager: build with `make docs`")
    os.environ["HDCML_RECORD"] = "1"
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(NOTEBOOKS, STAGE, ignore=shutil.ignore_patterns(".*"))
    stage_reference()
    Parallel(WORKERS, batch_size=1)(delayed(prepare)(page) for page in STAGE.rglob("*.ipynb"))
    render_quarto(STAGE, STAGE / SITE.name, n_workers=WORKERS)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)
    go_offline()
    extend_search()
    print(f"View the site with: python -m http.server --bind 127.0.0.1 -d {SITE.name}")


if __name__ == "__main__":
    main()
