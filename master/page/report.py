"""The page as one HTML document. A report has its runs inside, and needs no server."""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

from byzmd.common import InputError, Record
from byzmd.common.job import Job, flag
from byzmd.master.page.run import Run
from byzmd.master.page.view import run_view, without_folders
from byzmd.master.record.folder import JOB

MOST_RUNS = 40
STATIC = Path(__file__).with_name("static")
ORDER = {"uPlot.min.css": -1, "page.js": 1}
"""The page's styles override the library's, and page.js starts what the others define."""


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
    names = _names(folders)
    views, jobs, bases = zip(*map(_read, names), strict=True)
    if len(jobs) > 1 and any(job.study != "train" for job in jobs):
        raise InputError("a study that trains nothing has a report of its own")
    differences = _differences(jobs)
    for view, name, own, basis in zip(views, names.values(), differences, bases, strict=True):
        view |= {"name": name, "differences": own, "basis": bases.index(basis)}
    return document(list(views))


def _read(folder: Path) -> tuple[Record, Job, object]:
    try:
        with InputError.guard(f"{folder} holds a damaged run:"):
            run = Run.read(folder)
            return run_view(run), run.job, _basis(run.job, run.latest)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def _basis(job: Job, latest: Record) -> object:
    """What a run's metrics are measured on. Only runs that share it can be ranked."""
    keys = ["problem", "target", "time", "test_data", "dim", "noise", "class_weight", "ridge"]
    if job.test_data or job.problem == "synthetic":
        return [getattr(job, key) for key in keys]
    is_pooled = latest.get("source") == "workers"
    keys += ["data", *(("seed", "holdout", "partition", "workers") * (job.is_table or is_pooled))]
    sites = latest.get("sites") or {}
    rows = {name: site["rows"] for name, site in sites.items() if site["weight"] or not is_pooled}
    return [getattr(job, key) for key in keys], rows


def _differences(jobs: Sequence[Job]) -> list[Record]:
    """Each job's settings in which they differ. Seeds and paths are only told apart."""
    settings = [job.model_dump(by_alias=True, exclude={"out", "resume"}) for job in jobs]
    shown: list[Record] = [{} for _ in jobs]
    for key in settings[0]:
        distinct = list(dict.fromkeys(values := [own[key] for own in settings]))
        for own, value in zip(shown, values, strict=True) if len(distinct) > 1 else ():
            text = ", ".join(value) if isinstance(value, tuple) else str(value)
            if key == "seed" or isinstance(value, Path):
                text = f"{getattr(value, 'name', '')} no. {distinct.index(value) + 1}".strip()
            own[flag(key)] = without_folders(text) if value not in (None, ()) else "–"
    return shown


def _names(folders: list[Path]) -> dict[Path, str]:
    """Each run's name: as few of its path's last parts as tell the runs apart."""
    parts = {folder.resolve(): folder for folder in folders}
    depth = 1
    while len({path.parts[-depth:] for path in parts}) < len(parts):
        depth += 1
    return {folder: "/".join(path.parts[-depth:]) for path, folder in parts.items()}


def document(runs: list[Record] | None = None) -> str:
    """The report of `runs`; without them the live page, which asks its server for the run."""
    style, script = _static("*.css"), _static("*.js")
    # Text that slipped into the markup could neither run nor load anything under this policy.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("" if runs else "; connect-src 'self'")
    lines = (f"{run['name']}: {line}" for run in runs or [] for line in _plain_lines(run))
    plain = "".join(f"<li>{html.escape(line)}</li>\n" for line in lines)
    page, data = Template(_static("page.html")), to_json(runs).replace("<", "\\u003c")
    return page.substitute(policy=policy, style=style, script=script, data=data, plain=plain)


def to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _plain_lines(run: Record) -> list[str]:
    """For a reader that runs no scripts, such as a mail program's preview."""
    trouble = [(run["trouble"] or {}).get(key) for key in ("headline", "cause", "advice")]
    exclusions = [
        f"{worker['name']} was excluded in round {spell['round']}: {spell['reason']}"
        for worker in run["workers"]
        for spell in worker["spells"]
    ]
    table = map(" | ".join, run["survey"]["grid"] if run["survey"] else ())
    return [*filter(None, trouble), *run["notices"], *exclusions, *table]


def _static(pattern: str) -> str:
    files = sorted(STATIC.glob(pattern), key=lambda file: (ORDER.get(file.name, 0), file.name))
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
