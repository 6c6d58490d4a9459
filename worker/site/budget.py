"""A site's privacy budget in one run: how much noise each release needs, and when it is spent.

There are up to two budgets: the job's for this run, and the site's own for all runs. Each is kept
at one Rényi order, which is fixed before the first release. That makes it a privacy filter
(Feldman and Zrnic, 2021), which holds whatever the master chooses to ask next.
"""

from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.errors import SiteDeclines
from byzmd.common.privacy import accounting
from byzmd.common.privacy.settings import Privacy, Release
from byzmd.worker.site.ledger import Ledger

MOST_STRETCH = 3.0
"""With less budget than planned, the noise grows so that the run can still end. Past this factor
the gradients would be of little use, and the site leaves with what it has left."""
LEAST_LEFT = 1 / MOST_STRETCH**2
"""The share of its budget below which a site describes its table no more."""
MOST_BLANKS = 2
"""Rounds at the end of a run that a site may answer with zeros, once the run's budget is spent.
They are asked twice if both the master and the worker were killed in one of them."""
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

    def left(self, ledger: Ledger, run: str) -> float:
        """For that run. The ceiling must also last for the other runs that are under way."""
        taken = ledger.releases(self.run)
        if self.run is None:
            taken += ledger.reserved(other_than=run)
        return self.allowed - sum(count * self.cost(release) for release, count in taken.items())


class Budget:
    def __init__(self, ledger: Ledger, ceiling: Privacy | None, brief: Brief, rows: int) -> None:
        assert brief.privacy is not None
        self._ledger, self._run, self._privacy = ledger, brief.run, brief.privacy
        self._rate, self._rounds, self._steps = brief.rate(rows), brief.rounds, brief.steps(rows)
        self._noise = brief.planned_release(rows).noise
        self._most_noise, self._blanks = MOST_STRETCH * self._noise, 0
        with ledger.transaction():
            self._limits = [self._limit(brief.privacy, brief.run)]
            self._limits += [self._limit(ceiling, None)] if ceiling else []

    def _limit(self, privacy: Privacy, run: str | None) -> _Limit:
        """The order suits the first job that spends anything, and then stays.

        Only a raised ceiling lowers it, to one that the ceiling alone decides. What was spent is
        no more at a lower order, so the filter holds there from the first release on.
        """
        scope, bounds = SITE if run is None else run, (privacy.epsilon, privacy.delta)
        order = self._ledger.order(scope)
        if not (order and (self._ledger.releases(run) or self._ledger.reserved(self._run))):
            order = accounting.plan(self._rate, self._rounds * self._steps, *bounds)[1]
        elif run is None:
            order = min(order, accounting.plan(1.0, 1, *bounds)[1])
        self._ledger.keep_order(scope, order)
        return _Limit(privacy, run, order)

    def admit(self) -> None:
        """Decline a new run that finds too little left. An old one may hand out its model."""
        with self._ledger.transaction():
            made, count = self._ledger.releases(self._run).total(), self._rounds * self._steps
            release = Release(self._rate, self._noise) if made else self._release_for(count)
            self._ledger.reserve(self._run, release, max(0, count - made))

    def close(self) -> None:
        with self._ledger.transaction():
            self._ledger.reserve(self._run, Release(self._rate, self._noise), 0)

    def charge_round(self, number: int) -> Release | None:
        """Enter a round's releases in the ledger, with noise that lasts to the run's end."""
        rounds = max(1, self._rounds - number + 1)
        with self._ledger.transaction():
            try:
                release = self._release_for(rounds * self._steps)
            except SiteDeclines:
                self._blanks += 1
                if max(rounds, self._blanks) > MOST_BLANKS:
                    raise
                return None
            self._ledger.add(self._run, release, self._steps)
            self._ledger.reserve(self._run, release, (rounds - 1) * self._steps)
        self._noise = release.noise
        return release

    def charge_summary(self, share: float, most_noise: float) -> float | None:
        """Enter a description of the table, and return its noise for a sensitivity of 1."""
        with self._ledger.transaction():
            noise = 0.0
            for limit in self._limits:
                if (left := limit.left(self._ledger, self._run)) < LEAST_LEFT * self._share(limit):
                    raise self._spent(limit)
                allowed = share * min(left, self._share(limit))
                noise = max(noise, accounting.least_noise(1.0, 1, limit.order, allowed))
            if noise > most_noise:
                return None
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
            left = limit.left(self._ledger, self._run)
            if count * limit.cost(Release(self._rate, noise)) > left:
                noise = accounting.least_noise(self._rate, count, limit.order, left)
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
        if limit.run is None and self._ledger.reserved(self._run):
            why += ", beside another run that is under way"
        return SiteDeclines(f"this worker leaves: {why} (ledger: {self._ledger.place})", why)
