"""A browser and a table, shared by the page's tests."""

import numpy as np
import polars as pl
import pytest
from support.browser import chromium, visiting

from byzmd.master.page.report import make_report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    with visiting(browser) as visit:
        yield visit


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
