"""`byzmd check`."""

import logging
from pathlib import Path

import typer

from byzmd.cli.options import ENCODING, argument, option
from byzmd.common.names import printable

log = logging.getLogger("byzmd")


def check(
    file: Path = argument("FILE", "A table, in any format that a run reads."),
    target: str | None = option("COLUMN", "The column to predict."),
    ignore: list[str] | None = option("COLUMN", "A column to leave out; repeatable."),
    encoding: str | None = ENCODING,
) -> None:
    """Show how a site's table is read, and what looks wrong in it. Nothing leaves the machine."""
    from byzmd.common.tables.inspection import inspect
    from byzmd.common.tables.reading.read import read_table

    reports = inspect(read_table(file, [target] if target else [], encoding), target, ignore or [])
    width = max((len(report.name) for report in reports), default=0)
    for report in reports:
        print(f"{printable(report.name):{width}}  {report.reading}", flush=True)
    faults = [fault for report in reports for fault in report.faults]
    for fault in faults:
        log.warning("%s", fault)
    if faults:
        raise typer.Exit(1)
    log.info(
        "%s: nothing looks wrong; a run compares its units and spellings with the others", file
    )
