"""Comparing what the sites say of their tables, to find the site and the column that stand out."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from byzmd.common.queries.summaries import Summaries, Summary
from byzmd.common.tables.checks import findings
from byzmd.common.tables.checks.findings import Finding, is_outvoted, other_spellings
from byzmd.common.tables.checks.units import Claims, lower_code, other_units
from byzmd.common.tables.names import digest, key, listing
from byzmd.common.tables.schema import Column, Schema
from byzmd.common.weighting import capped

AS_REPORTED = "all, as reported"
"""Stands beside a pooled figure in which a site did not count in full."""
APART, CHANCE = 1.0, 3.0
"""A site is marked if its mean is so many usual spreads, and standard errors, from the median."""
FAR_MEAN, FAR_SPREAD = 4.0, 10.0
"""In usual spreads. A children's hospital lies within the one, and a few outliers in the other."""
_MOST_FINDINGS = 20
"""For one site; the rest share a line. A liar could otherwise fill the log."""
_VARYING = ("lopsided", "mixed", "varied")
_FILLED = ("constant-small", "constant", *_VARYING)

Complaints = Iterator[tuple[str, str]]
"""A site, and the end of a sentence about one of its columns."""


def compare(
    asked: Summaries, replies: Mapping[str, Summary], schema: Schema, tolerance: int
) -> list[Finding]:
    """What looks wrong in the schema's columns."""
    used = {key(column.name): column for column in (*schema.columns, schema.target) if column}
    found = defaultdict(list)
    for index, name in enumerate(asked.numbers + asked.texts):
        if column := used.get(key(name)):
            check = _ColumnCheck(asked, replies, index, column, tolerance, column is schema.target)
            # A site's first complaint explains the later ones.
            for site, complaint in dict(reversed(list(check.complaints()))).items():
                found[site].append((column.name, complaint))
    result = []
    for site in replies:
        own, rest = found[site][:_MOST_FINDINGS], found[site][_MOST_FINDINGS:]
        if rest:
            own.append((rest[0][0], f"and {len(rest) - 1:,} more columns look wrong as well"))
        result += [Finding.about(site, name, why) for name, why in own]
    return result


def without_respellings(
    found: list[str], held: Mapping[str, list[str]], salt: str, tolerance: int
) -> list[str]:
    """A site that writes `Y` or `1` where the others write `yes` adds no class by that."""
    sets = {site: set(own) for site, own in held.items()}
    counts = Counter(value for own in sets.values() for value in own)
    scarce = {value for value, count in counts.items() if count <= tolerance}
    respelled = set()
    for site, lacks in other_spellings(sets, found, salt, tolerance, True):
        guesses = {digest(salt, one) for text in lacks for one in findings.respellings(text)}
        is_another_list = 2 <= len(sets[site]) <= len(lacks) and sets[site] <= scarce
        respelled |= sets[site] if is_another_list else sets[site] & guesses & scarce
    return [text for text in found if digest(salt, text) not in respelled]


