"""Every page of the built site is whole, offline, small and readable on a phone."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

import hdcml as hd

NOTEBOOKS = Path(__file__).resolve().parents[2] / "nbs"


def narrative_order(path):
    number = re.match(r"\d*", path.name)[0]
    return path.parent.parts, int(number or 0), path.name


SOURCES = sorted((p.relative_to(NOTEBOOKS) for p in NOTEBOOKS.rglob("[!.]*.ipynb")), key=narrative_order)
PAGES = [
    path.with_name(re.sub(r"^\d+_", "", path.stem) + ".html").as_posix()
    for path in SOURCES
    if ".ipynb_checkpoints" not in path.parts
]


@cache
def parsed(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@pytest.mark.parametrize("path", PAGES)
def test_page_renders_offline_and_fits_a_phone(visit, path):
    page = visit(path)
    expect(page.locator("h1.title").last).to_be_visible()
    assert page.locator(".katex-error").all_inner_texts() == []
    assert page.locator("main .math:not(:has(.katex))").all_inner_texts() == []
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375", timeout=5000)


@pytest.mark.parametrize("path", PAGES)
def test_page_is_small_and_shows_no_directives(site, path):
    page = site / path
    pictures = [page.parent / image["src"] for image in parsed(page).select("img[src]")]
    assert sum(file.stat().st_size for file in [page, *pictures]) < 3_000_000
    assert not [
        code.text for code in parsed(page).select(".cell-code") if re.search(r"^#\|", code.text, re.M)
    ]


@pytest.mark.parametrize("path", PAGES)
def test_internal_links_lead_somewhere(site, path):
    page, broken = site / path, []
    for link in parsed(page).select("a[href]"):
        url = urlsplit(link["href"])
        if url.scheme:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        target = target / "index.html" if target.is_dir() else target
        found = target.is_file() and target.is_relative_to(site) and target.suffix != ".ipynb"
        if not found or (url.fragment and unquote(url.fragment) not in anchors(target)):
            broken.append(link["href"])
    assert not broken


@cache
def anchors(path):
    return {element["id"] for element in parsed(path).select("[id]")}


def test_sidebar_lists_every_notebook_in_narrative_order(site):
    links = parsed(site / "index.html").select("#quarto-sidebar a.sidebar-link[href]")
    first = ["index.html", "tour.html"]
    rest = [page for page in PAGES if page not in first]
    assert [link["href"].removeprefix("./") for link in links] == first + rest


def test_reference_has_every_public_name(site):
    headings = {heading.text.strip() for heading in parsed(site / "7_guides/api.html").select("main h3")}
    contents = {link.text.strip() for link in parsed(site / "7_guides/api.html").select("#TOC li li a")}
    assert headings == contents == set(hd.__all__)


def test_search_leads_from_a_subfolder_to_a_page(visit):
    page = visit("7_guides/api.html")
    page.locator("#quarto-search input").fill("How an explorer works")
    page.locator(".aa-Item a[href*='8_internals/explorer.html']").first.click()
    expect(page.locator("h1.title").last).to_have_text("How an explorer works")
