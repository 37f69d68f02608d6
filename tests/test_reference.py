"""Every public call explains its parameters and its result, and its examples run."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest

import hdcml as hd
from hdcml import minigrid


def public():
    """Each public function, class and method, by name."""
    things = {name: getattr(hd, name) for name in hd.__all__}
    things |= {
        name: getattr(minigrid, name) for name in ("perceive", "FirstPerson") if hasattr(minigrid, name)
    }
    for name, thing in things.items():
        yield name, thing
        for member, call in inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else []:
            if re.fullmatch(r"__call__|[^_].*", member) and "hdcml" in str(getattr(call, "__module__", "")):
                yield f"{name}.{member}", call


PUBLIC = dict(public())


@pytest.mark.parametrize("name", PUBLIC)
def test_the_parameters_and_the_result_are_explained(name):
    thing = PUBLIC[name]
    text = inspect.getdoc(thing)
    assert text
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return
    signature = inspect.signature(thing)
    entries = re.findall(r"^\**(\w+)\n    \S", text, re.MULTILINE)
    assert [parameter for parameter in signature.parameters if parameter not in [*entries, "self"]] == []
    assert inspect.isclass(thing) or signature.return_annotation is None or "Returns\n---" in text


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"hd": hd, "np": np, "nx": nx}
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(examples)
    plt.close("all")
    assert outcome.attempted and not outcome.failed
