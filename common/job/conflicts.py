"""The settings of a job that do not work together, each with the words that refuse it."""

from byzmd.common import listed
from byzmd.common.brief import LOOP_PRIVACY
from byzmd.common.job.settings import Job, flag
from byzmd.common.weighting import EQUAL

STOCHASTIC_KEYS = (
    *("epsilon", "constraint", "step", "schedule", "warmup", "weight_decay", "local_steps"),
    *("local_epochs", "local_optimizer", "outer_optimizer", "patience", "init", "compress"),
    *("class_weight", "trusted_data"),
)
THE_LOOPS_OWN = (
    *("data", "test_data", "trusted_data", "target", "partition"),
    *("local_steps", "local_optimizer", "proximal", "weight_decay"),
)
REGRESSIONS = ("linear", "logistic", "cox")
EXACT_ROUNDS = 25
"""An exact fit seldom takes more."""


def conflict(job: Job) -> str | None:
    if job.fit == "exact" and job.study == "train" and (obstacle := against_exact(job)):
        return f"--fit exact{', which cox needs,' * bool(job.time)} is not possible: {obstacle}"
    checks = _survey(job) | _loop(job) | _general(job) | _privacy(job) | _local_training(job)
    return next((message for message, found in checks.items() if found), None)


def against_exact(job: Job, by_default: bool = False) -> str | None:
    """What rules an exact fit out, or else `by_default` speaks for stochastic training."""
    obstacles = {
        "it is for linear, logistic and cox": job.problem not in REGRESSIONS,
        **{f"{given} is given": True for given in _given(job, STOCHASTIC_KEYS)},
        f"the geometry is {job.geometry}": job.geometry != "euclidean",
        f"the defense is {job.defense_name}": (
            job.defense_name not in (("auto",) if by_default else ("auto", "mean"))
        ),
        "under --partition shared every row would count many times": job.partition == "shared",
        "the attack would begin after its end": by_default and job.attack_from > EXACT_ROUNDS,
    }
    return next((obstacle for obstacle, found in obstacles.items() if found), None)


def _given(job: Job, keys: tuple[str, ...]) -> list[str]:
    return [flag(key) for key in job.model_dump(include=set(keys), exclude_defaults=True)]


def _survey(job: Job) -> dict[str, object]:
    if job.study == "train":
        return {}
    given = [key for key in ("resume", "attack", "test_data", "constraint") if getattr(job, key)]
    return {
        f"--study {job.study} adds no noise, so --epsilon cannot cover it": job.epsilon is not None,
        f"--study {job.study} trains nothing: leave out {', '.join(map(flag, given))}": given,
        "--study validate needs --init DIR, the folder of a table's model with a target": (
            job.study == "validate" and not (job.init and job.target and not job.code)
        ),
    }


def _loop(job: Job) -> dict[str, object]:
    if not job.is_loop:
        return {"--script is for --problem loop": job.script is not None}
    given = listed(_given(job, THE_LOOPS_OWN))
    return {
        LOOP_PRIVACY: job.epsilon is not None,
        "the paper defense and --step theory do not cover a loop of your own": job.plans_rounds,
        "--patience needs a loss of the master's weights, and it cannot tell what a loop has "
        "measured: choose --rounds": job.patience,
        f"a loop reads its data and trains as it likes: leave out {given}": given,
    }


