"""Every page of the built site is whole, offline, small and readable on a phone."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tools import reference

NOTEBOOKS = Path(__file__).resolve().parents[2] / "nbs"
PHONE = {"width": 390, "height": 800}


def narrative_order(path):
    number = re.match(r"\d*", path.name)[0]
    return path.parent.parts, int(number or 0), path.name


SOURCES = [path.relative_to(NOTEBOOKS) for path in NOTEBOOKS.rglob("[!.]*.ipynb")]
SOURCES += [Path("7_reference", reference.page_name(part)) for part in reference.PARTS]
PAGES = [
    path.with_name(re.sub(r"^\d+_", "", path.stem) + ".html").as_posix()
    for path in sorted(SOURCES, key=narrative_order)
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
def test_page_is_small_describes_its_figures_and_shows_no_directives(site, path):
    page = site / path
    pictures = [page.parent / image["src"] for image in parsed(page).select("img[src]")]
    assert sum(file.stat().st_size for file in [page, *pictures]) < 3_000_000
    assert not [image["src"] for image in parsed(page).select("main img") if not image.get("alt")]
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


def test_the_reference_has_every_name_and_method_and_an_index(site):
    found = {
        entry["id"]
        for page in site.glob("7_reference/*.html")
        for entry in parsed(page).select("section.entry")
    }
    assert found == {entry.title for entry in reference.entries()} >= {"bind", "CML.from_graph", "Step"}
    listed = {link.text for link in parsed(site / "7_reference/names.html").select("main a:has(code)")}
    assert listed == {name for name in found if "." not in name}


def test_signatures_are_whole_on_a_phone_and_say_what_they_are(visit):
    page = visit("7_reference/learners.html")
    page.set_viewport_size(PHONE)
    expect(page.locator("[id='CML.from_graph']")).to_contain_text("Class method")
    expect(page.locator("[id='CML.from_graph']")).to_contain_text("hd.CML.from_graph(graph")
    clipped = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
    assert page.locator("main pre, main div.sourceCode").evaluate_all(clipped) == []


def test_the_contents_beside_a_reference_page_show_whole_names(visit):
    page = visit("7_reference/orchestration.html")
    expect(page.locator("#TOC").get_by_text("dimension").first).to_be_visible()
    assert page.locator("#quarto-margin-sidebar").evaluate("box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize(
    ("query", "target"),
    [
        ("How an explorer works", "8_internals/explorer.html"),
        ("CML.from_graph", "learners.html.*#CML.from_graph$"),
        ("SchemaMemory.recall", "schemas.html.*#SchemaMemory.recall$"),
        ("eq 7", "2_cml/planning.html"),
        ("eq. 27", "4_orchestration/composite.html"),
        ("equation 7", "2_cml/planning.html"),
    ],
)
def test_the_first_result_of_a_search(visit, query, target):
    page = visit("7_reference/names.html")
    page.locator("#quarto-search input").fill(query)
    page.locator(".aa-Item a").first.click()
    expect(page).to_have_url(re.compile(target))


def test_the_map_of_the_papers_leads_to_the_very_equation(visit):
    page = visit("7_guides/paper_map.html")
    page.get_by_role("link", name="Eq. 27").click()
    expect(page.locator(".katex-display").filter(has_text="(27)")).to_be_in_viewport()


@pytest.mark.parametrize("path", ["3_hanoi/oscillation.html", "4_orchestration/compared.html"])
def test_a_published_figure_and_ours_stand_together_on_a_phone(visit, path):
    page = visit(path)
    page.set_viewport_size(PHONE)
    tables = page.locator(".findings").filter(has_text=re.compile("Table II"))
    box = tables.first.locator("table").bounding_box()
    last = tables.first.locator("tr").last.locator("td").last.bounding_box()
    assert box["x"] >= 0 and last["x"] + last["width"] <= PHONE["width"]
    link = tables.first.locator("td a").first
    link.click()
    expect(page.locator(":target")).to_contain_text(link.inner_text())


# Scrolls a table to its end. Gives the two sides of its first row's name, and the end of that row.
SCROLLED = """table => {
    for (const box of [table, table.closest(".cell-output-display")]) box?.scrollTo(10000, 0);
    const cells = [...table.tBodies[0].rows[0].cells].map(cell => cell.getBoundingClientRect());
    return [cells[0].left, cells[0].right, cells.at(-1).right];
}"""


def test_tables_keep_their_row_names_in_view_on_a_phone(site, visit):
    for path in (path for path in PAGES if parsed(site / path).select("main table")):
        page = visit(path)
        page.set_viewport_size(PHONE)
        for table in page.locator("main table:visible").all():
            left, right, end = table.evaluate(SCROLLED)
            scrolls = table.evaluate("table => table.scrollLeft > 0")
            assert left >= 0 and end <= PHONE["width"], path
            assert not scrolls or right < 0.6 * PHONE["width"], path  # the names leave room for the rest


def test_tables_that_can_fit_a_phone_are_whole(visit):
    page = visit("6_beyond/vectors.html")
    page.set_viewport_size(PHONE)
    rows = [row.bounding_box() for row in page.locator(".cell-output tbody tr").all()]
    assert rows and all(row["x"] + row["width"] <= PHONE["width"] for row in rows)


def test_a_detailed_figure_scrolls_on_a_phone_and_does_not_shrink(visit):
    page = visit("6_beyond/systems.html")
    page.set_viewport_size(PHONE)
    assert page.locator(".detailed img").bounding_box()["width"] > 1.5 * PHONE["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_printed_text_wraps_on_a_phone(visit):
    page = visit("4_orchestration/monolithic.html")
    page.set_viewport_size(PHONE)
    hidden = page.locator(".cell-output pre").evaluate_all(
        "all => all.map(e => e.scrollWidth - e.clientWidth)"
    )
    assert set(hidden) == {0}


def test_the_sidebar_shows_the_current_page(visit):
    page = visit("8_internals/display.html")
    on_top = """link => {
        const box = link.getBoundingClientRect();
        return link.contains(document.elementFromPoint(box.x + 5, box.y + 5));
    }"""
    assert page.locator("#quarto-sidebar a.active").evaluate(on_top)


def test_every_section_of_the_sidebar_opens_by_keyboard(visit):
    page = visit("index.html")
    page.locator("#quarto-sidebar a.sidebar-link[href]").first.focus()
    hidden = page.locator("#quarto-sidebar a.sidebar-link[href]:not(:visible)")
    assert hidden.count()
    for _ in PAGES:
        page.keyboard.press("Tab")
        if page.locator("#quarto-sidebar [aria-expanded=false]:focus").count():
            page.keyboard.press("Enter")
    expect(hidden).to_have_count(0)
