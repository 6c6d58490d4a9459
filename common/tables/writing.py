"""Tables for spreadsheets."""

import polars as pl

from byzmd.common import InputError

_FORMULA = r"^[=+\-@\t\r]."


def delimited(frame: pl.DataFrame, separator: str = ",") -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    names = _inert(pl.Series(frame.columns))
    columns = [_inert(cells) if cells.dtype == pl.String else cells for cells in frame]
    with InputError.guard("a kept column needs --out FILE.parquet:", pl.exceptions.PolarsError):
        return pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(separator=separator)


def _inert(texts: pl.Series) -> pl.Series:
    is_formula = texts.str.contains(_FORMULA) & texts.cast(pl.Float64, strict=False).is_null()
    return ("'" + texts).zip_with(is_formula.fill_null(False), texts)
