"""What a run folder holds, summed up in bounded memory and kept up to date as it grows."""

from collections import defaultdict
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from byzmd.common import Array, InputError, Record
from byzmd.common.job import Job
from byzmd.master.page.buckets import POINTS, Buckets, Curve
from byzmd.master.page.members import Members
from byzmd.master.page.tail import Tail
from byzmd.master.record.events import ENDS, MOST_WARNINGS
from byzmd.master.record.folder import EVENTS, EVIDENCE, HISTORY, posted, read_job, read_result
from byzmd.master.record.history import FIELDS, metric_name
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState, age_of, read_state

PARTS = ("wait", "filter", "step")
"""The parts of a round's time."""
TABLE_CELLS = 500_000, 10_000
"""With many workers there are fewer columns, so that the map and the evidence keep these sizes."""
FORMER_WORKERS = 1000
"""How many more names than seats are followed."""
WARNINGS = ("warning", "slow", "unfit", "data", "column", "margin")


class Run:
    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.job = folder, job
        self.members = Members(job.seats + FORMER_WORKERS)
        self.state = RunState("starting")
        self.time: str | None = None
        """Of the latest event."""
        self.told: dict[str, Record] = defaultdict(dict)
        """The latest event of each kind. One that says `resumed` counts as `started`."""
        self.alerts: dict[str, Record] = {}
        """The warnings among the events whose cause has not passed, by their text."""
        self.last: Record = {"round": 0, "seconds": 0.0, "states": ""}
        self.sample: Record = {"round": 0, "evidence": {}}
        """The latest lines of the history and of the evidence."""
        self.ratios: dict[str, Array] = {}
        """For each test, each worker's latest ratio to the threshold."""
        self.result: Record | None = None
        self.result_damage = ""

        self.metrics: dict[str, Curve] = defaultdict(Curve)
        self.milliseconds = dict.fromkeys(PARTS, 0.0)
        self.excesses: dict[int, Curve] = defaultdict(Curve)
        self.multipliers: dict[int, Curve] = defaultdict(Curve)
        columns, fewer = (min(POINTS, max(32, cells // job.workers)) for cells in TABLE_CELLS)
        self.states = {letter: Buckets(columns, dtype=np.uint32) for letter in STATES}
        """For each state, how many rounds of each bucket each worker spent in it."""
        self.evidence: dict[str, Buckets] = defaultdict(lambda: Buckets(fewer, np.fmax, np.nan))
        """For each test, each worker's highest ratio in each bucket."""
        self.history = Tail(folder / HISTORY, "seconds", "states", *(f"{x}_ms" for x in PARTS))
        events = Tail(folder / EVENTS, "event", "message")
        self.tails = self.history, Tail(folder / EVIDENCE, "evidence"), events

    @classmethod
    def read(cls, folder: Path) -> "Run":
        run = cls(folder, read_job(folder))
        run.catch_up()
        return run

    @property
    def round(self) -> int:
        return int(self.last["round"])

    @property
    def age(self) -> float | None:
        """Seconds since the last round was stored."""
        return age_of(self.history.path) if self.round else None

    @property
    def latest(self) -> Record:
        """What is known of the run as a whole: from the result, or else from the latest sample."""
        result = self.result if self.job.study == "train" else None
        return {"bound": self.told["started"].get("bound")} | self.sample | (result or {})

    def catch_up(self) -> None:
        """Read what is new. The master writes a seat's event first, and the result and the state
        last, so they are looked at in the opposite order."""
        state = read_state(self.folder)
        try:
            self.result, self.result_damage = self.result or read_result(self.folder, self.job), ""
        except InputError as error:
            self.result_damage = str(error)
        history, evidence, events = [tail.read() for tail in self.tails]
        for event in chain.from_iterable(events):
            self._take_event(event)
        for batch in history:
            self._take_curves(batch)
            self._take_states(batch)
            self.last = batch[-1]
        for sample in chain.from_iterable(evidence):
            self.sample, self.ratios = sample, self.by_row(sample, "evidence")
            for test, ratios in self.ratios.items():
                self.evidence[test].add(np.array([sample["round"]]), ratios[None])
        self.state = RunState("finished") if self.result else state

    def _take_event(self, event: Record) -> None:
        kind, worker = event["event"], event.get("worker")
        self.members.take(event)
        self.time = event.get("time")
        self.told["started" if kind == "resumed" else kind] = event
        for text, alert in list(self.alerts.items()) if kind == "resumed" or kind in ENDS else ():
            is_mended = (alert["event"], alert.get("worker")) == (ENDS.get(kind), worker)
            # A new master says these again, if they still hold.
            if is_mended or (kind == "resumed" and alert["event"] in ("slow", "margin")):
                del self.alerts[text]
        if kind in WARNINGS and event.get("margin", 0) <= 0 and len(self.alerts) < MOST_WARNINGS:
            self.alerts[event["message"]] = event

    def _take_curves(self, lines: list[Record]) -> None:
        for part in PARTS:
            self.milliseconds[part] += sum(line[f"{part}_ms"] for line in lines)
        for key, curves in ("constraint_values", self.excesses), ("multipliers", self.multipliers):
            for j in range(len(lines[0].get(key, ()))):
                curves[j].add([(line["round"], line[key][j]) for line in lines])
        measured = [line for line in lines if not line.keys() <= FIELDS]
        for key in dict.fromkeys(key for line in measured for key in line if key not in FIELDS):
            self.metrics[metric_name(key)].add([(x["round"], x[key]) for x in measured if key in x])

    def _take_states(self, lines: list[Record]) -> None:
        def layout(line: Record) -> tuple[int, int]:
            return self.members.era(line["round"]), len(line["states"])

        for (_, count), group in groupby(lines, layout):
            alike = list(group)
            rounds = np.array([line["round"] for line in alike])
            text = "".join(line["states"] for line in alike).encode("ascii")
            rows = self.members.seats(rounds[0], count)
            letters = np.frombuffer(text, np.uint8).reshape(len(alike), count)[:, list(rows)]
            for letter, buckets in self.states.items():
                if letter.encode() in text:
                    buckets.add(rounds, letters == ord(letter), list(rows.values()))

    def by_row(self, sample: Record, key: str) -> dict[str, Array]:
        """A sample's lists with a value for each seat, with one for each worker instead, or NaN."""
        lists = sample.get(key, {})
        rows = self.members.seats(sample["round"], min(map(len, lists.values()), default=0))
        placed = {name: np.full(len(self.members), np.nan) for name in lists}
        for name, values in lists.items():
            placed[name][list(rows.values())] = np.array(values, float)[list(rows)]
        return placed

    def standings(self) -> dict[str, str]:
        """Each worker's state in the latest round, or in the one that could not be done."""
        states, letters = self.last["states"], ["-"] * len(self.members)
        for seat, row in self.members.seats(self.round, len(states)).items():
            letters[row] = states[seat]
        for member in self.members.by_name.values():
            # It may have reported for one more round before it went.
            has_just_gone = (member.gone or 0) >= self.round and letters[member.row] not in "X-"
            if has_just_gone and self.state.name in ("waiting", "failed"):
                letters[member.row] = "A"
        return dict(zip(self.members.by_name, map(STATES.__getitem__, letters), strict=True))

    def attendance(self) -> Record:
        """Who is there, and who is not though it has a seat or an invite."""
        if status := posted(self.folder):
            return {key: status[key] for key in ("wanted", "joined", "missing")}
        now = {} if self.state.name == "starting" else self.standings()
        now = dict.fromkeys(self.told["missing"].get("names", ()), "absent") | now
        return {
            "wanted": self.job.workers,
            "joined": [name for name in now if now[name] not in ("absent", "left")],
            "missing": [name for name in now if now[name] == "absent"],
        }

    def counts(self) -> dict[str, Array]:
        """For each state's letter, a table of buckets × workers."""
        size = len(self.members)
        return {letter: buckets.table(self.round, size) for letter, buckets in self.states.items()}

    def latest_metrics(self) -> Record:
        """Those of the returned model, once there is one."""
        latest = {name: curve.latest for name, curve in self.metrics.items()}
        return {**latest, **(self.result or {}).get("metrics", {})}

    @property
    def constraints(self) -> list[str]:
        return list(self.told["started"].get("constraints", ()))
