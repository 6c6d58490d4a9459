"""Every setting of a job, with its limits and its help text."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from byzmd.common import brief as briefs
from byzmd.common.brief import BUILT_IN_PROBLEMS, DESCRIBE, LOOP, TABLE_PROBLEMS, Brief
from byzmd.common.defenses import traits
from byzmd.common.defenses.base import Traits
from byzmd.common.privacy.settings import Privacy
from byzmd.common.weighting import spell_weighting

MAX_WORKERS = 10_000
MAX_ROUNDS = 10**9
MAX_DIM = 2**31 - 1


def word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _name(value: object) -> object:
    """Built-in names take any letter case; the name of a user's file or function keeps its own."""
    return value.strip() if isinstance(value, str) and ".py:" in value else word(value)


def _kind(value: object) -> object:
    """What follows a colon, such as a column's name, keeps its letter case."""
    return value if ":" in str(value) else word(value)


def _list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Word = BeforeValidator(word)
Count = Annotated[int, BeforeValidator(_no_flag)]
Real = Annotated[float, BeforeValidator(_no_flag)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_list)]


def _key(default: Any, panel: str, metavar: str, text: str, **limits: Any) -> Any:
    extra: dict[str, Any] = {"panel": panel, "metavar": metavar}
    return Field(default, description=text, json_schema_extra=extra, **limits)


