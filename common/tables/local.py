"""A site's own table: what may be said of it, and the rows that it trains on."""

import functools
from contextlib import suppress

import numpy as np

from byzmd.common import InputError, Mask, log
from byzmd.common.brief import ProblemSettings
from byzmd.common.privacy.randomness import derive, keyed_rng
from byzmd.common.tables.names import key
from byzmd.common.tables.private import PrivateSummary
from byzmd.common.tables.reading.numerals import Kind
from byzmd.common.tables.reading.returns import date_column
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.rows.encode import doubts, encode, encode_features, encode_target
from byzmd.common.tables.rows.partition import held_count, hold_out
from byzmd.common.tables.schema import Schema, features, survey


class LocalTable:
    """Whatever it is asked, no row and no rare text value is in the answer."""

    def __init__(self, own: Table, settings: ProblemSettings) -> None:
        self.own, self._settings = own, settings
        self._ignored = set(map(key, settings.ignore))
        self.private = PrivateSummary(own, settings)
        if settings.target and settings.name != "portfolio":
            own.cells(settings.target)
        if settings.name in ("logistic", "cox") and not own.row_wise:
            survey.check_classes(own, settings.target)

    @property
    def trained_rows(self) -> int:
        """Under privacy, where every row counts."""
        return len(self.own) - held_count(len(self.own), self._settings.holdout)

    @functools.cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of the columns that could be features or assets."""
        own, settings = self.own, self._settings
        if settings.name == "portfolio":
            names = features.candidates(own, [*settings.ignore, date_column(own) or ""])
            return {name: own.kind(name) for name in names}
        names = features.candidates(own, [*settings.ignore, settings.target])
        if settings.target and (fault := features.rows_apart(own, settings.target, names)):
            raise fault
        return {name: features.kind_of(own, name) for name in names}

    @functools.cached_property
    def usable(self) -> Mask:
        """The rows with a target and a time. Wider means, less a fit's sums, would be the rest."""
        own, settings, usable = self.own, self._settings, np.ones(len(self.own), bool)
        if settings.name in ("logistic", "cox"):
            usable &= own.labels(settings.target).codes >= 0
        if number := settings.target if settings.name == "linear" else settings.time:
            usable &= ~np.isnan(own.numbers(number))
        return usable

    @functools.cached_property
    def secret(self) -> bytes:
        """Of the values as read. Once encoded, a schema could blank them until they are guessed."""
        own, digests = self.own, []
        for name in own.names:
            with suppress(InputError):  # A fault shows if the column is used.
                if (kind := own.kind(name)) != "empty" and not features.is_index(own, name):
                    values = own.numbers(name) if kind == "number" else own.labels(name).codes
                    digests.append(derive(b"", np.nan_to_num(values).astype(np.float32).tobytes()))
        return derive(b"", *sorted(digests))

    def describes(self, name: str) -> bool:
        """A column that this file lacks is an error only if it ends up in the schema."""
        return name in self.own and key(name) not in self._ignored

    def holds_words(self, name: str) -> bool:
        """One word among numbers is an error that names its line, which only this site may see."""
        try:
            self.own.numbers(name)
        except InputError:
            if self.own.kind(name) == "text" and key(name) != key(self._settings.target):
                return True
            raise
        return False

    def values(self, name: str, least: int) -> list[str]:
        """Those in `least` rows or more; none of an ignored column, or of one such as names."""
        if not self.describes(name):
            return []
        if key(name) == key(self._settings.target):
            return survey.classes(self.own, name, least)
        if features.is_identifier(self.own, name):
            return []
        return survey.common_values(self.own, name, least)

    def split(self, schema: Schema, seed: int, secret: bool) -> tuple[Rows, Rows]:
        """The rows to train on, and those held out. If `secret`, the seed does not tell which."""
        private = self.own.row_wise
        rows = self._every_row(schema) if private else encode(self.own, schema, self._settings)[0]
        for doubt in doubts(self.own, schema) if schema.target else ():
            log.warning("%s", doubt)  # Only here can the values be named.
        # Under privacy no row may decide which others are held out.
        # Otherwise each share has its own draw, or two that are a row apart would show that row.
        hidden = secret and not private and (self.secret, rows.checksum, self._settings.holdout)
        rng = keyed_rng(b"", seed, "holdout", hidden)
        train, held = hold_out(np.arange(len(rows)), self._settings.holdout, rng)
        if private:  # Blank rows have no intercept.
            held = held[rows.records["numbers"][held, -1] != 0]
        elif schema.classes:  # A class that the schema lacks can only be got wrong.
            train = train[rows.target[train] >= 0]
        return rows[train], rows[held]

    def _every_row(self, schema: Schema) -> Rows:
        """A row that cannot be trained on is blank, and adds nothing to a gradient.

        The master names the classes, so neither the number of rows nor any error may depend on
        which rows have them.
        """
        assert schema.target is not None
        rows, usable = encode_features(self.own, schema), np.zeros(len(self.own), bool)
        self.own.usable(schema.target.name)  # This error depends on the header alone.
        try:
            rows.target[:], usable = encode_target(self.own, schema.target)
        except InputError as error:
            log.warning("%s; this site sends only noise", error)
        rows.records[~usable | ((rows.target < 0) & bool(schema.classes))] = 0
        return rows
