"""What a run folder holds, summed up in bounded memory and kept up to date as it grows."""

from collections import defaultdict, deque
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.job import Job, make_job
from byzmd.common.job.file import read_stored_job
from byzmd.master.page.alerts import Alerts
from byzmd.master.page.buckets import POINTS, Buckets, Curve
from byzmd.master.page.members import Members
from byzmd.master.page.tail import Record, Tail
from byzmd.master.page.trend import decline
from byzmd.master.record.folder import EVENTS, EVIDENCE, HISTORY, JOB, RESULT, is_final, read_result
from byzmd.master.record.history import FIELDS, metric_name
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState, age_of, read_state

PARTS = ("wait", "filter", "step")
"""The parts of a round's time."""
MAP_CELLS, EVIDENCE_CELLS = 500_000, 100_000
"""With many workers there are fewer columns, so that a table keeps to about this size."""
FORMER_WORKERS = 1000
"""How many more names than seats are followed."""
RECENT_EVENTS = 50
RECENT_ROUNDS = 20
"""A warning about missing workers holds until so many rounds in a row have been free of it."""


class Run:
    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.job = folder, job
        self.members = Members(job.seats + FORMER_WORKERS)
        self.alerts, self.state = Alerts(self.members), RunState("starting")
        self.opening: Record = {}
        """The latest `started` or `resumed` event."""
        self.events: deque[Record] = deque(maxlen=RECENT_EVENTS)
        self.weighting_note: str | None = None
        self._lost: dict[str, int] = {}
        """For each worker that has gone and is not back: after which round."""
        self.recent: list[Record] = []
        self.last: Record = {"round": 0, "seconds": 0.0, "states": ""}
        self.sample: Record = {"round": 0, "evidence": {}}
        """The latest lines of the history and of the evidence."""
        self.ratios: dict[str, Array] = {}
        """For each test, each worker's latest ratio to the threshold."""
        self.result: Record | None = None
        self.result_damage: str | None = None

        self.metrics: dict[str, Curve] = defaultdict(Curve)
        self.measured_round = 0
        """The latest round that has metrics."""
        self.times = {part: Curve() for part in PARTS}
        self.excesses: dict[int, Curve] = defaultdict(Curve)
        self.multipliers: dict[int, Curve] = defaultdict(Curve)
        columns = _columns(MAP_CELLS, job.workers)
        self.states = {letter: Buckets(columns, dtype=np.uint32) for letter in STATES}
        """For each state, how many rounds of each bucket each worker spent in it."""
        self.evidence: dict[str, Buckets] = defaultdict(self._peaks)
        self.sampled = self._peaks()
        """For each test, each worker's highest ratio in each bucket; and the bucket's round."""

        self.tails = (
            Tail(folder / HISTORY, "seconds", "states", *(f"{part}_ms" for part in PARTS)),
            Tail(folder / EVIDENCE, "evidence"),
            Tail(folder / EVENTS, "event", "message"),
        )

    @classmethod
    def read(cls, folder: Path) -> "Run":
        run = cls(folder, make_job(**read_stored_job(folder / JOB)))
        run.catch_up()
        return run

    def _peaks(self) -> Buckets:
        return Buckets(_columns(EVIDENCE_CELLS, self.job.workers), np.fmax, np.nan)

    @property
    def round(self) -> int:
        return int(self.last["round"])

    @property
    def age(self) -> float | None:
        """Seconds since the last round was stored."""
        return age_of(self.folder / HISTORY) if self.round else None

    @property
    def decline(self) -> str | None:
        """How the model has got worse, if it has."""
        final = self.result["metrics"] if self.result else {}
        return decline(self.metrics, final, bool(self.constraints))

    def catch_up(self) -> None:
        """Read what is new. The master writes a seat's event first, and the result and the state
        last, so they are looked at in the opposite order."""
        state = read_state(self.folder)
        result = self.result or self._stored_result()
        history, evidence, events = [tail.read() for tail in self.tails]
        for event in chain.from_iterable(events):
            self._take_event(event)
        for batch in history:
            self._take_curves(batch)
            self._take_states(batch)
            self.members.take_rounds(self.recent + batch)
            self.alerts.take_rounds(batch)
            self.last, self.recent = batch[-1], (self.recent + batch)[-RECENT_ROUNDS:]
        for sample in chain.from_iterable(evidence):
            self._take_sample(sample)
        self.result, self.state = result, RunState("finished") if result else state

    def _stored_result(self) -> Record | None:
        """None also while a run that had finished goes on for more rounds."""
        try:
            result, self.result_damage = read_result(self.folder), None
        except ValueError:
            result = None
            self.result_damage = f"{RESULT} is damaged: --resume writes it again"
        return result if result and is_final(result, self.job) else None

    def _take_event(self, event: Record) -> None:
        self.members.take(event)
        self.alerts.take(event)
        self.events.append(event)
        match event["event"]:
            case "started" | "resumed":
                self.opening, self._lost = event, {}
            case "disconnected" | "vacated" if event.get("worker") in self.members.by_name:
                self._lost[event["worker"]] = event["round"]
            case "reconnected" | "seated":
                self._lost.pop(event.get("worker", ""), None)
            case "weights":
                self.weighting_note = event["message"]

    def _take_curves(self, lines: list[Record]) -> None:
        for part, curve in self.times.items():
            curve.add([(line["round"], line[f"{part}_ms"]) for line in lines])
        for key, curves in ("constraint_values", self.excesses), ("multipliers", self.multipliers):
            for j in range(len(lines[0].get(key, ()))):
                curves[j].add([(line["round"], line[key][j]) for line in lines])
        points = defaultdict(list)
        for line in lines:
            if not line.keys() <= FIELDS:
                self.measured_round = line["round"]
                for key in (key for key in line if key not in FIELDS):
                    points[metric_name(key)].append((line["round"], line[key]))
        for name, values in points.items():
            self.metrics[name].add(values)

    def _take_states(self, lines: list[Record]) -> None:
        def layout(line: Record) -> tuple[int, int]:
            return self.members.era(line["round"]), len(line["states"])

        for (_, count), group in groupby(lines, layout):
            alike = list(group)
            rounds = np.array([line["round"] for line in alike])
            text = "".join(line["states"] for line in alike).encode("ascii")
            seats, rows = self.members.seats(rounds[0], count)
            letters = np.frombuffer(text, np.uint8).reshape(len(alike), count)[:, seats]
            for letter, buckets in self.states.items():
                if letter.encode() in text:
                    buckets.add(rounds, letters == ord(letter), rows)

    def _take_sample(self, sample: Record) -> None:
        self.sample, number = sample, np.array([sample["round"]])
        self.sampled.add(number, number[:, None])
        self.ratios = {test: self.by_row(ratios) for test, ratios in sample["evidence"].items()}
        for test, ratios in self.ratios.items():
            self.evidence[test].add(number, ratios[None])

    def by_row(self, values: list[float | None]) -> Array:
        """The latest sample's value for each seat, as a value for each worker, or NaN."""
        seats, rows = self.members.seats(self.sample["round"], len(values))
        placed = np.full(len(self.members), np.nan)
        placed[rows] = np.array(values, float)[seats]
        return placed

    def letters(self) -> list[str]:
        """Each worker's state in the latest round, or in the one that could not be done."""
        states, letters = self.last["states"], ["-"] * len(self.members)
        for seat, row in zip(*self.members.seats(self.round, len(states)), strict=True):
            letters[row] = states[seat]
        if self.state.name in ("waiting", "failed"):
            for name, after in self._lost.items():
                row = self.members.by_name[name].row
                # It may have reported for one more round before it went.
                if after + 1 >= self.round and letters[row] not in "X-":
                    letters[row] = "A"
        return letters

    def counts(self) -> dict[str, Array]:
        """For each state's letter, a table of buckets × workers."""
        size = len(self.members)
        return {letter: buckets.table(self.round, size) for letter, buckets in self.states.items()}

    def latest_metrics(self) -> dict[str, float | None]:
        """Those of the returned model, once there is one."""
        latest = {name: curve.latest for name, curve in self.metrics.items()}
        return latest | (self.result["metrics"] if self.result else {})

    @property
    def bound(self) -> float | None:
        bound: float | None = (self.result or self.opening).get("bound")
        return bound

    @property
    def constraints(self) -> list[str]:
        return list(self.opening.get("constraints", ()))


def job_stamp(folder: Path) -> int | None:
    """Changes when a master begins its rounds, since it then writes the job file anew."""
    path = folder / JOB
    return path.stat().st_mtime_ns if path.is_file() else None


def _columns(cells: int, workers: int) -> int:
    return min(POINTS, max(32, cells // workers))
