"""`byzmd predict`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The encoding of FILE, such as cp1252 or utf-16; by default UTF-8."
    ),
]


def predict(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder, or the one that a worker kept.")
    ],
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            help="A table. Without one, list the model's coefficients, or a portfolio's weights.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a .csv, .tsv or .parquet file instead."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy a column, such as an id; repeatable."),
    ] = None,
    encoding: Encoding = None,
    json: Annotated[bool, typer.Option("--json", help="Print a JSON list of rows.")] = False,
) -> None:
    """Print labels and probabilities, or values, for each row of a table, as CSV."""
    from byzmd import predictions
    from byzmd.common.errors import InputError
    from byzmd.common.names import visible

    if out and json:
        raise InputError("--json prints, and --out writes a file: give one of them")
    if keep and not file:
        raise InputError("--keep copies a column of FILE, and there is no FILE")
    if out:
        predictions.check_out(out, folder, file)
    if file:
        frame = predictions.predict(folder, file, keep or [], encoding)
    else:
        frame = predictions.describe(folder)
    if out:
        predictions.save(frame, out)
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # A file or a pipe must get every label whole.
    if json:
        print(visible(frame.write_json(), "\\u{:04x}"))
    else:
        sys.stdout.write(visible(predictions.delimited(frame)))
