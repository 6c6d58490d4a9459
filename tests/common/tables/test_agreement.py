import json
import re

import numpy as np
import polars as pl
import pytest
from support import datasets, sites
from support.sites import TableSite
from support.tables import job, patients, save

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import InputError, RunError
from byzmd.common.queries import query_named
from byzmd.common.queries.spellings import Spellings
from byzmd.common.tables import votes
from byzmd.common.tables.names import digest
from byzmd.master.studies.agree import OWN_CLASSES


@pytest.fixture
def open_tables(tmp_path):
    def opened(frames, **settings):
        paths = [save(frame, tmp_path / f"{index}.csv") for index, frame in enumerate(frames)]
        return [TableSite(path, job(**settings)) for path in paths]

    return opened


def clinics(count=5):
    return [patients(200, seed) for seed in range(count)]


def converse(tables, tolerance=2, liars=(), **settings):
    """The agreed schema, and all that was said."""
    speakers = {f"w{index}": one for index, one in enumerate([*tables, *liars])}
    agreed, said = sites.converse(job(tolerate=tolerance, **settings), speakers)
    return agreed.schema, said


def column(schema, name):
    return next(column for column in schema.columns if column.name.lower() == name)


def test_files_in_any_order_and_lacking_a_class_share_one_encoding(open_tables):
    frames = clinics()
    frames[1] = frames[0].select(reversed(frames[0].columns)).rename({"age": "AGE"})
    frames[2] = frames[2].filter(label="well").with_columns(extra=1)
    tables = open_tables(frames)
    schema, _ = converse(tables)
    assert [column.name for column in schema.columns] == ["age", "site", "dose", "cost"]
    assert schema.classes == ("sick", "well")
    assert column(schema, "age").scale == pytest.approx(pl.concat(clinics())["age"].std(), rel=0.1)
    (first, held), (second, _), (third, _) = (table.split(schema, 7) for table in tables[:3])
    assert np.array_equal(first.records, second.records)
    assert (len(first), len(held), set(third.target)) == (160, 40, {1})


@pytest.mark.parametrize("tolerance", [0, 2])
def test_no_rare_text_leaves_a_worker(open_tables, tolerance):
    rare = pl.when(pl.int_range(200) < 2).then(pl.lit("Hospice Row")).otherwise("site")
    _, said = converse(open_tables([one.with_columns(site=rare) for one in clinics()]), tolerance)
    assert "north" in said
    assert "Patient" not in said and "Hospice" not in said


def test_a_master_that_asks_for_a_rare_or_ignored_value_is_not_told(open_tables):
    frame = patients().with_columns(site=pl.Series(["Hospice Row"] + ["north"] * 299))
    (table,) = open_tables([frame], ignore="age")
    guesses = {"site": ["Hospice Row", "north"], "name": ["Patient 0-1"], "age": range(20, 90)}
    wanted = {name: [digest("", str(one)) for one in some] for name, some in guesses.items()}
    answer = table.facts(Spellings(wanted=wanted))
    assert answer == {"spellings": {"site": ["north"], "name": [], "age": []}}


def with_third_class(holders):
    frames = clinics()
    third = pl.when(pl.col("age") > 80).then(pl.lit("frail")).otherwise("label")
    return [one.with_columns(label=third) for one in frames[:holders]] + frames[holders:]


@pytest.mark.parametrize("holders", [1, 2, 3])
def test_a_class_that_one_site_holds_in_enough_rows_is_learned(open_tables, holders):
    assert converse(open_tables(with_third_class(holders)))[0].classes == ("frail", "sick", "well")


def test_one_site_adds_only_so_many_values_and_the_rest_are_a_finding(open_tables):
    frames = clinics()
    own = pl.Series([f"ward {index % 20}" for index in range(200)])
    frames[0] = frames[0].with_columns(label=own)
    agreed, _ = sites.converse(job(), dict(zip("abcde", open_tables(frames), strict=True)))
    assert len(agreed.schema.classes) == 2 + OWN_CLASSES
    assert "column 'label': left out 10 of its values" in " ".join(f.text for f in agreed.findings)


def test_a_site_that_spells_the_classes_otherwise_adds_none(open_tables):
    frames = clinics()
    frames[0] = frames[0].with_columns(pl.col("label").str.head(1))
    assert converse(open_tables(frames))[0].classes == ("sick", "well")


def test_a_column_that_one_site_uses_or_that_names_the_site_is_kept(open_tables):
    frames = [
        one.with_columns(own=pl.col("age") * (at == 0), number=at, town=pl.lit(f"town {at}"))
        for at, one in enumerate(clinics())
    ]
    schema, _ = converse(open_tables(frames))
    assert column(schema, "own").scale > 0 and column(schema, "number").scale > 0
    assert len(column(schema, "town").categories) == 5


@pytest.mark.parametrize("source", ["schema", "test_data"])
def test_the_master_can_vouch_for_a_class(open_tables, tmp_path, source):
    frames = with_third_class(1)
    content = 'classes = ["frail", "sick", "well"]' if source == "schema" else frames[0]
    schema, _ = converse(open_tables(frames), **{source: save(content, tmp_path / "master")})
    assert schema.classes == ("frail", "sick", "well")
    assert column(schema, "site").categories == ("north", "south", "west")


