"""Write README.md and its pictures from the stored cells of nbs/index.ipynb."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from posixpath import normpath

import nbformat

ROOT = Path(__file__).resolve().parents[1]
PICTURES = Path("nbs/images")
NOTICE = "<!-- Written by `make readme` from nbs/index.ipynb: edit that notebook. -->"
DIRECTIVE = re.compile(r"^#\| *([\w-]+):? *(.*)\n?", re.MULTILINE)
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)\s]+(?=\))")


def from_root(markdown: str) -> str:
    """Point links that start in nbs/ at the same files from the top of the repository."""
    return RELATIVE_LINK.sub(lambda link: normpath(f"nbs/{link[0]}"), markdown)


def blocks(cells: list[nbformat.NotebookNode], pictures: dict[Path, bytes]) -> Iterator[str]:
    """The Markdown of each visible cell and output; figures are added to `pictures`."""
    for cell in cells:
        options = dict(DIRECTIVE.findall(cell.source))
        if "hide" in options:
            continue
        if cell.cell_type == "markdown":
            yield from_root(cell.source)
        elif options.get("echo") != "false":
            yield f"```python\n{DIRECTIVE.sub('', cell.source)}\n```"
        for output in cell.get("outputs", []):
            data = output.get("data") or {"text/plain": output.text}
            if "image/png" in data:
                path = PICTURES / f"readme-{len(pictures) + 1}.png"
                pictures[path] = base64.b64decode(data["image/png"])
                description = options.get("fig-alt", "").strip("\"'")
                yield f"![{description}]({path.as_posix()})"
            elif "text/markdown" in data:
                yield from_root(data["text/markdown"])
            else:
                yield f"```text\n{data['text/plain'].rstrip()}\n```"


def main() -> None:
    """Replace README.md and the pictures that it shows."""
    pictures: dict[Path, bytes] = {}
    cells = nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells
    text = "\n\n".join([NOTICE, *blocks(cells, pictures)])
    (ROOT / "README.md").write_text(text + "\n", encoding="utf-8")
    (ROOT / PICTURES).mkdir(exist_ok=True)
    for old in (ROOT / PICTURES).glob("readme-*.png"):
        old.unlink()
    for path, picture in pictures.items():
        (ROOT / path).write_bytes(picture)


if __name__ == "__main__":
    main()
