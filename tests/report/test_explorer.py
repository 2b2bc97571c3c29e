"""The page in a real browser. It needs Chromium on the PATH, and CI has one."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from samples import TINY, sentences, shapes, train_tiny, waves

import partwhole as pw
from partwhole.cli import main

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = np.array(["<script>alert(1)</script>", "=1+1", "</script><!--"])
ROUTED = {"Trees", "Dials", "Scatter"}
WIDGETS = {
    **dict.fromkeys(["capsnet", "efficient-capsnet"], ROUTED),
    **dict.fromkeys(["matrix-capsnet", "text-capsnet", "scae", "pcae"], ROUTED - {"Dials"}),
    **dict.fromkeys(["cnn", "text-cnn", "aet", "rotnet"], frozenset({"Scatter"})),
    **dict.fromkeys(["point2spatialcapsule", "pointnet"], frozenset({"Scatter", "Clouds"})),
}

pytestmark = pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any error, dialogue or request for another file."""
    faults, pages = [], []

    def opened(path, **options):
        assert path.stat().st_size < 10_000_000
        assert str(Path.cwd()) not in path.read_text(encoding="utf-8")
        address, page = path.resolve().as_uri(), browser.new_page(**options)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address)
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


def pixels(widget):
    return widget.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def use_trees(widget):
    before = widget.locator("figcaption").inner_text()
    widget.locator(".picker button").last.press("Enter")
    expect(widget.locator("figcaption")).not_to_have_text(before)
    wholes, lit = widget.locator(".wholes button"), set()
    for whole in wholes.all():
        whole.hover()
        lit.add(widget.locator(".stage").inner_html())
    assert len(lit) == wholes.count() > 0
    widget.page.mouse.move(0, 0)
    wholes.last.press("Enter")
    expect(wholes.last).to_have_attribute("aria-pressed", "true")
    if widget.locator("input").count():
        widget.locator("input").press("Home")
        expect(widget.locator("output")).to_contain_text("1 of")


def use_dials(widget):
    before = pixels(widget)
    widget.locator("input").nth(1).press("End")
    expect(widget.locator("figcaption")).to_contain_text("+0.25 on dimension 1")
    assert pixels(widget) != before


def use_map(widget):
    picked = set()
    for dot in widget.locator("circle[fill]").all()[:3]:
        dot.click(force=True)
        assert widget.locator(".ring").get_attribute("cx") is not None
        picked.add(widget.locator("figcaption").inner_text())
    assert len(picked) > 1
    walked = set()
    for key in "Left", "Right", "Up", "Down":
        widget.locator("svg").press(f"Arrow{key}")
        walked.add(widget.locator("figcaption").inner_text())
    assert len(walked) > 1


def use_clouds(widget):
    views = {pixels(widget)}
    widget.locator("canvas").press("ArrowLeft")
    views.add(pixels(widget))
    widget.locator("canvas").drag_to(widget.locator("canvas"), target_position={"x": 20, "y": 20})
    assert len(views | {pixels(widget)}) == 3


USES = {"Trees": use_trees, "Dials": use_dials, "Scatter": use_map, "Clouds": use_clouds}


@pytest.mark.parametrize("name", [*TINY, "signals"])
def test_the_controls_of_every_kind_of_model(name, visit):
    run = train_tiny("capsnet", waves(30)) if name == "signals" else train_tiny(name)
    page = visit(run.report(), viewport={"width": 360, "height": 700}, color_scheme="dark")
    widgets = {w.get_attribute("data-explore"): w for w in page.locator("[data-explore]").all()}
    assert set(widgets) == WIDGETS.get(run.record.model, set())
    for kind, widget in widgets.items():
        USES[kind](widget)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_stepping_through_routing_moves_the_support(trained, visit):
    widget = visit(trained.path / "report.html").locator("[data-explore=Trees]")
    last = widget.locator(".stage").inner_html()
    widget.locator("input").press("Home")
    assert widget.locator(".stage").inner_html() != last


@pytest.mark.parametrize("name", ["capsnet", "text-capsnet"])
def test_names_and_texts_stay_text_and_can_be_left_out(name, visit):
    texts = [f"<img src=x onerror=alert(1)> secret {text}" for text in sentences(30)[0]]
    x = texts if "text" in name else shapes(30)[0]
    np.savez("d.npz", x=x, y=HOSTILE[np.arange(30) % 3])
    run = train_tiny(name, "d.npz", out="run")
    page = visit(run.report())
    assert set(page.locator(".wholes button span:first-child").all_inner_texts()) == set(HOSTILE)
    expect(page.locator("header")).to_contain_text("holds samples of the data")
    assert main(["predict", "run", "d.npz", "--out", "p.csv"]) == 0
    with Path("p.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert main(["report", "run", "--no-samples", "--out", "shared.html"]) == 0
    shared = visit(Path("shared.html")).content()
    assert not any(mark in shared for mark in ("secret", "data:image/png", "holds samples"))
    assert "<script>" not in pw.load("run")._repr_html_()
