"""`byzmd report`."""

from pathlib import Path
from typing import Annotated

import typer

from byzmd.common.errors import InputError


def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="A run folder, finished or not; several to compare."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="By default DIR/report.html, and for several runs report.html here.",
        ),
    ] = None,
) -> None:
    """Write a run's page as one HTML file that opens with no network, and print its path."""
    from byzmd.common.files.atomic import replace_text, writing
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
