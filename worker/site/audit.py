"""A worker's own record of what it was asked, and what it disclosed."""

import json
import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from byzmd.common.files.atomic import writing

FORMAT = 1
log = logging.getLogger("byzmd")


class Audit:
    """Each entry goes to the log and, as a line of JSON, to the end of the file at `path`."""

    def __init__(self, name: str, path: Path | None = None) -> None:
        self._name, self.path = name, path
        self._refusal = ""

    def tell(self, kind: str, message: str, **fields: Any) -> None:
        """A worker that stays meets a job that it refuses again and again, and notes that once."""
        if kind == "refused" and message == self._refusal:
            return
        self._refusal = message if kind == "refused" else ""
        entry = {"event": kind, "worker": self._name, **fields}
        if kind != "refused":  # The error has those words.
            log.info(
                "%s%s %s", self._name, ":" * (kind != "joined"), message, extra={"fields": entry}
            )
        if self.path:
            stamp = {"format": FORMAT, "time": datetime.now(UTC).isoformat()}
            with writing(self.path), self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(stamp | entry | {"message": message}) + "\n")
