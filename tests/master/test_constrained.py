"""Training under constraints, and lies about their values."""

import json

import pytest
from support import datasets, optima
from support.folders import lines, weights
from support.limited import HERE

import byzmd
from byzmd.master.constraints.values import REASONS


def train(problem="Capped", how=byzmd.simulate, **settings):
    job = {"problem": f"{HERE}:{problem}", "workers": 5, "rounds": 400, "seed": 0}
    return how(**job | settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "attack", "rounds"),
    [
        (optima.cancer, "ipm:2+hide-violation:0.015", 2000),
        (optima.portfolio, "hide-violation:5e-5", 1000),
    ],
)
def test_eight_liars_of_twenty_leave_the_model_at_scipys_optimum(tmp_path, case, attack, rounds):
    case = case(tmp_path)
    job = {"workers": 20, "partition": "shared", "rounds": rounds, "seed": 0}
    result = byzmd.simulate(**case.job, **job, byzantine=8, attack=attack)
    gap, violation = case.errors(result)
    assert abs(gap) < 0.03 and violation < 0.1
    assert result["feasible"] and result["excluded"] == result["byzantine"]


@pytest.mark.parametrize(("problem", "scale"), [("Capped", 1), ("Tiny", 1e-9), ("Huge", 1e9)])
def test_the_multipliers_need_no_tuning_at_any_scale(problem, scale):
    result = train(problem, defense="mean")
    tight, slack = result["constraints"]
    assert result["metrics"]["w0"] == pytest.approx(0.2, abs=0.01)
    assert result["metrics"]["w1"] == pytest.approx(1, abs=0.02)
    assert tight["multiplier"] * scale == pytest.approx(0.8, rel=0.3)
    assert slack["multiplier"] == 0 and slack["value"] / scale == pytest.approx(-2, abs=0.05)
    assert result["metrics"]["violation"] == max(0, tight["value"])
    assert result["feasible"]


def test_a_defenses_delay_does_not_keep_the_model_swinging_around_the_limit(tmp_path):
    result = train(defense="mean:momentum=0.9", rounds=800, out=tmp_path / "run")
    late = [line["multipliers"][0] for line in lines(tmp_path / "run")[-200:]]
    assert late == pytest.approx([0.8] * 200, rel=0.2)
    assert result["feasible"]


@pytest.mark.parametrize(
    ("geometry", "w1"),
    [("ball:0.9", 0.385**0.5), ("box:0:0.5", 0.5), ("l1-ball:1", 0.4), ("simplex", 0.4)],
)
def test_a_constraint_holds_in_each_geometry(geometry, w1):
    metrics = train(geometry=geometry, defense="mean")["metrics"]
    assert [metrics["w0"], metrics["w1"]] == pytest.approx([0.2, w1], abs=0.02)


def test_a_batch_without_a_value_is_not_a_zero():
    result = train("Rare", rounds=800)
    assert result["constraints"][1]["value"] == pytest.approx(-2, abs=0.05)
    assert result["metrics"]["w0"] == pytest.approx(0.2, abs=0.03)
    assert not result["excluded"]


@pytest.mark.parametrize(
    ("attack", "test", "fooled"),
    [("hide-violation:0.3", "understates", 0.32), ("fake-violation:0.3", "overstates", 0.08)],
)
def test_a_lie_in_the_values_alone_is_named_and_moves_only_the_plain_mean(attack, test, fooled):
    defended, median, mean = (
        train(byzantine=2, attack=attack, defense=name) for name in ("auto", "median", "mean")
    )
    assert {name: why["test"] for name, why in defended["exclusions"].items()} == {
        "worker-3": test,
        "worker-4": test,
    }
    assert defended["metrics"]["w0"] == pytest.approx(0.2, abs=0.025)
    assert median["metrics"]["w0"] == pytest.approx(0.2, abs=0.01)
    assert mean["metrics"]["w0"] == pytest.approx(fooled, abs=0.01)


@pytest.mark.parametrize("attack", ["gaussian:30", "sign-flip:4", "ipm:2"])
def test_a_lie_in_the_gradient_alone_is_not_blamed_on_the_values(attack):
    result = train(byzantine=2, attack=attack, rounds=100)
    assert result["excluded"] == result["byzantine"]
    assert not {why["test"] for why in result["exclusions"].values()} & set(REASONS)


def test_noise_too_faint_to_be_named_frames_nobody_and_moves_the_model_little():
    result = train(byzantine=2, attack="gaussian:10")
    assert set(result["exclusions"] | result["lifted"]) <= set(result["byzantine"])
    assert [result["metrics"][w] for w in ("w0", "w1")] == pytest.approx([0.2, 1], abs=0.1)


def test_absurd_values_move_nothing():
    result = train("Spiked")
    assert result["excluded"] == ["worker-4"]
    assert result["metrics"]["w0"] == pytest.approx(0.2, abs=0.025)


def test_a_constraint_that_nobody_measures_is_not_called_met():
    result = train("Unmeasured", rounds=20)
    assert "cannot meet tight: no trusted worker had a value" in result["infeasible"]
    assert not result["feasible"] and "violation" not in result["metrics"]


def test_limits_that_contradict_each_other_are_both_named():
    result = train("Contradictory", rounds=600, defense="mean")
    assert not result["feasible"]
    assert "low" in result["infeasible"] and "high" in result["infeasible"]


def test_a_limit_out_of_reach_fails_the_command_by_name(spawn, tmp_path):
    (tmp_path / "job.toml").write_text(
        'problem = "portfolio"\nconstraint = ["return>=0.01", "variance<=1"]\n'
    )
    data = datasets.prices(tmp_path / "prices.csv")
    process = spawn("simulate job.toml --workers 3 --defense mean --data", data).wait(1)
    assert "error: training cannot meet return>=0.01 (exceeded by" in process.log
    assert "return>=0.01: excess 0.0" in process.log and "Traceback" not in process.log
    assert "return>=0.01: NOT met" in process.stdout and "variance<=1: met" in process.stdout
    (stored,) = tmp_path.glob("runs/*/result.json")
    assert json.loads(stored.read_text())["feasible"] is False


def test_the_wire_and_a_checkpoint_change_nothing(tmp_path):
    job = {"workers": 3, "byzantine": 1, "attack": "hide-violation:0.5", "average": "last"}
    train("Rare", byzmd.run, **job, rounds=60, deadline=100, out=tmp_path / "ran")
    train("Rare", **job, rounds=30, out=tmp_path / "resumed")
    train("Rare", **job, rounds=60, out=tmp_path / "resumed", resume=True)
    ran, resumed = (lines(tmp_path / name)[-1] for name in ("ran", "resumed"))
    assert ran["multipliers"] == resumed["multipliers"] and ran["multipliers"][0] > 0
    assert ran["states"] == resumed["states"]
    assert weights(tmp_path / "ran").tobytes() == weights(tmp_path / "resumed").tobytes()
