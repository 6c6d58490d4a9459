"""A site's policy, consent and budget, against a master that asks whatever it likes."""

import json
import sqlite3
from dataclasses import replace

import numpy as np
import openpyxl
import polars as pl
import pytest

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.errors import InputError, PeerError, SiteDeclines
from byzmd.common.job import make_job
from byzmd.common.problems import Source
from byzmd.common.queries import query_named
from byzmd.common.queries.gradient import Gradient
from byzmd.common.queries.measurement import Measurement
from byzmd.common.tables.names import digest
from byzmd.common.tables.schema import Column, Schema
from byzmd.worker.compute.workload import Workload
from byzmd.worker.settings import configure
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.gate import Gate
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

ROUNDS, WEIGHTS = 10, np.zeros(2)


@pytest.fixture
def worker(tmp_path):
    """Starts a worker's gate anew, on the same table and ledger."""
    rng = np.random.default_rng(0)
    table = {"age": rng.normal(60, 9, 1000), "outcome": rng.choice(["Ill", "well"], 1000)}
    table["hiv"] = ["yes"] * 7 + ["no"] * 993
    pl.DataFrame(table).write_csv(tmp_path / "rows.csv")

    def start(stay=False, **policy):
        site = Site(Audit("site"), Policy(**policy), tmp_path / "ledger", stay=stay)
        return Gate(site, Workload(Source(data=tmp_path / "rows.csv")))

    return start


def setup(run="1", target="outcome", classes=("Ill", "well"), columns=("age",), seed=5, **settings):
    job = make_job(problem="logistic", target=target, **{"rounds": ROUNDS} | settings)
    schema = Schema("logistic", tuple(map(Column, columns)), Column(target, classes))
    return wire.encode_setup(replace(job.brief(schema.to_json()), run=run.zfill(16)), 0, seed)


def alter(job, problem=(), **changes):
    brief = json.loads(job.job) | changes
    brief["problem"] |= problem
    job.job = json.dumps(brief)


def ask(gate, job, topic, **fields):
    alter(job, schema=None)
    gate.take_job(job)
    return json.loads(gate.answer(query_named(topic)(**fields))[0].facts)


def train(gate, numbers, shift=0.0):
    for number in numbers:
        head, gradient = gate.answer(Gradient(number, WEIGHTS + shift))
    return head.spent.epsilon, gradient


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"target": "hiv", "classes": ("no", "yes"), "ignore": ()}, "on the target 'hiv', not"),
        ({"run": "2"}, "a new one"),
        ({"run": ""}, "a new one"),
        ({"seed": 6}, "a new one"),
        ({"ignore": ()}, "columns that the first one left out"),
        ({"columns": ("age", "hiv")}, "settings or columns differ"),
        ({"epsilon": 1}, "privacy settings differ"),
    ],
)
def test_a_worker_belongs_to_one_run(worker, other, reason):
    gate = worker()
    gate.set_up(setup(ignore="hiv"))
    train(gate, [1])
    with pytest.raises(SiteDeclines, match=reason) as refusal:
        gate.set_up(setup(**{"ignore": "hiv"} | other))
    assert reason in gate.excuse(refusal.value)
    assert gate.set_up(setup(ignore="hiv", rounds=99)).dim == 2


def test_a_master_cannot_set_summaries_of_two_time_columns_against_each_other(worker):
    gate, job = worker(), setup()
    ask(gate, job, "summaries", numbers=["age"])
    alter(job, {"time": "age"})
    with pytest.raises(SiteDeclines, match="over the time 'age'"):
        gate.take_job(job)


def test_a_master_may_start_again_before_the_first_round(worker):
    gate = worker()
    gate.set_up(setup())
    assert gate.set_up(setup(run="2", seed=6, batch_size=16)).dim == 2


