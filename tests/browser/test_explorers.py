"""Every control of every explorer changes the picture: on the site, and in a live JupyterLab."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

PAGES = [
    "1_algebra/capacity.html",
    "2_cml/planning.html",
    "4_orchestration/compared.html",
    "5_schemas/similarity.html",
    "6_beyond/learning.html",
    "6_beyond/agent.html",
    "6_beyond/programs.html",
    "8_internals/explorer.html",
]

# A checksum of the pixels on show. The picture's URL would change even if its content did not.
PIXELS = """() => {
    const image = document.querySelector("img.widget-image");
    if (!image?.complete || !image.naturalWidth) return null;
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const bytes = canvas.getImageData(0, 0, image.naturalWidth, image.naturalHeight).data;
    return "#" + new Int32Array(bytes.buffer).reduce((sum, pixel) => (Math.imul(sum, 31) + pixel) | 0, 0);
}"""


def new_picture(page, old=None):
    """Wait for a picture other than `old`, and return its checksum."""
    changed = f"old => {{ const now = ({PIXELS})(); return now !== old && now; }}"
    return page.wait_for_function(changed, arg=old, polling=50).json_value()


def move_every_control(page):
    """Take each menu through its options and each slider to its end, expecting a new picture each time."""
    picture, moves = new_picture(page), 0
    for menu in page.locator(".widget-dropdown select").all():
        first, options = menu.evaluate("menu => [menu.selectedIndex, menu.length]")
        for shift in range(1, options + 1):
            menu.select_option(index=(first + shift) % options)
            picture, moves = new_picture(page, picture), moves + 1
    for handle in page.locator(".noUi-handle").all():
        now, last = (int(float(handle.get_attribute(f"aria-value{name}"))) for name in ("now", "max"))
        for key in ["ArrowRight"] * (last - now) + ["ArrowLeft"] * last:
            handle.press(key)
            picture, moves = new_picture(page, picture), moves + 1
    assert moves >= 2
    if page.locator(".widget-play").count():
        page.locator(".widget-play button").first.click()
        new_picture(page, picture)


@pytest.mark.parametrize("path", PAGES)
def test_recorded_controls_change_the_picture(visit, path):
    page = visit(path)
    expect(page.locator("img.widget-image")).to_have_count(1)
    expect(page.locator("main img.figure-img").first).to_be_visible()  # the still beside it
    move_every_control(page)


@pytest.mark.parametrize("path", PAGES)
def test_explorer_fits_a_phone(visit, path):
    page = visit(path)
    page.set_viewport_size({"width": 375, "height": 700})
    new_picture(page)
    for part in page.locator("img.widget-image, .widget-slider, .widget-dropdown").all():
        box = part.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 375


@pytest.mark.parametrize("path", PAGES)
def test_controls_have_labels_and_no_box_that_ignores_typing(visit, path):
    page = visit(path)
    new_picture(page)
    expect(page.locator(".widget-play button:not([aria-label]), img.widget-image:not([alt])")).to_have_count(
        0
    )
    for box in page.locator(".widget-readout:visible").all():  # only a step's number can be typed
        before = new_picture(page)
        box.fill("1")
        box.press("Enter")
        new_picture(page, before)


def test_menus_and_picture_agree_after_going_back(visit, site_url):
    page = visit("2_cml/planning.html")
    first, menu = new_picture(page), page.locator(".widget-dropdown select").first
    start = menu.input_value()
    menu.select_option(index=1)
    new_picture(page, first)
    page.goto(site_url + "index.html")
    page.go_back()  # Playwright's Chromium keeps no page alive, so this loads it again
    assert (new_picture(page), menu.input_value()) == (first, start)


@pytest.fixture
def lab_url(tmp_path):
    """A JupyterLab of its own on loopback, opened at the notebook that the test writes to `a.ipynb`."""
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
    token = secrets.token_hex()
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
    ]
    offline = [
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path)) | {"JUPYTER_TOKEN": token}
    with subprocess.Popen([*command, *offline], cwd=tmp_path, env=environment) as lab:
        try:
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("jpserver-*-open.html")):
                assert lab.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.2)
            port = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token={token}"
        finally:
            lab.terminate()


def write_notebook(folder, *cells):
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=list(cells), metadata={"kernelspec": kernel}), folder / "a.ipynb"
    )


def test_live_controls_change_the_picture_in_jupyterlab(tab, lab_url, tmp_path):
    write_notebook(tmp_path, nbformat.v4.new_code_cell("import hdcml as hd\nhd.explore_hanoi(rings=2)"))
    tab.goto(lab_url)
    expect(tab.get_by_text("(ipykernel) | Idle")).to_be_visible()  # before that, Lab ignores a request to run
    tab.locator(".jp-Cell .cm-content").click()
    tab.keyboard.press("Control+Enter")
    move_every_control(tab)


def test_a_notebook_that_has_not_been_run_says_how_to_get_the_controls(tab, lab_url, tmp_path):
    chapter = nbformat.read(Path(__file__).parents[2] / "nbs/3_hanoi/03_ridge.ipynb", as_version=4)
    (shipped,) = (cell for cell in chapter.cells if cell.source.endswith("\nexplorer"))
    saved = nbformat.v4.new_code_cell("import hdcml as hd\nhd.explore_hanoi(rings=2)")
    nbclient.execute(nbformat.v4.new_notebook(cells=[saved]), kernel_name="python3")
    write_notebook(tmp_path, shipped, saved)
    tab.goto(lab_url)
    expect(tab.locator(".jp-OutputArea-output")).to_contain_text(["run this cell for the controls"] * 2)
