"""What a reader does with the page: choosing, tapping, selecting, copying and comparing."""

import json
import re
import shutil
from datetime import datetime

import pytest
from playwright.sync_api import expect
from support.folders import lines

import byzmd
from byzmd.cli.summary import closing_summary
from byzmd.master.status import stored_status

pytestmark = pytest.mark.browser

SCRIPTED = """
import numpy as np
from byzmd.common.defenses.base import Verdict

class Defense:
    '''Seat 1 is unusual, seat 2 is excluded for a while, and the last seat but one is clipped.'''

    def __init__(self, setting):
        self.state = {}

    def aggregate(self, round):
        seats = np.arange(len(round.present))
        excluded = (seats == 2) & (10 <= round.number < 20) | (round.invalid & (round.number > 5))
        reasons = {"tally": "its reports keep being odd"}
        mean, clipped = round.gradients[round.present].mean(axis=0), seats == seats[-2]
        ratios, unusual = {"tally": 1.001 * excluded}, {1: "its gradients differ"}
        return Verdict(mean, excluded, clipped, ratios, reasons, unusual=unusual)
"""


def job_on(table):
    return {
        "problem": "logistic",
        "data": table,
        "target": "sick",
        "ignore": "level",
        "seed": 0,
        "fit": "stochastic",
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "scripted.py").write_text(SCRIPTED)
    scripted = {"defense": f"{folder}/scripted.py:Defense", "rounds": 30, "dim": 5, "seed": 0}
    byzmd.simulate(**scripted, workers=5, byzantine=1, attack="nan", out=folder / "scripted")
    byzmd.simulate(**scripted, workers=100, out=folder / "crowd")
    job = job_on(table)
    job |= {"workers": 7, "byzantine": 2, "attack": "sign-flip:5", "attack_from": 20, "rounds": 80}
    for defense in "auto", "mean":
        byzmd.simulate(**job, defense=defense, pace=0.005, out=folder / defense)
    return folder


@pytest.mark.slow
def test_an_undefended_model_that_gets_worse_is_not_green(runs, visit, report):
    page = visit(report(runs / "mean"))
    expect(page.locator("#headline")).to_contain_text("the model got worse")
    expect(page.locator("#notices")).to_contain_text("got worse: accuracy has fallen from 0.")
    expect(page.locator("#notices")).to_contain_text("mean checks nobody")
    expect(page.locator("#map-legend")).to_contain_text("unchecked 7")
    expect(page.locator("body")).to_have_class("warned")
    expect(visit(report(runs / "auto")).locator("body")).to_have_class("finished")


def test_a_comparison_marks_the_best_values_within_a_phones_width(runs, visit, report):
    page = visit(report(runs / "mean", runs / "auto"), phone=True)
    expect(page.locator("#ranking")).to_have_text(re.compile("^auto has the best loss.*accuracy"))
    for metric in "loss", "accuracy":
        best = page.locator(f"#runs tr:has-text('auto') [data-title={metric}] .best")
        expect(best).to_be_in_viewport(ratio=1)
        expect(page.locator(f"#runs [data-title={metric}] .best")).to_have_count(1)


@pytest.mark.slow
def test_runs_are_ranked_only_on_the_same_rows_and_a_tie_is_a_tie(table, visit, report, tmp_path):
    job = {"problem": "logistic", "data": table, "target": "sick", "ignore": "level", "seed": 0}
    job |= {"workers": 3, "rounds": 20, "step": 0.1}
    changes = {"a": {}, "b": {"rounds": 21}, "seed": {"seed": 123456}}
    changes["target"] = {"problem": "linear", "target": "a"}
    for name, change in changes.items():
        byzmd.simulate(**job | change, out=tmp_path / name)
    page, tie = visit(report(tmp_path / "a", tmp_path / "b")), re.compile(r"tie0.* to 0")
    expect(page.locator("#ranking")).to_contain_text(re.compile("a and b tie in .*accuracy"))
    expect(page.locator("#runs [data-title=accuracy]")).to_have_text([tie, tie])
    expect(page.locator("#runs [data-title='--rounds']")).to_have_text(["20", "21"])
    for flag, texts in ("seed", ["no. 1", "no. 2"]), ("target", ["sick", "a"]):
        page.goto(report(tmp_path / "a", tmp_path / flag))
        expect(page.locator("#ranking")).to_contain_text("not measured on the same rows")
        expect(page.locator(f"#runs [data-title='--{flag}']")).to_have_text(texts)
        assert page.locator(".best, .tie").count() == 0 and "123456" not in page.inner_text("main")


