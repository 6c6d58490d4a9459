"""A lone worker's private table: what it tells the master, and the rows that it trains on."""

import json
import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError, RunError
from byzmd.common.seeds import sub_seed
from byzmd.common.tables.names import listing, quote
from byzmd.common.tables.private import PrivateSummary, encode_every_row, without_blanks
from byzmd.common.tables.questions import MAX_BYTES, VERSION, digest
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.rows.encode import encode, unknown_labels
from byzmd.common.tables.rows.partition import held_count, hold_out
from byzmd.common.tables.schema import Schema, survey
from byzmd.common.tables.summary import shared_values, summarize

log = logging.getLogger("byzmd")

_FAR = 100
"""A column this many agreed scales from the agreed center is probably in other units."""


class LocalTable:
    """Whatever it is asked, no row and no rare text value is in the answer.

    Only the columns that `allows` lets through are there at all. With `charge` the answers are
    differentially private: given the rows to train on, it books a release and returns its noise.
    The header is the line with one of the `header_names`. By default that is the master's target,
    with which a master could have a row of data taken for the header.
    """

    def __init__(
        self,
        path: Path,
        settings: ProblemSettings,
        encoding: str | None = None,
        allows: Callable[[str], bool] = lambda name: True,
        charge: Callable[[int], float] | None = None,
        header_names: Collection[str] | None = None,
    ) -> None:
        self._settings = settings
        if header_names is None:
            header_names = [settings.target or "date"]
        table = read_table(Path(path), header_names, encoding)
        self.all_names, self._table = table.names, table.only(allows)
        # Without this a file with no header would send its first row as the columns' names.
        if settings.name != "portfolio":
            self._table.cells(settings.target)
        if settings.name == "logistic":
            survey.check_classes(self._table, settings.target)
        trained = len(table) - held_count(len(table), settings.holdout)
        self._private = charge and PrivateSummary(self._table, settings, lambda: charge(trained))

    def answer(self, question: str) -> str:
        """Answer one of the questions in questions.py."""
        topics: dict[str, Callable[..., dict[str, Any]]] = {
            "columns": self._columns,
            "summaries": self._summaries,
            "spellings": self._spellings,
        }
        try:
            fields = dict(json.loads(question))
            if fields.pop("version") != VERSION:
                raise RunError("the master agrees on tables in another version of byzmd")
            answer = json.dumps(topics[fields.pop("topic")](**fields), ensure_ascii=False)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise RunError("the master asked a malformed question about the table") from None
        if len(answer.encode()) > MAX_BYTES:
            raise InputError(f"{self._table.source}: too many columns; use --ignore or --schema")
        return answer

    def split(self, schema: Schema, seed: int) -> tuple[Rows, Rows]:
        """The rows to train on, and those held out."""
        if self._private:
            rows = encode_every_row(self._table, schema)
        else:
            rows, _ = encode(self._table, schema, self._settings, training=True)
        self._report_misfits(schema, rows)
        rng = np.random.default_rng(sub_seed(seed, "holdout"))
        train, held = hold_out(np.arange(len(rows)), self._settings.holdout, rng)
        return rows[train], without_blanks(rows[held]) if self._private else rows[held]

    def _report_misfits(self, schema: Schema, rows: Rows) -> None:
        """Only here can the values be named: the master never saw them."""
        source = self._table.source
        for column in schema.texts:
            if names := unknown_labels(self._table, column)[0]:
                log.warning(
                    "%s, column %s: the schema lacks %s, so those cells count as empty; "
                    "the master's --schema can list them",
                    source, quote(column.name), listing(names),
                )  # fmt: skip
        sizes = np.abs(rows.records["numbers"]).mean(0)
        if far := [c.name for c, size in zip(schema.numbers, sizes, strict=False) if size > _FAR]:
            log.warning(
                "%s: the values of %s are far from the other workers'; check their units",
                source, listing(far),
            )  # fmt: skip

    def _columns(self) -> dict[str, Any]:
        return {
            "kinds": survey.kinds(self._table, self._settings),
            "ignored": [name for name in self._settings.ignore if name in self._table],
        }

    def _summaries(self, numbers: list[str], texts: list[str], salt: str) -> dict[str, Any]:
        if self._private:
            return self._private.summarize(numbers, texts, salt)
        return summarize(self._table, self._settings, numbers, texts, salt)

    def _spellings(self, wanted: dict[str, list[str]], salt: str) -> dict[str, Any]:
        spellings = {}
        for name, digests in wanted.items():
            asked = set(digests)
            if self._private:
                values = self._private.values(name)
            else:
                values = shared_values(self._table, self._settings, name, survey.RARE)
            spellings[name] = [text for text in values if digest(salt, text) in asked]
        return {"spellings": spellings}
