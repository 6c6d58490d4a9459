"""`byzmd predict`, `export`, `report` and `check`: the commands that only work on files."""

import importlib.util
import io
import sys
from pathlib import Path

import typer

from byzmd.cli.options import ENCODING, argument, option, switch
from byzmd.common import InputError, log, printable, specs, visible
from byzmd.common.files import replace_text, replacing, writing

FORMATS = ("onnx",)
FOLDER = argument("DIR", "A run folder, or the one that a worker kept.")


def predict(
    folder: Path = FOLDER,
    file: Path | None = argument(
        "[FILE]", "A table. Without one, list the model's coefficients, or a portfolio's weights."
    ),
    out: Path | None = option("FILE", "Write a .csv, .tsv or .parquet file instead."),
    keep: list[str] | None = option("COLUMN", "Copy a column, such as an id; repeatable."),
    encoding: str | None = ENCODING,
    json: bool = switch("--json", "Print a JSON list of rows."),
) -> None:
    """Print labels and probabilities, or values, for each row of a table, as CSV."""
    from byzmd import predictions
    from byzmd.common.tables.writing import delimited

    if out and json:
        raise InputError("--json prints, and --out writes a file: give one of them")
    if keep and not file:
        raise InputError("--keep copies a column of FILE, and there is no FILE")
    if file:
        frame = predictions.predict(folder, file, keep or [], encoding, out)
    else:
        frame = predictions.describe(folder, out)
    if out:
        predictions.save(frame, out)
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # A file or a pipe must get every label whole.
    if json:
        print(visible(frame.write_json(), "\\u{:04x}"))
    else:
        sys.stdout.write(visible(delimited(frame)))


def export(
    folder: Path = FOLDER,
    form: str = option("NAME", "The file's format: onnx.", None, "--format", default="onnx"),
    out: Path | None = option("FILE", "The file; by default DIR/model.onnx."),
) -> None:
    """Write a linear or logistic model, with its scaling and categories, for other programs."""
    if form.strip().lower() not in FORMATS:
        raise specs.unknown("format", form, FORMATS)
    if importlib.util.find_spec("onnx") is None:
        raise InputError("export needs the onnx extra: pip install '.[onnx]' in byzmd's source")
    out = out or folder / "model.onnx"
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} is no .onnx file; choose another name")
    from byzmd.onnx_export import to_onnx

    model = to_onnx(folder)
    with replacing(out) as draft:
        draft.write_bytes(model.SerializeToString())
    log.info("wrote %s, which takes %d columns", out, len(model.graph.input))


def report(
    folders: list[Path] = argument("DIR...", "A run folder, finished or not; several to compare."),
    out: Path | None = option("FILE.html", "By default DIR/report.html; for several runs, here."),
) -> None:
    """Write a run's page as one HTML file that opens with no network, and print its path."""
    from byzmd.master.page.report import make_report

    path = out or (folders[0] if len(folders) == 1 else Path()) / "report.html"
    if path.is_dir():
        path /= "report.html"
    if path.suffix.lower() not in (".html", ".htm"):  # So a slip cannot replace a run's own file.
        raise InputError(f"--out {path} should end in .html")
    page = make_report(folders)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    replace_text(path, page)
    print(path)


def check(
    file: Path = argument("FILE", "A table, in any format that a run reads."),
    target: str | None = option("COLUMN", "The column to predict."),
    ignore: list[str] | None = option("COLUMN", "A column to leave out; repeatable."),
    encoding: str | None = ENCODING,
) -> None:
    """Show how a site's table is read, and what looks wrong in it. Nothing leaves the machine."""
    from byzmd.common.tables.inspection import inspect
    from byzmd.common.tables.reading.read import read_table

    table = read_table(file, [target] if target else [], encoding)
    readings, faults = inspect(table, target, ignore or [])
    width = max(map(len, readings), default=0)
    for name, reading in readings.items():
        print(f"{printable(name):{width}}  {reading}", flush=True)
    for fault in faults:
        log.warning("%s", fault)
    if faults:
        raise typer.Exit(1)
    log.info("%s: nothing looks wrong; a run compares its units and spellings with others", file)