def test_long_names_show_the_part_that_differs_and_leave_the_metrics_in_view(
    runs, visit, report, tmp_path
):
    towns = "budapest", "bucharest", "vienna"
    names = [f"university-hospital-{town}-dept-of-cardiology" for town in towns]
    names += [f"university-hospital-budapest-dept-of-{ward}" for ward in ("oncology", "oncology-2")]
    folder = shutil.copytree(runs / "auto", tmp_path / "run")
    for file in folder.glob("*.json*"):
        file.write_text(re.sub(r"worker-([0-4])", lambda k: names[int(k[1])], file.read_text()))
    page = visit(report(folder), viewport={"width": 1280, "height": 800})
    page.locator("#sites").scroll_into_view_if_needed()
    expect(page.locator(f"#sites tr:has-text('{names[0]}') td").last).to_be_in_viewport(ratio=1)
    labels = page.evaluate("plots.get(byId('map')).axes[1]._values")
    assert len(set(labels)) == 7 and max(map(len, labels)) < 36
    assert all(map(str.__contains__, labels, (*towns, "oncology", "2")))


def test_a_workers_link_opens_at_that_worker_on_a_phone(runs, visit, report):
    page = visit(report(runs / "auto") + "#worker-2", phone=True)
    expect(page.locator("#verdict")).to_contain_text("worker-2")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator("#headline")).not_to_be_in_viewport()


def test_a_few_tabs_reach_the_picker_of_a_hundred_sites(table, visit, report, tmp_path):
    job = {"problem": "linear", "data": table, "target": "level", "ignore": "sick", "seed": 0}
    byzmd.simulate(**job, workers=100, rounds=2, step=0.1, out=tmp_path / "run")
    page, reached = visit(report(tmp_path / "run")), []
    expect(page.locator("#sites button")).to_have_count(100)
    for _ in range(5):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.id"))
    assert "picker" in reached


def test_a_chosen_run_and_worker_survive_a_reload(runs, visit, report):
    page = visit(report(runs / "auto", runs / "mean"))
    page.get_by_role("button", name="mean").click()
    expect(page.locator("#facts")).to_contain_text("run mean")
    page.locator("#picker").select_option("worker-6")
    expect(page.locator("#verdict")).to_contain_text("worker-6 was never excluded")
    before = page.inner_text("main")
    page.reload()
    expect(page.locator("#verdict")).to_contain_text("worker-6")
    assert page.inner_text("main") == before


def test_an_unknown_name_in_the_address_shows_nobody_else(runs, visit, report):
    page = visit(report(runs / "scripted") + "#nobody")
    expect(page.locator("#no-worker")).to_contain_text("no such worker in this run: nobody")
    assert "excluded" not in page.inner_text("#worker-card")
    page.locator("#picker").select_option("worker-0")
    expect(page.locator("#verdict")).to_contain_text("worker-0 was never excluded")
    expect(page.locator("#no-worker")).to_be_hidden()


def test_a_tap_brings_the_evidence_into_view_and_leaves_no_tooltip(runs, visit, report):
    page = visit(report(runs / "crowd"), phone=True)
    page.locator("#map .u-over").tap(position={"x": 100, "y": 4})
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator("#tests")).to_contain_text("If past the mark, its reports")
    expect(page.locator("#tests .hint")).to_be_visible()
    assert page.evaluate("getComputedStyle(byId('map'), '::after').content") == "none"
    page.get_by_text("What the colours mean").press("Enter")
    expect(page.locator("#meanings")).to_be_visible()


