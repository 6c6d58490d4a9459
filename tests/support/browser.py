"""Chromium, for the tests of the page."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.processes import PATIENCE

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=1000 * PATIENCE)


@contextlib.contextmanager
def chromium():
    """Playwright keeps an event loop running in this thread, which other modules must not meet."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextlib.contextmanager
def visiting(browser):
    """Opens pages, which must raise no error, open no dialog and ask nothing of anyone else."""
    pages, faults = [], []

    def visit(url, phone=False, **options):
        page, home = browser.new_page(**(PHONE if phone else {}) | options), url.partition("#")[0]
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
