"""The studies that train nothing: each asks the sites once, and leaves a table."""

import polars as pl

from byzmd.common import VERSION, Record, RunError
from byzmd.common.files import replace_text
from byzmd.common.job import Job
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.writing import delimited
from byzmd.master.record.events import EventLog
from byzmd.master.record.result import FORMAT
from byzmd.master.studies.base import Study
from byzmd.master.studies.describe import describe
from byzmd.master.studies.validate import validate


def survey(job: Job, journal: EventLog) -> Study[Record]:
    findings: list[Finding] = []
    found = yield from (describe if job.study == "describe" else validate)(job, findings)
    if not (count := len(found["sites"])):
        raise RunError("no site has given any figure: each has too few rows, or its log says why")
    if count < job.workers:
        journal.warn("unfit", f"only {count} of {job.workers} sites gave figures")
    for finding in findings:
        journal.warn("column", finding.text, worker=finding.site, column=finding.column)
    result = {"format": FORMAT, "version": VERSION, "study": job.study, "rounds": job.rounds}
    result |= found | {"workers": count, "warnings": journal.warnings, "out": None}
    if folder := journal.folder:
        result["out"] = str(folder.path)
        folder.begin(job, None, b"")
        journal.begin(0)
        for name, key in (job.study, "table"), ("calibration", "curve"):
            if rows := found.get(key):
                text = delimited(pl.DataFrame(rows, infer_schema_length=None))
                replace_text(folder.path / f"{name}.csv", text)
        folder.write_result(result)
        journal.end(None, job.rounds)
    return result