class Job(BaseModel):
    """A validated job. `make_job` fills in the defaults that depend on other settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # fmt: off
    study: Annotated[Literal["train", "describe", "validate"], Word] = _key("train", "Problem",
        "WHAT", "train, describe the sites' tables, or validate the model of --init on them.")
    problem: str = _key("synthetic", "Problem", "NAME",
        "synthetic (default without data), linear, logistic, cox, portfolio, loop (a site's own "
        "script), FILE.py:NAME or MODULE:NAME.")
    script: Annotated[str, BeforeValidator(str)] | None = _key(None, "Problem", "'FILE.py ARGS'",
        "For run: a script that calls join. {index} stands for the number of its copy.")
    dim: Count = _key(100, "Problem", "D", "Dimension of synthetic.", ge=1, le=MAX_DIM)
    noise: Real = _key(0.1, "Problem", "SIGMA", "Noise of synthetic.", ge=0)
    data: Path | None = _key(None, "Problem", "FILE", "Your table: CSV, TSV, Excel or Parquet.")
    encoding: str | None = _key(None, "Problem", "NAME",
        "The encoding of your text tables, such as cp1252 or utf-16; by default UTF-8.")
    target: str | None = _key(None, "Problem", "COLUMN", "The column to predict.")
    time: str | None = _key(None, "Problem", "COLUMN", "For cox: the time to the --target event.")
    by: str | None = _key(None, "Problem", "COLUMN", "For cox: whose survival curves to draw.")
    ignore: Texts = _key((), "Problem", "COLUMN", "A column to leave out; repeatable.")
    schema_file: Path | None = _key(None, "Problem", "FILE",
        "Columns, classes and categories declared in advance.", alias="schema")
    ridge: Real = _key(0.0, "Problem", "X", "Weight of an l2 penalty.", ge=0)
    class_weight: Annotated[Literal["none", "balanced"], Word] = _key("none", "Problem", "HOW",
        "For logistic: balanced makes each class count alike, however rare.")
    test_data: Path | None = _key(None, "Problem", "FILE", "Rows for the metrics.")
    holdout: Real = _key(0.2, "Problem", "FRACTION",
        "The share of its rows that each worker holds out; 0 with --test-data.", ge=0, lt=1)
    partition: Annotated[str, BeforeValidator(_kind)] = _key("iid", "Problem", "HOW",
        "How rows are dealt: iid, dirichlet:ALPHA, column:NAME or shared.")
    constraint: Texts = _key((), "Problem", "TEXT",
        "A limit to train under, such as 'loss[label=malignant]<=0.03'; repeatable.")

    workers: Count = _key(10, "Workers", "M", "All workers, attackers included.",
        ge=1, le=MAX_WORKERS)
    byzantine: Count = _key(0, "Workers", "F", "For tests: the last F workers attack.", ge=0)
    attack: Annotated[str | None, BeforeValidator(_name)] = _key(None, "Workers", "NAME[:ARG]",
        "What they do; + joins attacks.")
    attack_from: Count = _key(1, "Workers", "ROUND", "They are honest before this round.", ge=1)
    weighting: Annotated[str, BeforeValidator(spell_weighting)] = _key(None, "Workers", "HOW",
        "How much each site counts: rows (default), equal (for baselines) or NAME=WEIGHT,...")
    deadline: Real | None = _key(None, "Workers", "SECONDS",
        "A fixed wait for each round, in place of the adaptive one.", gt=0)
    quorum: Count | None = _key(None, "Workers", "N",
        "Replies that a round needs; by default a majority of the seats.", ge=1)
    max_workers: Count | None = _key(None, "Workers", "N",
        "Seats in all; by default 2M - 1, so that the first M stay a majority.", le=2 * MAX_WORKERS)
    wait: Real = _key(3600.0, "Workers", "SECONDS", "How long to wait for a quorum.", gt=0)
    compress: Annotated[Literal["none", "bf16", "int8", "int4"], Word] = _key("none", "Workers",
        "HOW", "Fewer bytes each way: none, bf16, int8 or int4.")
    pace: Real = _key(0.0, "Workers", "SECONDS",
        "The least time that a round takes, for demonstrations.", ge=0)

    defense: Annotated[str, BeforeValidator(_name)] = _key("auto", "Defense", "NAME[:KEY=VALUE]",
        "auto, paper, a baseline such as median or krum, or FILE.py:NAME.")
    tolerate: Count | None = _key(None, "Defense", "F",
        "The most attackers to withstand; by default the most that the defense can.", ge=0)
    trust: Texts = _key((), "Defense", "NAME",
        "A worker that you vouch for, which keeps its full share; repeatable.")
    trusted_data: Path | None = _key(None, "Defense", "FILE",
        "Some hundred sound rows at the master, by which the sites are judged.")
    deviation_bound: Real | None = _key(None, "Defense", "C",
        "For paper and --step theory: the most that an honest gradient deviates.", ge=0)
    diameter: Real | None = _key(None, "Defense", "W", "The feasible set's diameter.", gt=0)
    divergence_bound: Real | None = _key(None, "Defense", "R2",
        "The largest Bregman divergence from the first weights.", ge=0)
    smoothness: Real | None = _key(None, "Defense", "L", "The loss's smoothness.", gt=0)
    failure_probability: Real = _key(0.01, "Defense", "DELTA",
        "The chance that the guarantee may fail.", gt=0, lt=1)

    epsilon: Real | None = _key(None, "Privacy", "E",
        "Differential privacy for each row: the most that the run may cost a site.")
    delta: Real | None = _key(None, "Privacy", "D", "Its δ; by default 1e-5.")
    clip_norm: Real | None = _key(None, "Privacy", "C",
        "Each row's gradient is cut to this length; by default 1.")

    fit: Annotated[Literal["auto", "exact", "stochastic"], Word] = _key("auto", "Training", "HOW",
        "For linear and logistic: exact, the pooled fit with its intervals, or stochastic; by "
        "default exact where it suits.")
    geometry: Annotated[str, Word] = _key(None, "Training", "NAME",
        "euclidean, ball:RADIUS, box:LOW:HIGH, l1-ball:RADIUS, simplex, simplex-euclidean, "
        "adagrad or adam[:MOMENTUM]; the default suits the problem, and is adam for a network.")
    rounds: Count = _key(1000, "Training", "T", "Rounds to train.", ge=1, le=MAX_ROUNDS)
    batch_size: Count = _key(None, "Training", "N",
        "Samples in a gradient; by default 1 for synthetic, else 32.", ge=1, le=2**31 - 1)
    step: Annotated[Annotated[Real, Field(gt=0)] | Literal["auto", "theory"], Word] = _key(
        "auto", "Training", "SIZE", "A number, auto or theory.")
    schedule: Annotated[Literal["constant", "cosine"], Word] = _key("constant", "Training", "NAME",
        "How the step changes over the run: constant or cosine.")
    warmup: Count = _key(0, "Training", "ROUNDS", "Rounds over which the step rises from 0.", ge=0)
    weight_decay: Real = _key(0.0, "Training", "X",
        "Shrink the weights by step × X at each step.", ge=0)
    local_steps: Count = _key(1, "Training", "K",
        "Steps that a worker takes before it sends the sum of its gradients.", ge=1, le=10**6)
    local_epochs: Real | None = _key(None, "Training", "E",
        "In place of --local-steps: as many as draw E times a worker's rows.", gt=0, le=10**4)
    local_optimizer: Annotated[Literal["sgd", "adamw"], Word] = _key("sgd", "Training", "NAME",
        "For the local steps: sgd or adamw, with --step as its learning rate.")
    proximal: Real = _key(0.0, "Training", "MU",
        "FedProx: pull the local steps back toward the round's weights.", ge=0)
    outer_optimizer: Annotated[str, Word] = _key("none", "Training", "NAME[:RATE[:MOMENTUM]]",
        "On the filtered update: none, nesterov or adam.")
    average: Annotated[Literal["all", "tail", "last"], Word] = _key(None, "Training", "WHICH",
        "The model returned: the mean of all iterates (default with paper), of the last half "
        "(tail, default otherwise), or the last.")
    patience: Count | None = _key(None, "Training", "ROUNDS",
        "Stop after so many rounds without a better held-out loss, and keep the best model.", ge=1)
    tensorboard: Path | None = _key(None, "Output", "DIR", "Log the metrics for TensorBoard.")
    init: Path | None = _key(None, "Training", "DIR", "Start from this run's model.")
    seed: Count = _key(None, "Training", "N", "By default random, and recorded.", ge=0, lt=2**63)

    out: Path | None = _key(None, "Output", "DIR", "The run folder; by default a new one in runs/.")
    resume: bool = _key(False, "Output", "", "Go on from the run folder's checkpoint.")
    allow_changed_data: bool = _key(False, "Output", "",
        "Resume although the table's rows have changed.")
    # fmt: on

    @property
    def is_table(self) -> bool:
        return self.problem in TABLE_PROBLEMS or self.study != "train"

    @property
    def has_classes(self) -> bool:
        return self.problem in ("logistic", "cox", DESCRIBE)

    @property
    def table_tolerance(self) -> int:
        """How many sites may lie about their tables, or in the theorem."""
        most = (self.workers - 1) // 2
        return most if self.tolerate is None else min(most, self.tolerate)

    @property
    def is_loop(self) -> bool:
        return self.problem == LOOP

    @property
    def defense_name(self) -> str:
        return self.defense.split(":")[0]

    @property
    def traits(self) -> Traits:
        return traits(self.defense)

    @property
    def plans_rounds(self) -> bool:
        """Whether its thresholds or steps depend on the number of rounds."""
        return self.traits.needs_constants or self.step == "theory"

    @property
    def privacy(self) -> Privacy | None:
        if self.epsilon is None:
            return None
        given = {"delta": self.delta, "clip_norm": self.clip_norm}
        return Privacy(self.epsilon, **{key: x for key, x in given.items() if x is not None})

    @property
    def local(self) -> briefs.LocalTraining:
        """Where the master cannot know or undo the local steps, the workers decay the weights."""
        adamw = self.local_optimizer == "adamw"
        epochs = 0.0 if self.is_loop else self.local_epochs or 0.0
        decay = self.weight_decay if adamw or epochs else 0.0
        return briefs.LocalTraining(adamw, epochs, self.proximal, decay)

    @property
    def codec(self) -> str:
        return "" if self.compress == "none" else self.compress

    @property
    def seats(self) -> int:
        """The most workers at a time."""
        if self.traits.fixed_roster:
            return self.workers
        return self.max_workers or 2 * self.workers - 1

    @property
    def roster_size(self) -> int:
        """The most workers whose evidence is kept: those who have left keep theirs."""
        return self.seats if self.traits.fixed_roster else 2 * self.seats

    @property
    def worker_names(self) -> list[str]:
        """The names that `run` and `simulate` give their workers; attackers come last."""
        return [f"worker-{index}" for index in range(self.workers)]

    @property
    def code(self) -> str | None:
        """Where a user's own problem is defined."""
        return None if self.problem in (*BUILT_IN_PROBLEMS, DESCRIBE) else self.problem

    @property
    def majority(self) -> int:
        return self.workers // 2 + 1

    def quorum_of(self, taken: int) -> int:
        """The valid reports that a round needs. Workers who leave do not lower it below M's."""
        return self.quorum or max(taken // 2 + 1, self.majority)

    def problem_settings(self) -> briefs.ProblemSettings:
        return briefs.ProblemSettings(
            name="" if self.code else self.problem,
            batch_size=self.batch_size,
            dim=self.dim,
            noise=self.noise,
            ridge=self.ridge,
            target=self.target or "",
            ignore=self.ignore,
            holdout=self.holdout,
            constraints=self.constraint,
            balanced=self.class_weight == "balanced",
            time=(self.problem == "cox" and self.time) or "",
        )

    def brief(self, schema: str | None) -> Brief:
        problem = self.problem_settings()
        shape = self.workers, self.rounds, self.geometry, self.local_steps
        return Brief(problem, schema, *shape, self.local, self.privacy, self.codec)

    def settings(self) -> dict[str, Any]:
        """The job as plain values that `make_job` takes back."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


KEYS = {field.alias or name: field for name, field in Job.model_fields.items()}
"""Every setting by its name in the Python API."""


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")
