"""The API reference of the site, as Markdown made from the package's docstrings."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import nbformat

import hdcml as hd
from hdcml import minigrid

NOTEBOOKS = Path(__file__).resolve().parents[1] / "nbs"
MINIGRID = ("perceive", "FirstPerson", "Recolored")
PARTS = {  # each page's title, and the parts of the package on it
    "The algebra": ("algebra", "codebook", "capacity"),
    "Cognitive map learners": ("cml",),
    "The Tower of Hanoi": ("hanoi",),
    "Orchestration": ("orchestration",),
    "Schemas": ("schemas", "replication"),
    "Senses": ("senses",),
    "The agent": ("agent", "minigrid"),
    "Plots": ("plots",),
    "Explorers": ("explorers",),
    "Files and sweeps": ("storage", "sweeps"),
}


@dataclass(frozen=True)
class Entry:
    """A function or a class, or a method or property of its `owner`. `prefix` is how it is reached."""

    name: str
    thing: Any
    prefix: str = "hd."
    owner: "Entry | None" = None

    @property
    def title(self) -> str:
        return f"{self.owner.name}.{self.name}" if self.owner else self.name

    @property
    def part(self) -> str:
        package = (self.owner or self).thing.__module__.split(".")[1]
        return next(title for title, packages in PARTS.items() if package in packages)

    @property
    def href(self) -> str:
        return f"{page_name(self.part)}#{self.title}"

    @property
    def summary(self) -> str:
        return " ".join((inspect.getdoc(self.thing) or "").split("\n\n")[0].split())

    @cached_property
    def notebook(self) -> str:
        """Where it is defined, as a path under nbs/."""
        module = inspect.getsource(inspect.getmodule((self.owner or self).thing))
        return re.search(r"File to edit: \S*nbs/(\S+\.ipynb)", module)[1]

    def members(self) -> Iterator["Entry"]:
        """The public methods and properties of a class, in the order of their definition."""
        for base in reversed(self.thing.__mro__) if inspect.isclass(self.thing) else []:
            for name, member in vars(base).items() if base.__module__.startswith("hdcml") else []:
                public = name == "__call__" or not name.startswith(("_", "to_data", "from_data"))  # for files
                if public and inspect.getattr_static(self.thing, name) is member:
                    if isinstance(member, classmethod | staticmethod):
                        yield Entry(name, getattr(self.thing, name), f"{self.prefix}{self.name}.", self)
                    elif inspect.isfunction(member) or isinstance(member, property | cached_property):
                        yield Entry(name, member, ".", self)


def page_name(part: str) -> str:
    """The file of a part's page, in the folder of the reference."""
    return f"{list(PARTS).index(part) + 1:02}_{part.lower().split()[-1]}.ipynb"


def own_classes(annotation: Any) -> Iterator[type]:
    """The package's classes that an annotation mentions."""
    if inspect.isclass(annotation) and annotation.__module__.startswith("hdcml"):
        yield annotation
    for argument in get_args(annotation):
        yield from own_classes(argument)


@cache
def entries() -> list[Entry]:
    """Every public name and every type of result, each followed by its members, in the book's order."""
    found = [Entry(name, getattr(hd, name)) for name in hd.__all__]
    found += [Entry(name, getattr(minigrid, name), "hdcml.minigrid.") for name in MINIGRID]
    for entry in found:  # which grows
        calls = [e.thing for e in (entry, *entry.members()) if inspect.isroutine(e.thing)]
        results = [inspect.signature(call).return_annotation for call in calls]
        if entry.prefix == "" or hasattr(entry.thing, "_repr_html_"):  # a result's fields are results too
            results += inspect.get_annotations(entry.thing).values()
        for cls in (cls for result in results for cls in own_classes(result)):
            if (
                not issubclass(cls, dict)
                and cls.__name__[0] != "_"
                and all(cls is not other.thing for other in found)
            ):
                found.append(Entry(cls.__name__, cls, ""))

    def place(entry: Entry) -> tuple[int, str, int]:
        line = inspect.findsource(inspect.unwrap(entry.thing))[1]
        return list(PARTS).index(entry.part), entry.notebook, line

    return [each for entry in sorted(found, key=place) for each in (entry, *entry.members())]


