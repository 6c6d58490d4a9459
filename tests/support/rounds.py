"""Driving the round core by hand."""

import contextlib

import numpy as np

from byzmd.common.errors import PeerError
from byzmd.common.job import make_job
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.synthetic import Synthetic
from byzmd.common.queries.gradient import Gradient
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Roster, Seat
from byzmd.master.holding import HERE
from byzmd.master.studies.start import make_core


class Bench:
    """A core on the synthetic problem, fed whatever rows a test chooses."""

    def __init__(self, **settings):
        job = self.job = make_job(**{"seed": 0} | settings)
        self.problem = Synthetic(job.dim, job.noise, job.batch_size)
        self.core, self.guarantee = make_core(job, CompleteProblem(self.problem), HERE)
        self.reports = Reports(job.seats, job.dim, self.core.weights.dtype)
        roster = Roster()
        for name in job.worker_names:
            roster.seat(Seat(name))
        self.seating = roster.seating()

    def gradients(self, rng):
        return np.stack(
            [self.problem.gradient(self.core.weights, rng) for _ in self.job.worker_names]
        )

    def round(self, rows, absent=()):
        """Returns the verdict and the step size, or None if no row was valid."""
        self.reports.open(len(rows))
        self.reports.rows[: len(rows)] = rows
        for seat in range(len(rows)):
            with contextlib.suppress(PeerError):
                self.reports.admit(seat, Gradient())
        self.reports.present[list(absent)] = False
        if not self.reports.present.any():
            return None
        verdict = self.core.filter(self.reports, self.seating)
        return verdict, self.core.step(verdict.gradient)