@pytest.mark.parametrize(
    ("policy", "job", "reason"),
    [
        ({"target": ("Outcome",)}, {"target": "hiv"}, "the target 'hiv'"),
        ({"ignore": ("HIV",)}, {"target": "hiv"}, "the target 'hiv'"),
        ({"ignore": ("hiv",)}, {"columns": ("age", " Hiv")}, "the use of ' Hiv'"),
        ({"ignore": ("hiv",)}, {"constraint": "loss[hiv=yes]<=1"}, "the use of 'hiv'"),
        ({"columns": ("age", "outcome")}, {"target": "hiv"}, "the target 'hiv'"),
        ({"columns": ("age",), "target": ("outcome",)}, {"columns": ("hiv",)}, "the use of 'hiv'"),
        ({"problem": ("linear",)}, {}, "the problem logistic"),
        ({"max_rounds": 9}, {}, "9 rounds, not 10"),
    ],
)
def test_a_policy_refuses_the_rest_even_when_the_worker_stays(worker, policy, job, reason):
    with pytest.raises(SiteDeclines, match=reason):
        worker(stay=True, **policy).set_up(setup(**job))


def test_an_ignored_column_is_not_described_and_a_misspelled_one_is_an_error(worker):
    gate = worker(ignore=("hiv",))
    assert list(ask(gate, setup(), "columns")["kinds"]) == ["age"]
    assert ask(gate, setup(), "summaries", numbers=[], texts=["hiv"], salt="s")["texts"] == [[]]
    with pytest.raises(InputError, match="no column 'hvi' to ignore"):
        ask(worker(ignore=("hvi",)), setup(), "columns")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Target = "a"\nMAX-ROUNDS = 5\nignore = []', Policy(target=("a",), max_rounds=5)),
        ('problem = ["Logistic"]\nepsilon = 2', Policy(problem=("logistic",), epsilon=2)),
        ('targets = ["a"]', "did you mean 'target'"),
        ("columns = []", "would allow nothing"),
        ('epsilon = "3"', "a number above 0"),
        ("format = 2\nepsilon = 1", "upgrade byzmd"),
    ],
)
def test_a_policy_file_is_read_or_says_why_not(tmp_path, text, expected):
    (path := tmp_path / "policy.toml").write_text(text)
    if isinstance(expected, Policy):
        assert Policy.read(path) == expected
    else:
        with pytest.raises(InputError, match=expected):
            Policy.read(path)


def test_a_run_spends_its_epsilon_over_restarts_and_then_nothing_more(worker):
    for numbers in range(1, 5), range(5, ROUNDS + 1):
        (gate := worker()).set_up(setup(epsilon=3))
        spent, last = train(gate, numbers)
    assert 2.97 < spent <= 3
    assert (train(gate, [ROUNDS])[1] == last).all()
    with pytest.raises(SiteDeclines, match="budget for this run is spent"):
        for turn in range(1, 100):
            assert train(gate, [ROUNDS], shift=turn)[0] <= 3
    assert worker().set_up(setup(epsilon=3)).dim == 2  # It can still fetch the model.


def test_rounds_that_are_done_again_get_more_noise_and_the_run_still_ends(worker):
    (gate := worker()).set_up(setup(epsilon=3, batch_size=400))
    train(gate, range(1, 7))
    assert 2.9 < train(gate, range(3, ROUNDS + 1))[0] <= 3


def test_the_ceiling_holds_over_jobs_whatever_they_ask(worker):
    finished = 0
    with pytest.raises(SiteDeclines, match="for all runs on its data is spent"):
        while finished < 50:
            (gate := worker(epsilon=2)).set_up(setup(f"{finished + 1}", epsilon=1, batch_size=400))
            train(gate, range(1, ROUNDS + 1))
            finished += 1
    assert finished in (3, 4)
    with pytest.raises(SiteDeclines, match=r"has used ε = (1\.9\d|2) of 2"):
        worker(epsilon=2).set_up(setup("99"))


def test_the_masters_seed_does_not_reach_the_noise(worker):
    gradients = []
    for run in "12":
        (gate := worker()).set_up(setup(run, epsilon=3))
        gradients.append(train(gate, [1])[1])
    assert (gradients[0] != gradients[1]).all()


