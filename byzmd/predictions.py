"""The tables that `byzmd predict` writes."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from byzmd.common import InputError, log
from byzmd.common.files import replace_text, replacing
from byzmd.common.files.model_folder import StoredModel
from byzmd.common.job.file import read_stored_job
from byzmd.common.queries.cohort import ALL
from byzmd.common.queries.validation import Scores, score
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.reading.returns import date_column, periods
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import Schema
from byzmd.common.tables.schema.features import rows_apart
from byzmd.common.tables.writing import delimited
from byzmd.master.page.tables import with_interval
from byzmd.master.record.folder import JOB
from byzmd.master.record.result import latest_model
from byzmd.master.studies.validate import combine
from byzmd.model import Model, load, table_schema

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ",", ".parquet": None}
_OWN = r"prediction(\nprobability_.*)*|column(\ncoefficient.*)+"
_OWN_OF_PORTFOLIO = r"return|asset\nweight"
"""The columns that `save` writes besides the kept ones, a line each."""


def predict(
    folder: Path, file: Path, keep: list[str], encoding: str | None, out: Path | None
) -> pl.DataFrame:
    """The predictions for a file, then the columns to `keep`."""
    stored = latest_model(folder)
    model, schema = Model(stored), table_schema(stored)
    table = read_table(file, [column.name for column in schema.columns], encoding)
    _check_out(out, folder, model, table)
    if schema.target is None and (dates := date_column(table)):
        keep = [dates, *keep]
    kept = {cells.name: cells for cells in map(table.usable, keep)}
    names = [x.name for x in (schema.target, *schema.columns) if x and x.name in table]
    if schema.target and names and (fault := rows_apart(table, names[0], names)):
        log.warning("%s", fault)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        columns = _outputs(model, table)
    for warning in caught:
        log.warning("%s", warning.message)
    if schema.target is None:
        ends = periods(table)[-len(columns["return"]) :]
        kept = {name: cells.gather(ends) for name, cells in kept.items()}
    elif schema.target.name in table:
        with suppress(InputError):  # Predicting does not need this column, so it may hold anything.
            _log_metrics(table, schema, stored)
    for name, cells in kept.items():
        columns[f"input_{name}" if name in columns else name] = cells
    return pl.DataFrame(columns)


def describe(folder: Path, out: Path | None) -> pl.DataFrame:
    """The model's coefficients by column, or a portfolio's weights by asset."""
    _check_out(out, folder, model := load(folder), None)
    if model.problem == "portfolio":
        return pl.DataFrame(list(model.coefficients.items()), ["asset", "weight"], orient="row")
    names, values = zip(*model.coefficients.items(), ("(intercept)", model.intercept), strict=True)
    if len(model.classes) <= 2:
        return pl.DataFrame({"column": names, "coefficient": values})
    by_class = {f"coefficient_{label}": [one[label] for one in values] for label in model.classes}
    return pl.DataFrame({"column": names, **by_class})


def _check_out(out: Path | None, folder: Path, model: Model, table: Table | None) -> None:
    """Only what can be written again may be replaced: anything else could be the only copy."""
    if out and out.suffix.lower() not in _SEPARATORS:
        raise InputError(f"--out {out} should end in .csv, .tsv or .parquet")
    if not (out and out.exists()) or (out.is_file() and not out.stat().st_size):
        return
    job = read_stored_job(folder / JOB) if (folder / JOB).is_file() else {}
    inputs = table and table.source, *map(job.get, ("data", "test_data", "trusted_data"))
    is_read = any(path and Path(str(path)).exists() and out.samefile(str(path)) for path in inputs)
    form = _OWN_OF_PORTFOLIO if model.problem == "portfolio" else _OWN
    if is_read or not out.is_file() or not _has_form(out, form, table or ()):
        raise InputError(
            f"--out {out} would replace something other than earlier predictions, such as a "
            "column or a note that was added to them; choose another name"
        )


def _has_form(path: Path, form: str, kept: Table | tuple[()]) -> bool:
    """Whether the columns besides those that could be `kept` are of that form, and full."""
    with suppress(OSError, ValueError, pl.exceptions.PolarsError):
        if separator := _SEPARATORS[path.suffix.lower()]:
            old = pl.scan_csv(path, separator=separator, infer_schema=False, glob=False)
        else:
            old = pl.scan_parquet(path, glob=False)
        first, *rest = old.collect_schema()
        own = [first, *(x for x in rest if x.removeprefix("'").removeprefix("input_") not in kept)]
        if re.fullmatch(form, "\n".join(own)):
            return not any(cells.has_nulls() for cells in old.collect()[own])
    return False


def save(frame: pl.DataFrame, path: Path) -> None:
    if separator := _SEPARATORS[path.suffix.lower()]:
        replace_text(path, delimited(frame, separator))
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            frame.write_parquet(file)


def _outputs(model: Model, table: Table) -> dict[str, pl.Series]:
    if not model.classes:
        name = "return" if model.problem == "portfolio" else "prediction"
        return {name: pl.Series(model.predict(table))}
    chances, labels = model.predict_proba(table), pl.Series(model.classes)
    by_class = zip(labels, chances.T, strict=True)
    return {
        "prediction": labels.gather(chances.argmax(1)),
        **{f"probability_{label}": pl.Series(column) for label, column in by_class},
    }


def _log_metrics(table: Table, schema: Schema, stored: StoredModel) -> None:
    """Those of --study validate, with the file as its one site."""
    log.info("%s has the target, so the model is scored on it", table.source)
    settings = replace(stored.problem, constraints=())
    scores = Scores(**score(table, schema, settings, stored.weights))
    for row in combine({str(table.source): scores}, schema, settings, 0, [])["table"]:
        if row["site"] == ALL:
            log.info("%s %s on %d rows", row["metric"], with_interval(row), row["rows"])