def weigh(
    rows: Mapping[str, float], measures: Mapping[str, Claims], tolerance: int
) -> tuple[dict[str, float], dict[str, str]]:
    """What each site's rows count for, from 0 to 1, and a remark on each site that stands out."""
    claimed = np.array([*rows.values()], float).clip(1)
    counted = capped(claimed, min(tolerance, 1, (len(rows) - 1) // 2)) / claimed
    parts, remarks = dict(zip(rows, counted.tolist(), strict=True)), {}
    for what, claims in ((what, claims) for what, claims in measures.items() if len(claims) > 2):
        means, spreads = np.array([*claims.values()]).T
        center = np.median(means)
        # More sites than may lie reach it, so an honest one does.
        usual = np.sort(np.hypot(means - center, spreads))[-1 - min(tolerance, len(means) // 2)]
        for site, (mean, spread) in claims.items():
            if abs(mean - center) > FAR_MEAN * usual or spread > FAR_SPREAD * usual:
                parts[site] = 0
            elif abs(mean - center) > usual * max(APART, CHANCE / (rows[site] or 1) ** 0.5):
                remarks[site] = f"stands apart: its {what} is {mean:.3g}, against {center:.3g}"
    for site in (site for site in parts if parts[site] < 1):
        why = "has over five times any other's rows" if parts[site] else "lies far from the others"
        remarks[site] = f"{why}, so counts {parts[site]:.0%} in the pooled figures"
    return parts, remarks


@dataclass
class _ColumnCheck:
    """A site is named on its own word, or on that of more sites than may lie."""

    asked: Summaries
    replies: Mapping[str, Summary]
    index: int
    column: Column
    tolerance: int
    is_target: bool

    def __post_init__(self) -> None:
        """A site with a privacy ceiling of its own gives no varieties."""
        self._varieties = {
            s: x.varieties[self.index] for s, x in self.replies.items() if x.varieties
        }

    def complaints(self) -> Complaints:
        yield from self._gaps()
        yield from self._texts() if self.column.categories else self._numbers()
        if not (self.is_target and self.column.categories):
            yield from self._constants()

    def _sites(self, *varieties: str) -> int:
        return sum(variety in varieties for variety in self._varieties.values())

    def _gaps(self) -> Complaints:
        for site, variety in self._varieties.items():
            if variety == "absent":
                yield site, "is not in its table, so the site cannot train; add or rename it"
            elif variety == "words":
                yield site, "holds text where numbers are expected, so the site cannot train"
            elif variety == "id":
                yield site, "looks like an id, not a measurement; leave it out with --ignore"
            elif variety == "empty" and self._sites(*_FILLED) > self.tolerance:
                yield site, "is empty, though other sites fill it"

    def _constants(self) -> Complaints:
        if len(self.column.categories or ()) > 2:
            return  # A site may well treat one disease of many.
        constant, filled = self._sites("constant", "constant-small"), self._sites(*_FILLED)
        against_any = is_outvoted(self._sites("varied"), filled, self.tolerance)
        mixed = self._sites("mixed", "varied")
        against_large = mixed > self.tolerance and constant == 1 and mixed == filled - 1
        for site, variety in self._varieties.items():
            is_constant = variety in ("constant", "constant-small")
            if (is_constant and against_any) or (variety == "constant" and against_large):
                yield site, "has one value throughout, though it varies at other sites"

    def _numbers(self) -> Complaints:
        name = self.asked.numbers[self.index]
        codes = {site: one.codes[name] for site, one in self.replies.items() if name in one.codes}
        # Zeros that most sites have are real, such as the dose of the untreated.
        without = sum(
            v in _VARYING and 0 not in codes.get(site, ()) for site, v in self._varieties.items()
        )
        for site, own in codes.items():
            kept = [code for code in own if code not in self.column.missing]
            if any(kept) or (kept and is_outvoted(without, self._sites(*_VARYING), self.tolerance)):
                yield site, findings.code_complaint(kept, are_empty=False)
            elif emptied := [code for code in own if code not in kept]:
                yield site, findings.code_complaint(emptied, are_empty=True)
        told = {site: reply.numbers[self.index] for site, reply in self.replies.items()}
        unfit = {*codes, *(site for site, one in self._varieties.items() if one in ("id", "few"))}
        claims = {site: one for site, one in told.items() if one and one[1] and site not in unfit}
        yield from self._other_codes(claims)
        # Where nearly all cells are alike, the mean and the spread hang on the few that are not.
        claims = {s: one for s, one in claims.items() if self._varieties.get(s) != "lopsided"}
        for site, witnesses in other_units(claims, self.tolerance):
            mean, spread = claims[site]
            usual = [statistics.median(claims[one][part] for one in witnesses) for part in (0, 1)]
            where = witnesses[0] if len(witnesses) == 1 else f"{len(witnesses)} other sites"
            yield site, (
                f"has a mean of {mean:.3g} (spread {spread:.3g}), against {usual[0]:.3g} "
                f"({usual[1]:.3g}) at {where}; check its units"
            )  # fmt: skip

    def _other_codes(self, claims: Claims) -> Complaints:
        lows = {site: lower_code(*claim) for site, claim in claims.items()}
        for usual, count in Counter(lows.values()).items():
            if usual is not None and is_outvoted(count, len(lows), self.tolerance):
                for site, low in lows.items():
                    if {low, usual} == {0, 1}:
                        own, theirs = ("0 and 1", "1 and 2") if usual else ("1 and 2", "0 and 1")
                        yield site, f"holds {own} where other sites hold {theirs}"

    def _texts(self) -> Complaints:
        asked, is_target = self.asked, self.is_target
        holders = asked.holders(self.replies, asked.texts[self.index - len(asked.numbers)])
        held = {site: set(own) for site, own in holders.items()}
        known, advice = self.column.categories or (), "which other sites write; spell them alike"
        for site, lacks in other_spellings(held, known, asked.salt, self.tolerance, is_target):
            yield site, f"has other values in place of {listing(lacks)}, {advice}"
        for site, own in held.items():
            is_one = self._varieties.get(site, "constant").startswith(("constant", "few"))
            if self.is_target and len(own) == 1 and is_one:  # A rare class has no digest.
                yield site, findings.ONE_CLASS