def test_under_privacy_nothing_else_depends_on_the_rows(worker):
    gate = worker(epsilon=3)
    readies = [
        gate.set_up(setup(target="hiv", classes=classes)).SerializeToString()
        for classes in (("yes", "x"), ("no", "yes"), ("y", "x"))
    ]
    assert len(set(readies)) == 1 and pb.Ready.FromString(readies[0]).rows == 800
    with pytest.raises(SiteDeclines, match="privacy does not cover the query measurement"):
        gate.answer(Measurement(1, WEIGHTS))
    assert "secret" not in gate.excuse(ValueError("secret"))


def test_summaries_are_noisy_charged_once_and_silent_on_rare_values(worker, tmp_path):
    gate, fields = worker(), {"numbers": ["age"], "texts": ["outcome", "hiv"], "salt": "s"}
    answer = ask(gate, setup(epsilon=3), "summaries", **fields)
    assert answer == ask(gate, setup(epsilon=3), "summaries", **fields)
    assert answer.keys() == {"numbers", "texts", "rows"}
    exact = pl.read_csv(tmp_path / "rows.csv")["age"].mean()
    assert 1e-9 < abs(answer["numbers"][0][0] - exact) < 9
    wanted = {name: [digest("s", x) for x in ("yes", "no", "ill")] for name in ("hiv", "outcome")}
    spelled = ask(gate, setup(epsilon=3), "spellings", wanted=wanted, salt="s")["spellings"]
    assert spelled == {"hiv": ["no"], "outcome": ["Ill"]}
    with sqlite3.connect(tmp_path / "ledger") as ledger:
        assert ledger.execute("SELECT rate, count FROM releases").fetchall() == [(1.0, 1)]
    with pytest.raises(SiteDeclines, match="a new one"):
        ask(gate, setup("2", epsilon=3), "summaries", **fields)
    gate.set_up(setup(epsilon=3))
    assert 2.9 < train(gate, range(1, ROUNDS + 1))[0] <= 3


def test_nothing_leaves_without_a_sound_ledger(worker, tmp_path):
    (tmp_path / "ledger").write_bytes(b"not a ledger" * 100)
    with pytest.raises(InputError, match="cannot use the privacy ledger"):
        worker().set_up(setup(epsilon=3))


@pytest.mark.parametrize("guard", [{"ignore": ("hiv",)}, {"epsilon": 3}, {"max_rounds": 99}])
@pytest.mark.parametrize("name", ["logistic", "portfolio"])
def test_the_master_cannot_have_a_row_read_as_the_header(worker, tmp_path, guard, name):
    rows = "".join(f"{age},well,no\n" for age in range(30, 60))
    (tmp_path / "rows.csv").write_text(f"age,outcome,hiv\n{rows}77,Smith,hiv\n{rows}")
    gate, job = worker(**guard), setup(target="Smith")
    alter(job, {"name": name})
    try:
        said = str(ask(gate, job, "columns"))
    except (InputError, SiteDeclines) as error:
        said = gate.excuse(error)
        assert "no column 'Smith'" in said or "a portfolio" in said
    assert "77" not in said


def test_the_policy_and_not_the_master_chooses_the_sheet(worker, tmp_path):
    book = openpyxl.Workbook()
    for sheet, names in (book.active, ["age", "outcome"]), (book.create_sheet(), ["pay", "hiv"]):
        for row in [names, *([[1, "a"], [2, "b"]] * 3)]:
            sheet.append(row)
    book.save(tmp_path / "rows.csv")
    with pytest.raises(InputError, match="no column 'hiv'"):
        ask(worker(epsilon=3), setup(target="hiv"), "columns")
    assert list(ask(worker(target=("hiv",)), setup(target="hiv"), "columns")["kinds"]) == ["pay"]