def _general(job: Job) -> dict[str, object]:
    is_cox, balanced = job.problem == "cox", job.class_weight == "balanced"
    return {
        f"--byzantine {job.byzantine} leaves no honest worker among {job.workers}": (
            job.byzantine >= job.workers
        ),
        "--byzantine needs --attack, such as --attack sign-flip": job.byzantine and not job.attack,
        "--attack needs --byzantine, the number of attackers": (
            job.attack is not None and "byzantine" not in job.model_fields_set
        ),
        "--max-workers is below --workers": (0 < (job.max_workers or 0) < job.workers),
        f"the {job.defense_name} defense has a fixed roster: leave out --max-workers": (
            (job.max_workers or 0) > job.seats
        ),
        f"the {job.defense_name} defense counts every site alike: give --weighting equal, or "
        "choose auto or mean": job.weighting != EQUAL and not job.traits.weighs_sites,
        "--class-weight is for --problem logistic": balanced and job.problem != "logistic",
        "--class-weight balanced changes the losses that a --constraint limits: choose one": (
            balanced and job.constraint
        ),
        "the paper defense and --step theory plan for all the rounds: leave out --patience": (
            job.patience and job.plans_rounds
        ),
        "--patience needs rows to judge by: give --holdout or --test-data": (
            job.patience and job.is_table and not (job.holdout or job.test_data)
        ),
        f"{job.target!r} is both the --target and in --ignore": (
            (job.target or "").casefold() in map(str.casefold, job.ignore)
        ),
        "--quorum is above --workers": (job.quorum or 0) > job.workers,
        "--resume needs --out, the run folder": job.resume and job.out is None,
        f"{job.problem} needs --target, the column to predict": (
            job.problem in REGRESSIONS and not job.target
        ),
        "--problem cox needs --time, the column of times to the event": is_cox and not job.time,
        "--time and --by are for --problem cox": (
            (job.time or job.by) and job.study == "train" and not is_cox
        ),
        "cox is fitted exactly, to all rows: leave out --fit and --holdout": (
            is_cox and (job.fit != "exact" or job.holdout > 0)
        ),
        "a table needs --problem linear, logistic, cox or portfolio, or a problem of your own": (
            job.problem == "synthetic" and (job.data or job.target or job.test_data)
        ),
        "--constraint is for linear, logistic and portfolio; a problem of your own "
        "has a constraints method": job.constraint and not job.is_table,
        "--ridge is for built-in table problems; --weight-decay works with any": (
            job.ridge and not job.is_table
        ),
        "a portfolio's --geometry is simplex or simplex-euclidean": (
            job.problem == "portfolio" and not job.geometry.startswith("simplex")
        ),
    }


def _privacy(job: Job) -> dict[str, object]:
    if job.privacy is None:
        is_given = job.delta is not None or job.clip_norm is not None
        return {"--delta and --clip-norm need --epsilon": is_given}
    return {
        "--epsilon protects rows, and synthetic has none": job.problem == "synthetic",
        "--epsilon does not cover the values of a --constraint: choose one": job.constraint,
        "--class-weight makes one row's part depend on the others', which --epsilon forbids": (
            job.class_weight != "none"
        ),
        "Gaussian noise has no bound, which the paper defense and --step theory assume: "
        "leave out --epsilon": job.plans_rounds,
    }


def _local_training(job: Job) -> dict[str, object]:
    adamw, outer = job.local.adamw, job.outer_optimizer != "none"
    is_one_step = job.local_steps == 1 and not job.local_epochs
    beyond_theorem = {
        "--local-optimizer adamw": adamw,
        "--local-epochs": job.local_epochs,
        "--proximal": job.proximal,
        "--outer-optimizer": outer,
        "--compress": job.codec,
    }
    uncovered = " and ".join(flag for flag, is_set in beyond_theorem.items() if is_set)
    return {
        f"the theorem behind the paper defense and --step theory does not cover {uncovered}": (
            job.plans_rounds and uncovered
        ),
        "--trusted-data judges sums of equally many plain gradients: leave out --local-epochs and "
        "--local-optimizer": job.trusted_data and (adamw or job.local_epochs),
        "give --local-steps or --local-epochs, not both": job.local_epochs and job.local_steps > 1,
        "--proximal acts on local steps: give --local-steps or --local-epochs": (
            job.proximal and is_one_step
        ),
        "--local-optimizer adamw starts afresh in each round, so it needs --local-steps or "
        "--local-epochs; for one gradient a round there is --geometry adam": adamw and is_one_step,
        "--local-optimizer adamw needs --geometry euclidean": adamw and job.geometry != "euclidean",
        "--outer-optimizer and an adaptive --geometry do the same job: choose one": (
            outer and job.geometry.startswith("ada")
        ),
        "a --constraint's multiplier follows plain gradients: leave out --local-optimizer, "
        "--local-epochs and --outer-optimizer": job.constraint
        and (adamw or job.local_epochs or outer),
    }
