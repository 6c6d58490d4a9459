"""A browser and a table, shared by the page's tests."""

import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from support.processes import PATIENCE

from byzmd.master.page.report import make_report

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, which other modules must not meet."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error, open no dialog and ask nothing of anyone else."""
    pages, faults = [], []

    def visit(url, phone=False, **options):
        touch = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
        page, home = browser.new_page(**(touch if phone else {}) | options), url.partition("#")[0]
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said))
        page.on("request", lambda asked: asked.url.startswith(home) or faults.append(asked))
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def report(tmp_path):
    """`report(folder, ...)` writes their report, and returns its URL."""

    def report(*folders):
        file = tmp_path / "report.html"
        file.write_text(make_report(list(folders)), encoding="utf-8")
        return file.as_uri()

    return report


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A file with a class `sick` and a number `level`, both of which its other columns predict."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "table.csv"
    features = rng.normal(size=(2000, 4))
    level = features @ [1, -1, 0.5, 0] + rng.normal(0, 0.5, 2000)
    columns = dict(zip("abcd", features.T, strict=True))
    pl.DataFrame(columns | {"level": level, "sick": (level > 0).astype(int)}).write_csv(path)
    return path