def test_no_error_tells_whether_some_row_has_a_class(worker):
    told = set()
    for classes in ("yes", "x"), ("y", "x"):
        gate = worker(epsilon=3)
        with pytest.raises(InputError) as error:
            gate.set_up(setup(target="hiv", classes=classes, columns=("absent",)))
        told.add(gate.excuse(error.value))
    assert len(told) == 1


@pytest.mark.parametrize(
    "schema",
    [
        Schema("portfolio", (Column("age"),), quotes="percent"),
        Schema("linear", (Column("hiv", ("no",)),), Column("age")),
        Schema("logistic", (Column("age"),), Column("hiv", ("no", "yes"))),
    ],
)
def test_a_schema_for_another_job_is_refused_before_the_table_is_read(worker, tmp_path, schema):
    (tmp_path / "rows.csv").unlink()
    job = setup()
    alter(job, schema=schema.to_json())
    with pytest.raises(SiteDeclines, match="another problem or target"):
        worker().set_up(job)


@pytest.mark.parametrize("name", ["", "own", "synthetic", "Logistic"])
def test_only_a_table_problem_gets_at_the_table(worker, name):
    job = setup(target="hiv", classes=("no", "yes"))
    alter(job, {"name": name})
    with pytest.raises(SiteDeclines, match="its problem has none"):
        worker(target=("outcome",)).set_up(job)
    with pytest.raises(SiteDeclines, match="its problem has none"):
        ask(worker(target=("outcome",)), job, "columns")
    with pytest.raises(SiteDeclines, match="the target 'hiv'"):
        worker(target=("outcome",)).set_up(job)


@pytest.mark.parametrize(
    ("policy", "settings", "reason"),
    [
        ({"target": ("outcome",)}, {"name": "portfolio"}, "a portfolio has none"),
        ({"epsilon": 3}, {"name": "portfolio"}, "does not cover a portfolio"),
        ({"epsilon": 3}, {"constraints": ["loss<=1"]}, "does not cover the values"),
        ({"epsilon": 3}, {"balanced": True}, "covers neither --class-weight"),
    ],
)
def test_a_job_that_the_site_cannot_hold_to_its_terms_is_refused(worker, policy, settings, reason):
    job = setup()
    alter(job, settings)
    with pytest.raises(SiteDeclines, match=reason):
        ask(worker(**policy), job, "columns")


@pytest.mark.parametrize("query", [Gradient, Measurement])
def test_max_rounds_counts_what_was_served_however_the_rounds_are_numbered(worker, query):
    gate, served = worker(stay=True, max_rounds=40), 0
    with pytest.raises(SiteDeclines, match="allows 40 rounds"):
        while served < 100:
            gate.set_up(setup(rounds=39 + served % 2))
            gate.answer(query(1, WEIGHTS + served))
            served += 1
    assert served == 70
    gate.set_up(setup("2"))
    assert train(gate, [1])[1].shape == WEIGHTS.shape


@pytest.mark.parametrize("stay", [False, True])
def test_a_question_of_another_run_ends_the_first_runs_setup(worker, stay):
    (gate := worker(stay=stay)).set_up(setup("1", epsilon=3))
    ask(gate, setup("2", epsilon=3), "columns")
    with pytest.raises(PeerError):
        train(gate, [1])


def test_a_setup_that_fails_ends_the_one_before(worker):
    (gate := worker()).set_up(setup())
    with pytest.raises(InputError, match="no column"):
        gate.set_up(setup(columns=("absent",)))
    with pytest.raises(PeerError):
        train(gate, [1])


def test_an_audit_is_never_added_to_another_kind_of_file(tmp_path):
    (audit := Audit("a", tmp_path / "audit")).tell("joined", "joined")
    Site(audit).check()
    audit.path.write_text("age,died\n61,0\n")
    with pytest.raises(InputError, match="holds something else"):
        Site(audit).check()


def test_a_worker_does_not_replace_its_owners_schema(tmp_path):
    (tmp_path / "schema.json").write_text('{"classes": ["no", "yes"]}')
    with pytest.raises(InputError, match="choose another --out"):
        configure(Source(), "localhost:1", name="a", out=tmp_path)
