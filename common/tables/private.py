"""What a site says of its columns under differential privacy, where only their names are public."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from byzmd.common import Array, Record
from byzmd.common.brief import ProblemSettings
from byzmd.common.privacy.randomness import Uniform, gaussian, secret_uniform
from byzmd.common.tables.limits import MAX_TEXT
from byzmd.common.tables.names import ID_NAME, key
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.numerals import Kind
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema.features import DATE_NAME, candidates

NUMBER_QUERIES = 3
"""Noisy vectors for a column of numbers. A column of text takes one."""
POWERS = 25
"""Scales from 4⁻²⁵ to 4²⁵ are found."""
PLACES = 2000
"""Centres up to so many bins from 0 are found."""
CLEAR_OF_FEW, CLEAR_OF_MANY = 3.5, 4.5
"""Deviations by which the fullest bin must stand out, among the scales and among the places."""
UNSEEN = 7.0
"""A value of a single row passes a threshold of so many deviations with a chance of 1.3e-12."""
MEAN_DEVIATION = math.sqrt(2 / math.pi)
"""Of a standard normal number from 0."""


def centre_and_spread(values: Array, noise: float, uniform: Uniform) -> tuple[float, float] | None:
    """None if the noise drowns them. `values` has an entry for every row, NaN for an empty cell."""
    pairs = values[np.argsort(uniform(values.size))[: values.size // 2 * 2]].reshape(2, -1)
    gaps = np.abs(pairs[0] - pairs[1])
    powers = np.floor(np.log2(gaps[gaps > 0]) / 2)
    power = _fullest(powers, POWERS, noise, CLEAR_OF_FEW, uniform)
    if power is None:
        return None
    width, values = 4.0 ** (power + 1), values[~np.isnan(values)]
    place = _fullest(np.round(values / width), PLACES, noise, CLEAR_OF_MANY, uniform)
    if place is None:
        return None
    offsets = (values / width - place).clip(-1, 1)
    sums = np.array([values.size, offsets.sum(), np.abs(offsets).sum()])
    count, signed, absolute = sums + math.sqrt(3) * noise * gaussian(uniform, 3)
    mean = float(np.clip(signed / max(count, noise), -1, 1))
    squared = (absolute / max(count, noise) / MEAN_DEVIATION) ** 2 - mean**2
    return (place + mean) * width, width * math.sqrt(np.clip(squared, 1 / 64, 1))


def common_values(names: list[str], counts: list[int], noise: float, uniform: Uniform) -> list[str]:
    """The values whose noisy count stands far above that of a single row, the commonest first."""
    noisy = counts + noise * gaussian(uniform, len(counts))
    return [names[at] for at in np.argsort(-noisy) if noisy[at] > 1 + UNSEEN * noise]


def _fullest(bins: Array, most: int, noise: float, margin: float, uniform: Uniform) -> int | None:
    inside = bins[np.abs(bins) <= most].astype(np.intp) + most
    counts = np.bincount(inside, minlength=2 * most + 1) + noise * gaussian(uniform, 2 * most + 1)
    return int(counts.argmax()) - most if counts.max() > margin * noise else None


KINDS_SHARE, SUMMARY_SHARE = 0.01, 0.14
"""Of the budget, for describing a table. The gradients' noise then grows by at most 8.5%."""
TARGET_SHARE = 0.3
"""Of a summary's budget. A rare class that is missed ends the run; a missed column does not."""
LEAST_ROWS = 14
"""In deviations of the noise on a count. With fewer rows, neither half of them nor the fullest bin
of their pairs would stand out, and the charge would buy nothing."""
CLEAR = 2.0
"""Deviations by which numbers must outnumber words, or words numbers, to give a column its kind."""

Charge = Callable[[float, float], float | None]
"""A purse's `charge_summary`."""


class PrivateSummary:
    """What has been released of a table's columns. To say it again is free."""

    def __init__(self, table: Table, settings: ProblemSettings) -> None:
        self._table, self._settings = table, settings
        self._kinds: dict[str, Kind] = {}
        self._scalings: dict[str, tuple[float, float] | None] = {}
        self._values: dict[str, list[str]] = {}

    def scaling(self, name: str) -> tuple[float, float] | None:
        return self._scalings.get(key(name))

    def values(self, name: str) -> list[str]:
        return self._values.get(key(name), [])

    def kinds(self, charge: Charge) -> dict[str, Kind]:
        """Of the columns that could be features; `empty` where the noise leaves it open."""
        offered = candidates(self._table, [*self._settings.ignore, self._settings.target])
        names = [name for name in offered if not _kind_by_name(name)]
        if names and not self._kinds:
            # They are worth a charge only if a summary could follow.
            most = self._most_noise(len(names)) * math.sqrt(SUMMARY_SHARE / KINDS_SHARE)
            if noise := charge(KINDS_SHARE, most):
                self._kinds = {n: self._kind(n, noise * math.sqrt(len(names))) for n in names}
        return {n: _kind_by_name(n) or self._kinds.get(n, "empty") for n in offered}

    def _kind(self, name: str, noise: float) -> Kind:
        """Each number counts 1, and each other value −1."""
        cells = numerals.tidy(self._table.text(name))
        lead = (2 * numerals.parse_alone(cells, ",").count() - cells.count()) / noise
        lead += gaussian(secret_uniform, 1)[0]
        return "number" if lead > CLEAR else "text" if lead < -CLEAR else "empty"

    def _most_noise(self, count: int) -> float:
        """At which a summary of so many columns still shows them."""
        dilution = NUMBER_QUERIES * count / (1 - TARGET_SHARE)
        return len(self._table) / LEAST_ROWS / math.sqrt(dilution)

    def _new(self, names: Iterable[str], known: Record) -> set[str]:
        asked = {key(name) for name in names if name in self._table}
        return asked - known.keys() - set(map(key, self._settings.ignore))

    def release(self, of_numbers: Iterable[str], of_texts: Iterable[str], charge: Charge) -> None:
        """The columns' shares add up to at most 1, so `charge` enters them as one release."""
        numbers, texts = self._new(of_numbers, self._scalings), self._new(of_texts, self._values)
        queries = Counter(dict.fromkeys(numbers, NUMBER_QUERIES)) + Counter(texts)
        target = key(self._settings.target)
        most = self._most_noise(max(1, len(queries.keys() - {target})))
        if not queries or not (noise := charge(SUMMARY_SHARE, most)):
            return
        rest = (queries.total() - queries[target]) / (1 - TARGET_SHARE)
        noises = dict.fromkeys(queries, noise * math.sqrt(rest))
        noises[target] = noise * math.sqrt(queries[target] / TARGET_SHARE)
        for name in numbers:
            cells = self._table.numbers(name)
            self._scalings[name] = centre_and_spread(cells, noises[name], secret_uniform)
        for name in texts:
            # Each spelling is counted apart: a label's commonest one could be a single row's.
            labels = self._table.text(name).filter(self._table.labels(name).codes >= 0)
            names, counts = labels.str.strip_chars().alias("text").value_counts().get_columns()
            found = common_values(names.to_list(), counts.to_list(), noises[name], secret_uniform)
            self._values[name] = [text for text in found if 0 < len(text) <= MAX_TEXT]


def _kind_by_name(name: str) -> Kind | None:
    return "id" if ID_NAME.search(name) else "date" if DATE_NAME.search(name) else None
