"""A consortium whose sites come late, mend their tables and leave: the page says who is there."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from support.credentials import saved
from support.processes import free_address

from byzmd.cli.status import describe
from byzmd.cli.summary import closing_summary
from byzmd.common.credentials.cluster import Cluster
from byzmd.deploy.operator import Operator
from byzmd.master.status import stored_status

pytestmark = [pytest.mark.browser, pytest.mark.slow]

PAGE = r"live page is at (\S+)"
JOB = "--problem logistic --target sick --fit stochastic --workers 4 --rounds 300 --seed 0"


def write_table(path, seed, column="glucose", unit=1):
    rng = np.random.default_rng(seed)
    glucose, age = rng.normal(120, 20, 600), rng.normal(60, 10, 600)
    sick = (glucose + age + rng.normal(0, 20, 600) > 180).astype(int)
    pl.DataFrame({column: glucose / unit, "age": age, "sick": sick}).write_csv(path)


def test_sites_that_are_missing_late_mended_and_gone(spawn, visit, report, tmp_path):
    cluster, folder = Cluster.create(tmp_path / "cluster", free_address()), tmp_path / "run"
    names = ["east", "liar", "north", "south", "west"]
    invites = {one.name: saved(one, tmp_path) for one in cluster.invite(names)}

    def start(name, flags="", **faults):
        write_table(tmp_path / f"{name}.csv", names.index(name), **faults)
        return spawn(f"worker --invite {invites[name]} --data {name}.csv {flags}")

    def expect_attendance(page, joined, missing):
        expect(page.locator("#joined")).to_have_text(f"Joined: {', '.join(joined)}")
        expect(page.locator("#missing")).to_have_text(f"Missing: {', '.join(missing)}")
        with urlopen(page.url + "run.json") as answer:
            view = json.load(answer)
        with ThreadPoolExecutor() as pool:  # This thread's event loop is Playwright's.
            live = pool.submit(Operator(cluster.address, cluster).status).result()
        for told in view, stored_status(folder), live:
            assert (told["joined"], told["missing"]) == (joined, missing)
        assert re.search(f"missing +{', '.join(missing)}", describe(stored_status(folder)))

    master = spawn(f"master {JOB} --pace 0.25 --dashboard 0 --out run")
    east, north, _ = start("east", "--epsilon 8"), start("north"), start("south")
    page = visit(master.wait_for(PAGE)[1])
    expect(page.locator("#headline")).to_contain_text("3 of 4 workers have joined")
    expect_attendance(page, ["east", "north", "south"], ["liar", "west"])

    start("west", column="glukose").wait(None)
    master.wait_for("west: column 'glucose' is not in its table")
    west = start("west", unit=18)
    west.wait_for("column 'glucose' has a mean of .* check its units")
    expect(page.locator("#notices")).to_contain_text("west: column 'glucose' has a mean")
    expect(page.locator("#missing")).to_have_text("Invited, and never joined: liar")
    assert "cannot train" not in page.inner_text("#notices") + west.log

    liar = start("liar", "--attack gaussian:1000", unit=0.01)
    expect(page.locator("#notices")).to_contain_text("liar: column 'glucose' has a mean")
    excluded = master.wait_for(r"round (\d+): liar is excluded")[1]
    for one in liar, east:
        one.signal(signal.SIGTERM)
    expect(page.locator("#headline")).to_contain_text("2 left.")

    master.signal(signal.SIGINT)
    master.wait(1)
    north.kill()
    master = spawn("master --resume --out run --pace 0 --dashboard 0 --json")
    page = visit(master.wait_for(PAGE)[1])
    expect_attendance(page, ["south", "west"], ["east", "liar", "north"])
    expect(page.locator("#headline")).to_contain_text("2 of 3 workers have joined")
    page.close()
    start("north")
    result = master.result()

    left, spent = result["left"], result["privacy"]["east"]["epsilon"]
    assert left.keys() == {"liar", "east"} and "liar" in result["excluded"] and spent > 0
    assert stored_status(folder)["left"] == pytest.approx(left, abs=1)
    told = closing_summary(result)
    assert f"liar, since round {excluded}:" in told and "with 5 workers" in told
    assert f"liar in round {left['liar']}, while excluded" in told
    assert re.search(rf"east +480 +0.0% .* {spent:.3g}\n", told)
    page = visit(report(folder) + "#liar")
    expect(page.locator("#headline")).to_contain_text(re.compile(r"^\d of 5 workers .* 2 left\."))
    expect(page.locator("#verdict")).to_contain_text(f"liar was excluded in round {excluded}:")
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"It left in round \d+\."))
    row = page.locator("#sites tr:has-text('east')")
    expect(row.locator(".pill")).to_have_text("left")
    expect(row.locator("[data-title='ε']")).to_have_text(f"{spent:.3g}")
    expect(page.locator("#notices")).to_contain_text("west: column 'glucose' has a mean")
    assert "cannot train" not in page.inner_text("#notices") + told
    assert not (folder / "starting.json").exists()
