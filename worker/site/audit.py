"""A worker's own record of what it was asked, and what it disclosed."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Record, listed, log, printable
from byzmd.common.brief import Brief
from byzmd.common.files import private_file, writing
from byzmd.common.queries.base import Answer, Query
from byzmd.common.tables.schema import Schema

FORMAT = 1
MOST_COLUMNS_LOGGED = 40


class Audit:
    """Each entry goes to the log and, as a line of JSON, to the end of the file at `path`.

    Without a `name` nothing is told, as for a site in the process of the one who owns its rows.
    """

    def __init__(self, name: str = "", path: Path | None = None) -> None:
        self._name, self.path = name, path
        self._refusal = ""
        self._finished = "", 0
        """The last run that ended, and its rounds."""

    def tell(self, kind: str, message: str, **fields: Any) -> None:
        """A worker that stays meets a job that it refuses again and again, and notes that once."""
        if not self._name or (kind == "refused" and message == self._refusal):
            return
        self._refusal = message if kind == "refused" else ""
        entry = {"event": kind, "worker": self._name, **fields}
        if kind != "refused":  # The error has those words.
            subject = self._name if kind == "joined" else f"{self._name}:"
            log.info("%s %s", subject, message, extra={"fields": entry})
        if self.path:
            stamp = {"format": FORMAT, "time": datetime.now(UTC).isoformat()}
            with writing(self.path), private_file(self.path).open("a", encoding="utf-8") as file:
                file.write(json.dumps(stamp | entry | {"message": message}) + "\n")

    def note_job(self, brief: Brief, schema: Schema | None) -> None:
        settings = brief.problem
        columns = [column.name for column in schema.columns] if schema else []
        parts = [
            f"problem {printable(settings.name, 40) or 'from --problem'}",
            *([f"target {printable(settings.target)}"] if settings.target else []),
            *([f"time {printable(settings.time)}"] if settings.time else []),
            *([f"columns {printable(listed(columns, MOST_COLUMNS_LOGGED), 9999)}"] * bool(columns)),
            *[f"batch size {settings.batch_size:,}"] * (not brief.is_loop),
            f"{brief.rounds:,} rounds",
            f"privacy {brief.privacy}" if brief.privacy else "no differential privacy",
        ]
        fields: Record = {"run": brief.run, "rounds": brief.rounds, "columns": columns}
        fields |= {"problem": settings.name, "target": settings.target}
        privacy = brief.privacy and vars(brief.privacy)
        text = f"the job of run {brief.run}: {'; '.join(parts)}"
        self.tell("job", text, batch_size=settings.batch_size, privacy=privacy, **fields)

    def note_ready(self, ready: pb.Ready) -> None:
        if ready.rows:
            more = ", and a checksum of them" * bool(ready.rows_checksum)
            message = f"disclosed that it trains on {ready.rows:,} rows{more}"
            self.tell("disclosed", message, rows=ready.rows)

    def note_answer(self, query: Query[Any], answer: Answer) -> None:
        """An answer about the table is kept whole. One that comes in every round is noted once."""
        if query.needs_setup:
            self.tell("disclosed", f"discloses {query.discloses}", query=query.name)
        else:
            facts = answer.facts or {}
            self.tell("disclosed", f"disclosed {query.discloses}", query=query.name, answer=facts)

    def note_join(self, run: str, address: str) -> None:
        if self._finished[0] != run:
            self.tell("joined", f"joined the master at {address}", run=run)

    def note_finish(self, run: str, rounds: int, folder: Path | None, fields: Record) -> None:
        if self._finished == (run, rounds):  # Its master still hands out the model.
            return
        self._finished, parts = (run, rounds), [f"the run has finished after {rounds:,} rounds"]
        if "epsilon" in fields:
            spent = fields["epsilon"], fields["epsilon_in_all"]
            parts.append("it cost ε = {:.3g}, and all runs on this data {:.3g}".format(*spent))
        if metrics := fields.get("metrics"):
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            parts.append(f"on this site's held-out rows, {figures}")
        parts += [f"the model is in {folder}"] * bool(folder)
        self.tell("finished", "; ".join(parts), run=run, rounds=rounds, **fields)