def test_the_map_of_many_workers_has_a_title_and_the_troubled_first(runs, visit, report):
    page = visit(report(runs / "crowd"))
    expect(page.locator("#map-title")).to_have_text("100 workers, the troubled at the top")
    page.locator("#picker").select_option("worker-0")
    expect(page.locator("#verdict")).to_contain_text("worker-0")
    page.locator("#map .u-over").click(position={"x": 50, "y": 2})
    expect(page.locator("#picker")).to_have_value("worker-2")
    tip = re.compile(r"worker-2 in round \d: trusted")
    expect(page.locator("#map")).to_have_attribute("data-tip", tip)
    assert page.evaluate("plots.get(byId('map')).axes[1]._values") == []


@pytest.mark.parametrize(
    "name, words",
    [
        ("worker-1", ["unusual in 30 rounds", "no accusation", "columns, units and labels"]),
        (
            "worker-2",
            ["keep being odd", "just over the threshold", "readmitted in round 20"],
        ),
        ("worker-3", ["clipped in 30 rounds", "shortened", "columns, units and labels"]),
        ("worker-4", ["keep being odd (", "not guilt", "missing or infinite"]),
    ],
)
def test_the_copied_explanation_is_fit_to_send(runs, visit, report, name, words):
    url = f"{report(runs / 'scripted')}#{name}"
    page = visit(url, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy this explanation").click()
    expect(page.locator("#copied")).to_have_text("Copied.")
    text = page.evaluate("navigator.clipboard.readText()")
    assert text.startswith(name) and "What to check" in text
    day = datetime.fromisoformat(lines(runs / "scripted", "events")[-1]["time"]).astimezone()
    mark = (runs / "scripted" / "run-id").read_text().strip()
    assert f'"scripted" ({mark}), as it stood on {day.day} {day:%B %Y}, after round 30.' in text
    assert [word for word in words if word not in text] == []


def test_a_lifted_exclusion_is_in_the_summary_and_the_status(runs):
    told = closing_summary(json.loads((runs / "scripted" / "result.json").read_text()))
    assert re.search("readmitted +worker-2 in round 20, after its exclusion in round 10", told)
    assert stored_status(runs / "scripted")["readmitted"] == ["worker-2"]


def test_sites_weights_privacy_and_bytes_are_on_the_page_and_in_the_summary(
    table, visit, report, tmp_path
):
    job = job_on(table)
    result = byzmd.run(**job, workers=2, rounds=5, weighting="worker-0=3,worker-1=1", out=tmp_path)
    result["privacy"] = {name: {"epsilon": 2.5, "delta": 1e-5} for name in result["sites"]}
    (tmp_path / "result.json").write_text(json.dumps(result))
    finding = {"round": 0, "event": "column", "message": "its b is in other units"}
    with (tmp_path / "events.jsonl").open("a") as events:
        print(json.dumps(finding | {"worker": "worker-1", "column": "b"}), file=events)
    page, told = visit(report(tmp_path) + "#worker-1"), closing_summary(result)
    row = page.locator("#sites tr:has-text('worker-0')")
    expect(row.locator("[data-title=weight]")).to_have_text("75.0%")
    expect(row.locator("[data-title='ε']")).to_have_text("2.5")
    expect(page.locator("#weighting")).to_contain_text(result["weighting_note"])
    expect(page.locator("#metrics")).to_contain_text("(95%: ")
    expect(page.locator("#facts")).to_contain_text(
        re.compile(r"from the workers [\d.]+ (kB|bytes)")
    )
    expect(page.locator("#verdict")).to_contain_text("its b is in other units")
    assert re.search(r"worker-0 +[\d,]+ +75.0%", told) and result["weighting_note"] in told
    assert all(words in told for words in ("(95%: ", "ε = 2.5", "from the workers"))


def test_the_figures_of_an_unfinished_run_are_of_the_round_of_their_intervals(
    runs, visit, report, tmp_path
):
    folder = shutil.copytree(runs / "mean", tmp_path / "run")
    (folder / "result.json").unlink()
    sample = lines(folder, "evidence")[0] | {"privacy": {"worker-0": {"epsilon": 2, "delta": 0}}}
    (folder / "evidence.jsonl").write_text(json.dumps(sample) + "\n")
    (folder / "job.toml").write_text("epsilon = 3.0\n" + (folder / "job.toml").read_text())
    page = visit(report(folder))
    expect(page.locator("#metrics-hint")).to_contain_text("The figures are those of round 1.")
    figures = re.findall(r"(\S+) \(95%: (\S+) to (\S+)\)", page.inner_text("#metrics"))
    assert figures and all(float(low) <= float(x) <= float(high) for x, low, high in figures)
    expect(page.locator("#facts")).to_contain_text("ε ≤ 2 of a budget of 3 by round 1")
    expect(page.locator("#sites tr:has-text('worker-0') [data-title='ε']")).to_have_text("2 of 3")
    expect(page.locator("#sites-round")).to_have_text("The table is that of round 1.")


@pytest.mark.slow
def test_a_paced_simulation_keeps_selection_and_focus_and_the_evidence_when_offline(
    runs, spawn, visit, tmp_path
):
    job = f"--defense {runs}/scripted.py:Defense --workers 5 --dim 5 --rounds 1000000 --pace 0.05"
    run = spawn(f"simulate {job} --dashboard 0 --out run")
    page = visit(run.wait_for(r"live page is at (\S+)")[1] + "#worker-3")
    expect(page.locator("#time-hint")).to_contain_text("--pace 0.05")
    expect(page.locator("#exclusions")).to_contain_text("worker-2")
    button = page.locator("#exclusions button", has_text="worker-1")
    button.focus()
    page.evaluate("getSelection().selectAllChildren(byId('verdict'))")
    selected = page.evaluate("String(getSelection())")
    for _ in range(2):
        expect(page.locator("#progress")).not_to_have_text(page.inner_text("#progress"))
    assert "clipped in" in selected and page.evaluate("String(getSelection())") == selected
    expect(button).to_be_focused()
    run.wait_for(r"round \S+/.*readmitted: worker-2")

    page.route("**/*.json*", lambda route: route.abort())
    expect(page.locator("#phase")).to_have_text("offline")
    expect(page.locator("#headline")).to_contain_text("Contact with the master was lost")
    page.locator("#picker").select_option("worker-0")
    expect(page.locator("#verdict")).to_contain_text("worker-0")
    expect(page.locator("#tests")).to_be_visible()
    page.close()
    run.kill()
    last = lines(tmp_path / "run")[-1]
    assert last["seconds"] >= 0.05 * (last["round"] - 1)


def test_an_exact_fit_and_its_validation_are_drawn_and_fit_a_phone(table, visit, report, tmp_path):
    job = {"data": table, "target": "sick", "ignore": "level", "workers": 3, "seed": 0}
    byzmd.simulate(**job, problem="logistic", out=tmp_path / "fit")
    page = visit(report(tmp_path / "fit"), phone=True)
    expect(page.locator("#forests h3")).to_have_text(list("abcd"))
    expect(page.locator("#metrics")).to_contain_text("accuracy 0.")
    expect(page.locator("#metrics .chart")).to_have_count(1)  # Only the training loss has a curve.
    byzmd.simulate(**job, study="validate", init=tmp_path / "fit", out=tmp_path / "tested")
    page.goto(report(tmp_path / "tested"))
    expect(page.locator("#survey tr:has-text('rows') [data-title='(all)']")).to_have_text("2,000")
    expect(page.locator("#calibration canvas")).to_be_visible()
    assert page.evaluate("byId('survey').scrollWidth <= byId('survey').clientWidth")


def test_the_table_by_site_shows_who_disagrees_with_trusted_rows(table, visit, report, tmp_path):
    job = {"problem": "logistic", "data": table, "target": "sick", "ignore": "level", "seed": 0}
    job |= {"workers": 3, "byzantine": 1, "attack": "label-flip", "rounds": 40}
    byzmd.simulate(**job, trusted_data=table, out=tmp_path / "run")
    doubts = visit(report(tmp_path / "run")).locator("#sites [data-title=doubt]")
    expect(doubts).to_have_count(3)
    ratios = [float(text) for text in doubts.all_inner_texts()]
    assert max(ratios[:2]) < 1 < ratios[2]
