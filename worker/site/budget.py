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
        self._rounds, self._steps = brief.rounds, brief.steps(rows)
        self._count = self._rounds * self._steps
        self._planned = self._release = brief.planned_release(rows)
        self._blanks = 0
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
            order = accounting.plan(self._planned.rate, self._count, *bounds)[1]
        elif run is None:
            order = min(order, accounting.plan(1.0, 1, *bounds)[1])
        self._ledger.keep_order(scope, order)
        return _Limit(privacy, run, order)

    def admit(self) -> None:
        """Decline a new run that finds too little left. An old one may hand out its model."""
        with self._ledger.transaction():
            made = self._ledger.releases(self._run).total()
            release = self._release if made else self._release_for(self._count)
            self._ledger.reserve(self._run, release, max(0, self._count - made))

    def close(self) -> None:
        with self._ledger.transaction():
            self._ledger.reserve(self._run, self._release, 0)

    def charge_round(self, number: int) -> Release | None:
        """Enter a round's releases in the ledger, with noise that lasts to the run's end."""
        rounds = max(1, self._rounds - number + 1)
        with self._ledger.transaction():
            try:
                release = self._release = self._release_for(rounds * self._steps)
            except SiteDeclines:
                self._blanks += 1
                if max(rounds, self._blanks) > MOST_BLANKS:
                    raise
                return None
            self._ledger.add(self._run, release, self._steps)
            self._ledger.reserve(self._run, release, (rounds - 1) * self._steps)
        return release

    def charge_summary(self, share: float, most_noise: float) -> float | None:
        """Enter a description of the table, and return its noise for a sensitivity of 1."""
        with self._ledger.transaction():
            noise = 0.0
            for limit in self._limits:
                planned = min(limit.allowed, self._count * limit.cost(self._planned))
                if (left := limit.left(self._ledger, self._run)) < planned / MOST_STRETCH**2:
                    raise self._spent(limit)
                allowed = share * min(left, planned)
                noise = max(noise, accounting.least_noise(1.0, 1, limit.order, allowed))
            if noise > most_noise:
                return None
            self._ledger.add(self._run, Release(1.0, noise), 1)
        return noise

    def spent(self, whole_site: bool = False) -> float:
        """The ε of this run so far, or of all runs, at this run's δ."""
        with self._ledger.transaction():
            releases = self._ledger.releases(None if whole_site else self._run)
        return accounting.epsilon_of(releases, self._privacy.delta)

    def _release_for(self, count: int) -> Release:
        release, rate = self._release, self._planned.rate
        for limit in self._limits:
            if count * limit.cost(release) > (left := limit.left(self._ledger, self._run)):
                release = Release(rate, accounting.least_noise(rate, count, limit.order, left))
                if release.noise > MOST_STRETCH * self._planned.noise:
                    raise self._spent(limit)
        return release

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
