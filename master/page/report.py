"""The report: the page of one or more run folders, as a file that needs no server."""

from contextlib import suppress
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.master.page.document import document
from byzmd.master.page.run import Run
from byzmd.master.page.survey import survey_report
from byzmd.master.page.tail import Record
from byzmd.master.page.view import evidence_view, run_view
from byzmd.master.record.folder import JOB, read_result

MOST_RUNS = 40


def make_report(folders: list[Path]) -> str:
    if len(folders) > MOST_RUNS:
        raise InputError(f"a report compares up to {MOST_RUNS} runs, not {len(folders)}")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder: give a run's --out")
        if not (folder / JOB).is_file():
            inside = next(folder.glob(f"*/{JOB}"), None)
            hint = f"did you mean {inside.parent}?" if inside else "no round was run there"
            raise InputError(f"{folder} is not a run folder, since it has no {JOB}; {hint}")
        with suppress(ValueError):  # The page of a run tells what is damaged.
            if "study" in (result := read_result(folder) or {}):
                if len(folders) > 1:
                    raise InputError(f"{folder} trained nothing, so has a report of its own")
                return survey_report(result)
    return document([_view(folder) | {"name": name} for folder, name in _names(folders).items()])


def _view(folder: Path) -> Record:
    try:
        run = Run.read(folder)
        view = run_view(run, run.state)
        for worker in view["workers"]:
            worker["evidence"] = evidence_view(run, worker["name"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} holds a damaged run: {error!r}") from None
    return view


def _names(folders: list[Path]) -> dict[Path, str]:
    """Each run's name: as few of its path's last parts as tell the runs apart."""
    parts = {folder.resolve(): folder for folder in folders}
    depth = 1
    while len({path.parts[-depth:] for path in parts}) < len(parts):
        depth += 1
    return {folder: "/".join(path.parts[-depth:]) for path, folder in parts.items()}