def inventor(size):
    def answer(query):
        if query.name == "columns":
            kinds = {"evil": "number", "site": "number", "age": "text", "AGE": "text"}
            return json.dumps({"kinds": kinds, "ignored": []})
        if query.name == "summaries":
            numbers = [[size, size]] * len(query.numbers)
            texts = [[digest(query.salt, "secret")] * 9] * len(query.texts)
            return json.dumps({"numbers": numbers, "texts": texts, "rows": 200})
        return json.dumps({"spellings": {name: ["evil"] for name in query.wanted}})

    return answer


@pytest.mark.parametrize(
    "liar",
    [
        *map(inventor, [0, 1e-300, 1e100, 1e300, -1, float("nan"), "1", None]),
        lambda _: "",
        lambda _: "[" * 100_000,
        lambda _: " " * 2**23,
        lambda _: '{"kinds": {" ": "text"}, "ignored": [], "numbers": [], "texts": []}',
        lambda _: '{"kinds": {"\\ud800": "text"}, "ignored": [], "spellings": {"\\ud800": []}}',
    ],
)
def test_a_lying_minority_changes_no_column_and_little_of_the_scaling(open_tables, liar):
    tables = open_tables(clinics(3))
    honest, _ = converse(tables, tolerance=0)
    schema, _ = converse(tables, liars=[liar, liar])
    assert schema.classes == honest.classes
    for found, wanted in zip(schema.columns, honest.columns, strict=True):
        assert (found.name, found.categories) == (wanted.name, wanted.categories)
        assert found.center == pytest.approx(wanted.center, rel=0.15)
        assert found.scale == pytest.approx(wanted.scale, rel=0.25)


def test_liars_cannot_shrink_the_scale_of_a_column_that_is_constant_for_many():
    honest = [(0, 0)] * 4 + [(5, 40)] * 3
    for lie in (1e-30, 1e-30), (1e-30, 0):
        assert votes.scaling(honest + [lie] * 3, tolerance=3)[1] == pytest.approx(40, rel=0.01)
    _, scale = votes.scaling([*honest, (5, 40), *[(1e-30, 1e-30)] * 3], tolerance=3)
    assert scale == pytest.approx(40, rel=0.01)


def test_the_scale_spans_workers_whose_values_lie_apart():
    center, scale = votes.scaling([(mean, 1) for mean in (0, 100, 200, 300, 400)], tolerance=2)
    assert (center, round(scale, -1)) == (200, 160)


def test_a_worker_is_told_of_its_own_odd_categories_and_units(open_tables, caplog):
    frames = clinics()
    frames[0] = frames[0].with_columns(
        pl.when(pl.int_range(200) == 0).then(pl.lit("east")).otherwise("site").alias("site"),
        pl.col("dose") * 1000,
    )
    tables = open_tables(frames)
    tables[0].split(converse(tables)[0], 0)
    assert "0.csv, line 2, column 'site': unseen categories ('east')" in caplog.text
    assert re.search(r"0.csv, line \d+, column 'dose': .* is far from", caplog.text)


def test_too_few_answers_give_no_schema(open_tables):
    with pytest.raises(RunError, match="2 workers described their tables, and 2 may lie"):
        converse(open_tables(clinics(2)))


def test_a_cap_on_no_class_is_refused(open_tables):
    with pytest.raises(InputError, match="the classes are 'sick', 'well'"):
        converse(open_tables(clinics()), constraint="loss[label=ill]<=0.1")


def test_a_file_that_does_not_fit_fails_at_its_own_worker_alone(open_tables):
    frames = clinics()
    frames[0] = frames[0].drop("dose")
    tables = open_tables(frames)
    schema, _ = converse(tables)
    with pytest.raises(InputError, match=r"0\.csv: no column 'dose'"):
        tables[0].split(schema, 0)
    with pytest.raises(InputError, match=r"0\.csv: the first row looks like data"):
        open_tables([patients().write_csv(include_header=False)])


@pytest.mark.parametrize(
    "settings", ["x", "[1]", '{"rows": 1}', '{"salt": 1}', '{"texts": "ab"}', '{"weights": [1]}']
)
def test_a_malformed_query_is_a_run_error(settings):
    with pytest.raises(RunError, match="malformed query summaries"):
        query_named("summaries").asked(pb.Ask(settings=settings), np.zeros(0))


@pytest.mark.parametrize("name", ["", "base", "rows", "../gate", "__init__"])
def test_an_unknown_query_is_a_run_error(name):
    with pytest.raises(RunError, match="no query of this byzmd"):
        query_named(name)


def test_portfolios_agree_on_their_assets(open_tables, tmp_path):
    frames = [pl.read_csv(datasets.prices(tmp_path / "p.csv", 50, 3, seed)) for seed in range(3)]
    tables = open_tables(frames, problem="portfolio")
    schema, _ = converse(tables, tolerance=1, problem="portfolio")
    assert [asset.name for asset in schema.columns] == ["asset0", "asset1", "asset2"]
    assert sum(map(len, tables[0].split(schema, 0))) == 49
