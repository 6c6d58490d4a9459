"""The live page and the report, in headless Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

import byzmd

pytestmark = pytest.mark.browser

HOSTILE = "</script><script>alert(1)</script><img src=x onerror=alert(1)>$data"
HOSTILE_JOB = f"""
import numpy as np
from byzmd.common.defenses.base import Verdict

TEXT = {HOSTILE!r}

class Problem:
    constraint_names = [TEXT]
    weight_names = [TEXT, "=1+1"]
    def __init__(self, shard): pass
    def initial_weights(self): return np.full(2, 0.5)
    def gradient(self, weights, rng): return weights
    def constraints(self, weights, rng): return [-1.0], [[0.0, 0.0]]
    def evaluate(self, weights): return {{TEXT: 1.0, "=1+1": np.inf, "round": 7.0}}
    holdout_metrics = evaluate

class Defense:
    def __init__(self, setting): self.state = {{}}
    def aggregate(self, round):
        last = np.arange(len(round.present)) == 2
        return Verdict(round.gradients[0], last, None, {{TEXT: 2.0 * last}}, {{TEXT: TEXT}})
"""


def map_states(page, rows):
    """The state whose colour each row of the map has at its right end."""
    return page.evaluate(
        """(rows) => {
          const { ctx, bbox } = plots.get(byId("map"));
          return Array.from({ length: rows }, (_, row) => {
            const y = bbox.top + ((row + 0.5) * bbox.height) / rows;
            const rgb = ctx.getImageData(bbox.left + bbox.width - 2, y, 1, 1).data.slice(0, 3);
            const hex = [...rgb].map((part) => part.toString(16).padStart(2, "0")).join("");
            const states = [...Object.keys(STATES), "unchecked"];
            return states.find((state) => colourOf(state) === `#${hex}`);
          });
        }""",
        rows,
    )


@pytest.mark.slow
def test_the_live_page_shows_an_injected_attacker_being_caught(spawn, visit):
    run = spawn("run --workers 3 --dim 20 --rounds 1000000 --pace 0.02 --seed 0 --dashboard 0")
    page = visit(run.wait_for(r"live page is at (\S+)")[1])
    expect(page.locator("#headline")).to_contain_text("None of 3 workers is excluded")
    attacker = spawn(f"worker {run.address} --name intruder --attack gaussian:100")
    since, reason = run.wait_for(r"round (\d+): intruder is excluded: (.*)").groups()

    expect(page.locator("#headline")).to_contain_text("1 of 4 workers is excluded")
    expect(page.locator("#verdict")).to_contain_text(
        f"intruder was excluded in round {int(since):,}"
    )
    expect(page.locator("#tests b.over").first).to_be_visible()
    expect(page.locator("#verdict")).to_contain_text("disagreement, not guilt")
    expect(page.locator("#heaviest .track")).to_have_count(12)
    attacker.wait_for(re.escape(reason))
    page.locator("#map .u-over").click(position={"x": 50, "y": 3})
    expect(page.locator("#picker")).to_have_value("worker-0")
    expect(page.locator("#verdict")).to_contain_text("worker-0 was never excluded")

    run.signal(signal.SIGINT)
    expect(page.locator("#phase")).to_have_text("stopped")
    expect(page.locator("#exclusions")).to_contain_text("intruder")
    run.wait(1)


def test_a_report_of_two_runs_opens_on_a_dark_phone_with_no_network(tmp_path, visit, report):
    job = {"workers": 5, "byzantine": 2, "attack": "gaussian:1000", "rounds": 40, "seed": 0}
    result = byzmd.simulate(**job, defense="paper", step="theory", out=tmp_path / "defended")
    byzmd.simulate(**job, defense="mean", out=tmp_path / "plain")
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "offline": True}
    page = visit(report(tmp_path / "defended", tmp_path / "plain"), **phone)

    assert len(result["exclusions"]) == 2
    for name, why in result["exclusions"].items():
        row = page.locator("#exclusions li", has_text=name)
        expect(row).to_contain_text(f"Excluded in round {why['round']}: {why['reason']}")
    expect(page.locator("#metrics-legend li")).to_have_text(["defended", "plain"])
    expect(page.locator("#metrics-hint")).to_contain_text("excess risk ≤")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 26)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert map_states(page, 5) == ["trusted"] * 3 + ["excluded"] * 2
    page.get_by_role("button", name="plain").click()
    expect(page.locator("#notices")).to_contain_text("the defense mean checks nobody")
    assert map_states(page, 5) == ["unchecked"] * 5


def test_hostile_text_stays_text_and_any_kind_of_evidence_is_shown(tmp_path, visit, report):
    code, name = tmp_path / "hostile.py", "<img src=x onerror=alert(1)>"
    code.write_text(HOSTILE_JOB)
    job = {"problem": f"{code}:Problem", "defense": f"{code}:Defense", "geometry": "simplex"}
    byzmd.simulate(**job, workers=3, rounds=5, out=tmp_path / name)
    url = report(tmp_path / name)
    page = visit(url)
    for part in "verdict", "tests", "holdout", "metrics", "constraints", "heaviest":
        expect(page.locator(f"#{part}")).to_contain_text(HOSTILE)
    expect(page.locator("#facts")).to_contain_text(name)
    expect(page.locator("#metrics")).to_contain_text("round 7")
    plain = visit(url, java_script_enabled=False)
    assert HOSTILE in plain.inner_text("noscript")
    assert page.locator("img").count() == plain.locator("img").count() == 0
