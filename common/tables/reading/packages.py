"""The data files of Stata, SPSS and SAS, which pyreadstat reads."""

import io
import re
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_CELLS
from byzmd.common.tables.reading.contents import check_size
from byzmd.common.tables.reading.layout import Grid

FORMATS = re.compile(
    rb"(?P<dta><stata_dta>|[n-s][\x01\x02]\x01)|(?P<sav>\$FL[23])"
    rb"|(?P<sas7bdat>\0{12}\xc2\xea\x81\x60)|(?P<xport>HEADER RECORD\*{7}LIB)"
)
"""How such files start, under pyreadstat's names for them."""


def read_package(path: Path, content: bytes, form: str, encoding: str | None) -> Grid:
    """What the file declares missing is an empty cell. SAS keeps its labels in a catalog."""
    import pyreadstat

    read, options = getattr(pyreadstat, f"read_{form}"), {"output_format": "polars"}
    try:
        _, about = read(io.BytesIO(content), metadataonly=True, encoding=encoding, **options)
        check_size(path, len(content), about.number_rows or 0, about.number_columns)
        most = MAX_CELLS // about.number_columns + 1  # Not every file states its rows.
        frame, about = read(io.BytesIO(content), row_limit=most, encoding=encoding, **options)
        check_size(path, len(content), *frame.shape)
        labels = about.value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if form == "sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            labels = pyreadstat.read_sas7bcat(catalog, encoding, "polars")[1].value_labels
    except InputError:
        raise
    except Exception as error:  # A damaged file raises errors of many kinds.
        maker = {"dta": "Stata", "sav": "SPSS"}.get(form, "SAS")
        raise InputError(f"{path}: cannot be read as a {maker} file: {error}") from None
    meanings = {
        index: labels[about.variable_to_label[name]]
        for index, name in enumerate(frame.columns)
        if about.variable_to_label.get(name) in labels
    }
    return Grid(frame.columns, frame, meanings=meanings)
