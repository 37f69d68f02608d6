"""Every public call explains its parameters and its result, and its examples run."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest

import hdcml as hd
from tools.reference import entries, example, section

ENTRIES = {entry.title: entry for entry in entries()}
PUBLIC = {name: entry.thing for name, entry in ENTRIES.items()}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_parameters_and_the_result_are_explained(name):
    thing = PUBLIC[name]
    text = inspect.getdoc(thing)
    assert text
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    signature = inspect.signature(thing)
    explained = re.findall(r"^\**(\w+)\n    \S", text, re.MULTILINE)
    assert [parameter for parameter in signature.parameters if parameter not in [*explained, "self"]] == []
    assert inspect.isclass(thing) or signature.return_annotation is None or "Returns\n---" in text


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"hd": hd, "np": np, "nx": nx}
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(examples)
    plt.close("all")
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if entry.prefix == "hd."])
def test_there_is_an_example_or_a_link_to_one(name):
    thing = PUBLIC[name]
    returned = any(
        name in str(getattr(call, "__annotations__", {}).get("return")) for call in PUBLIC.values()
    )
    assert ">>>" in thing.__doc__ or example(ENTRIES[name]) or returned


def test_no_result_has_a_type_that_says_nothing():
    vague = r"Returns\n-+\n(Any\b|.*(Self|~|tuple\[Any, Any))"
    assert [name for name, thing in PUBLIC.items() if re.search(vague, inspect.getdoc(thing))] == []
    assert "[CML](02_learners.ipynb#CML)\n:" in section(ENTRIES["CML.from_graph"])


def test_quoted_values_keep_straight_quotes_on_the_site():
    assert r"\"pinv-sign\"" in section(ENTRIES["CML.with_rule"])