@cache
def examples() -> list[tuple[str, str, str]]:
    """The path, the id and the code of each cell that a page shows and that defines nothing public."""
    return [
        (path.relative_to(NOTEBOOKS).as_posix(), cell.id, cell.source)
        for path in sorted(NOTEBOOKS.glob("**/[0-9]*.ipynb"))
        if ".ipynb_checkpoints" not in path.parts
        for cell in nbformat.read(path, as_version=4).cells
        if cell.cell_type == "code"
        and not re.search(r"^#\| *(default_exp|export|hide|echo)", cell.source, re.MULTILINE)
    ]


def example(entry: Entry) -> str | None:
    """The address of a cell that uses `entry`, or failing that its class."""
    use = re.compile(rf"\.{entry.name}\b" if entry.owner else rf"\b{entry.name}[(.),]")
    class_name = entry.owner.name if entry.owner else ""
    pages = {entry.notebook} | {path for path, _, code in examples() if class_name in code}
    cells = [(path, id) for path, id, code in examples() if path in pages and use.search(code)]
    if not cells:
        return entry.owner and example(entry.owner)
    return "#".join(min(cells, key=lambda cell: ("internals" in cell[0], cell[0] != entry.notebook)))


def usage(entry: Entry) -> str:
    """How to call it, and what kind of thing it is."""
    thing = entry.thing
    if not callable(thing):
        return "*Property.*"
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"*Error*, a kind of `{thing.__base__.__name__}`."
    if not entry.prefix:
        return "*Type of result.*"
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
    call = f"{entry.prefix}{entry.name}{inspect.Signature([p for p in bare if p.name != 'self'])}"
    call = call.replace("<factory>", "...")  # a dataclass's default that is made afresh
    kind = "Class" if inspect.isclass(thing) else "Method" if entry.owner else "Function"
    if entry.owner and entry.prefix != ".":
        kind = "Class method" if inspect.ismethod(thing) else "Static method"
    return f"*{kind}.*\n\n```{{.python .signature}}\n{call}\n```"


def straight_quotes(text: str) -> str:
    """Markdown in which a quoted value can be copied into code: Quarto curls only its apostrophes."""
    return re.sub(r"""(`[^`]*`|\w'\w)|["']""", lambda found: found[1] or "\\" + found[0], text)


def prose(entry: Entry) -> str:
    """A NumPy-style docstring as Markdown, with each section a list of definitions."""
    linked = {e.name: f"[{e.name}]({e.href})" for e in entries() if not e.owner and e.name[0].isupper()}

    def term(title: str, name: str) -> str:
        if title not in ("Returns", "Raises"):
            return f"`{name}`"
        return re.sub(r"\w+|[\[\]|]", lambda w: linked.get(w[0], re.sub(r"\W", r"\\\g<0>", w[0])), name)

    opening, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(entry.thing) or "")
    blocks = [straight_quotes(opening)]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        items = re.findall(r"^(\S.*)\n((?: +.*\n?)+)", body, re.MULTILINE)
        listed = "\n\n".join(f"{term(title, name)}\n:   {' '.join(text.split())}" for name, text in items)
        blocks += [
            f"[{'Attributes' if title == 'Parameters' and not entry.prefix else title}]{{.rubric}}",
            f"```python\n{body}\n```" if title == "Examples" else straight_quotes(listed or body),
        ]
    return "\n\n".join(blocks)


def section(entry: Entry) -> str:
    """The heading, usage, text and links of one entry. A method that classes share is explained once."""
    start = f"### [`{entry.owner.name}.`]{{.owner}}" if entry.owner else "## "
    heading = f"{start}`{entry.name}` {{#{entry.title} .entry}}"
    first = next(other for other in entries() if other.thing is entry.thing)
    if first is not entry and callable(entry.thing):
        return f"{heading}\n\n{entry.summary} See [`{first.title}`]({first.href})."
    links = [f"[Source](../{entry.notebook}#def-{(entry.owner or entry).name})"]
    links += [f"[In use](../{address})"] if (address := example(entry)) else []
    return "\n\n".join([heading, usage(entry), prose(entry), " · ".join(links)])


def pages() -> dict[str, str]:
    """The Markdown of each part's page, by the name of its file."""
    return {
        page_name(part): "\n\n".join([f"# {part}\n\n> API reference", *map(section, group)])
        for part, group in groupby(entries(), lambda entry: entry.part)
    }


def index() -> str:
    """A link to every name, part by part."""
    blocks = []
    for part, group in groupby(entries(), lambda entry: entry.part):
        links = (f"[`{entry.name}`]({entry.href})" for entry in group if not entry.owner)
        blocks += [f"## {part}", " · ".join(links)]
    return "\n\n".join(blocks)
