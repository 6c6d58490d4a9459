"""A site's privacy budget in one run: how much noise each release needs, and when it is spent.

There are up to two budgets: the job's for this run, and the site's own for all runs. Each is kept
at one Rényi order, which is fixed before the first release. That makes it a privacy filter
(Feldman and Zrnic, 2021), which holds whatever the master chooses to ask next.
"""

import math
from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.errors import SiteDeclines
from byzmd.common.privacy import accounting
from byzmd.common.privacy.settings import Privacy, Release
from byzmd.worker.site.ledger import Ledger

SUMMARY_SHARE = 0.15
"""Of what is left, for describing a table. The gradients' noise then grows by at most 8.5%."""
MOST_STRETCH = 3.0
"""With less budget than planned, the noise grows so that the run can still end. Past this factor
the gradients would be of little use, and the site leaves with what it has left."""
LEAST_LEFT = 1 / MOST_STRETCH**2
"""The share of its budget below which a site describes its table no more."""
SITE = "site"


@dataclass(frozen=True)
class _Limit:
    privacy: Privacy
    run: str | None
    """None for the site's own ceiling."""
    order: float

    @property
    def allowed(self) -> float:
        return accounting.allowed_divergence(self.order, self.privacy.epsilon, self.privacy.delta)

    def cost(self, release: Release) -> float:
        return float(accounting.divergence(release, (self.order,))[0])

    def left(self, ledger: Ledger) -> float:
        spent = ledger.releases(self.run).items()
        return self.allowed - sum(count * self.cost(release) for release, count in spent)


class Budget:
    def __init__(self, ledger: Ledger, ceiling: Privacy | None, brief: Brief, rows: int) -> None:
        assert brief.privacy is not None
        self._ledger, self._run, self._privacy = ledger, brief.run, brief.privacy
        self._rate, self._rounds, self._steps = brief.rate(rows), brief.rounds, brief.steps(rows)
        self._noise = brief.planned_release(rows).noise
        self._most_noise = MOST_STRETCH * self._noise
        with ledger.transaction():
            self._limits = [self._limit(brief.privacy, brief.run)]
            self._limits += [self._limit(ceiling, None)] if ceiling else []

    def _limit(self, privacy: Privacy, run: str | None) -> _Limit:
        count = self._rounds * self._steps
        best = accounting.plan(self._rate, count, privacy.epsilon, privacy.delta)[1]
        return _Limit(privacy, run, self._ledger.order(SITE if run is None else run, best))

    def check(self) -> None:
        """Decline a new run that finds too little left. An old one may hand out its model."""
        with self._ledger.transaction():
            if not self._ledger.releases(self._run):
                self._release_for(self._rounds * self._steps)

    def charge_round(self, number: int) -> Release:
        """Enter a round's releases in the ledger, with noise that lasts to the run's end."""
        with self._ledger.transaction():
            release = self._release_for(max(1, self._rounds - number + 1) * self._steps)
            self._ledger.add(self._run, release, self._steps)
        self._noise = release.noise
        return release

    def charge_summary(self) -> float:
        """Enter a description of the table, and return its noise for a sensitivity of 1."""
        with self._ledger.transaction():
            noise = 0.0
            for limit in self._limits:
                if (left := limit.left(self._ledger)) < LEAST_LEFT * self._share(limit):
                    raise self._spent(limit)
                share = SUMMARY_SHARE * min(left, self._share(limit))
                noise = max(noise, accounting.least_noise(1.0, 1, limit.order, share))
            self._ledger.add(self._run, Release(1.0, noise), 1)
        return noise

    def _share(self, limit: _Limit) -> float:
        """What the whole run was planned to take of a budget."""
        planned = Release(self._rate, self._most_noise / MOST_STRETCH)
        return min(limit.allowed, self._rounds * self._steps * limit.cost(planned))

    def spent(self, whole_site: bool = False) -> float:
        """The ε of this run so far, or of all runs, at this run's δ."""
        with self._ledger.transaction():
            releases = self._ledger.releases(None if whole_site else self._run)
        return accounting.epsilon_of(releases, self._privacy.delta)

    def _release_for(self, count: int) -> Release:
        noise = self._noise
        for limit in self._limits:
            left = limit.left(self._ledger)
            if count * limit.cost(Release(self._rate, noise)) > left:
                noise = (
                    accounting.least_noise(self._rate, count, limit.order, left)
                    if left > 0
                    else math.inf
                )
                if noise > self._most_noise:
                    raise self._spent(limit)
        return Release(self._rate, noise)

    def _spent(self, limit: _Limit) -> SiteDeclines:
        used = accounting.epsilon_of(self._ledger.releases(limit.run), limit.privacy.delta)
        whose = "for this run" if limit.run else "for all runs on its data"
        why = (
            f"its privacy budget {whose} is spent: it has used ε = {used:.3g} of "
            f"{limit.privacy.epsilon:g}, and the rest is too little for the rounds that are left"
        )
        return SiteDeclines(f"this worker leaves, because {why} (ledger: {self._ledger.path})", why)
