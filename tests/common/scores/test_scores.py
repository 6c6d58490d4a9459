"""Tallies give scikit-learn's figures, add up over sites, and bound what a liar can do."""

import numpy as np
import pytest
from sklearn import metrics

from byzmd.common.problems.table import softmax
from byzmd.common.scores.base import is_usable, judge, pool, wilson
from byzmd.common.scores.classes import ClassScorer
from byzmd.common.scores.numbers import NumberScorer


def draw(rng, rows, classes=2, scale=1.0, rarity=2.0):
    """Calibrated probabilities, a line for each class, and the classes that came true."""
    scores = scale * rng.standard_normal((classes, rows))
    scores[-1] -= rarity
    probabilities = softmax(scores)
    return probabilities, (probabilities.cumsum(0) < rng.random(rows)).sum(0)


def tally(scorer, probabilities, target):
    return scorer.tally(probabilities, target, -np.log(probabilities[target, range(len(target))]))


@pytest.mark.parametrize("scale", [0.3, 1, 8])
@pytest.mark.parametrize("classes", [2, 5])
def test_the_figures_are_scikit_learns(classes, scale):
    probabilities, target = draw(np.random.default_rng(0), 4000, classes, scale)
    scorer, predicted = ClassScorer(tuple("abcde"[:classes])), probabilities.argmax(0)
    how = {"average": "binary" if classes == 2 else "macro", "zero_division": 0}
    scores = probabilities[1] if classes == 2 else probabilities.T
    got = scorer.figures(tally(scorer, probabilities, target)).metrics
    assert got.pop("calibration") < 0.03
    assert got == pytest.approx(
        {
            "loss": metrics.log_loss(target, probabilities.T),
            "accuracy": metrics.accuracy_score(target, predicted),
            "auc": metrics.roc_auc_score(target, scores, multi_class="ovr"),
            "recall": metrics.recall_score(target, predicted, **how),
            "precision": metrics.precision_score(target, predicted, **how),
        },
        abs=1e-3,
    )


def test_overconfidence_shows_as_a_calibration_error():
    probabilities, target = draw(np.random.default_rng(0), 4000, rarity=0)
    scorer, bold = ClassScorer(("a", "b")), softmax(4 * np.log(probabilities))
    assert scorer.figures(tally(scorer, bold, target)).intervals["calibration"][0] > 0.1


@pytest.mark.parametrize(
    ("classes", "rarity", "positive"),
    [(("died", "lived"), -2, "died"), (("a", "b"), 2, "b"), (("0", "1"), -2, "1")],
)
def test_recall_is_that_of_the_rarer_class_unless_a_label_says_yes(classes, rarity, positive):
    scorer = ClassScorer(classes)
    counted = tally(scorer, *draw(np.random.default_rng(0), 500, rarity=rarity))
    assert scorer.figures(counted).positive == positive


def test_the_intervals_of_unequally_weighted_sites_cover_the_truth():
    rng, scorer, covered = np.random.default_rng(1), ClassScorer(("a", "b")), []
    truth = scorer.figures(tally(scorer, *draw(rng, 400_000))).metrics
    for _ in range(200):
        sites = np.array([tally(scorer, *draw(rng, rows)) for rows in (900, 200, 60)])
        intervals = scorer.figures(pool(sites, np.array([2.0, 2.0, 1.0]))).intervals
        covered.append([low <= truth[name] <= high for name, (low, high) in intervals.items()])
    assert (np.mean(covered, axis=0) > 0.9).all() and np.mean(covered, axis=0)[1] < 0.995


def test_sites_weighted_by_their_rows_give_the_figures_of_all_rows():
    rng, scorer = np.random.default_rng(2), NumberScorer(unit=4.0)
    target = rng.standard_normal(300) + np.repeat([0, 2], [250, 50])
    guess = target + rng.standard_normal(300)
    losses = (guess - target) ** 2 / 2
    sites = np.array([scorer.tally(target[s], losses[s]) for s in np.s_[:250, 250:]])
    got = scorer.figures(pool(sites, np.array([250.0, 50.0]))).metrics
    assert got["r2"] == pytest.approx(metrics.r2_score(target, guess))
    assert got["rmse"] == pytest.approx(2 * metrics.root_mean_squared_error(target, guess))


def test_a_tally_that_no_rows_could_give_is_unusable_and_a_vast_loss_is_cut():
    rng, scorer = np.random.default_rng(3), ClassScorer(("a", "b"))
    honest = tally(scorer, *draw(rng, 100))
    assert is_usable(scorer, honest)
    for entry, value in (0, 1e9), (-1, 1e9), (4, -1), (2, np.nan), (7, 101):
        assert not is_usable(
            scorer, np.where(np.arange(honest.size) == entry % honest.size, value, honest)
        )
    assert not is_usable(scorer, honest[:-1]) and not is_usable(scorer, 0 * honest)
    sites = np.array([honest] * 3)
    sites[2, 2] = 1e30
    assert scorer.bounded(sites, 1)[2, 2] == pytest.approx(3 * honest[2])


@pytest.mark.parametrize("share", [1e-200, 0.5, 1e20])
def test_counts_are_whole_and_exact(share):
    scorer = ClassScorer(("a", "b"))
    one_row = [
        tally(scorer, np.array([[p], [1 - p]]), np.array([c])) for p, c in ((0.9, 0), (0.1, 1))
    ]
    assert is_usable(scorer, 5 * one_row[0] + one_row[1])
    assert not is_usable(scorer, 5 * one_row[0] + share * one_row[1])
    assert not is_usable(NumberScorer(1.0), np.array([1 + 1e-9 + share] * 2 + [1, 0, 1]))


def test_an_interval_on_next_to_no_rows_is_the_whole_range():
    assert wilson(0.5, 1e-200) == (0, 1)


def five_sites(rng, scorer, rows=(200,) * 5):
    return np.array([tally(scorer, *draw(rng, count, rarity=1)) for count in rows])


@pytest.mark.parametrize("claimed", [200, 1000])
@pytest.mark.parametrize("wrong", [0.05, 0.15, 0.4, 1])
def test_a_liar_moves_the_auc_by_little_or_is_named(wrong, claimed):
    rng, scorer = np.random.default_rng(4), ClassScorer(("a", "b"))
    for _ in range(5):
        sites, (chances, target) = five_sites(rng, scorer), draw(rng, claimed, rarity=1)
        sites[4] = tally(scorer, chances, np.where(rng.random(claimed) < wrong, 1 - target, target))
        figures, _, pulls = judge(scorer, sites, sites[:, 0], 2)
        moved = abs(figures.metrics["auc"] - scorer.figures(sites[:4].sum(0)).metrics["auc"])
        assert moved <= 0.03 or 4 in [pull.site for pull in pulls]
        assert moved < 0.1 and figures.positive == "b"
        assert {pull.site for pull in pulls if pull.excess} in ({4}, set() if wrong < 0.4 else {4})


def test_a_liar_is_told_from_a_large_honest_site_in_a_regression():
    rng, scorer = np.random.default_rng(5), NumberScorer(1.0)
    targets = [rng.standard_normal(rows) for rows in (900, 200, 150, 100, 300)]
    sites = np.array([scorer.tally(y, 0.39 * rng.standard_normal(len(y)) ** 2) for y in targets])
    sites[4, 2:] = 3 * sites[4, 2], 0, 0
    figures, _, pulls = judge(scorer, sites, sites[:, 0], 2)
    assert [(pull.site, pull.metric) for pull in pulls if pull.excess] == [(4, "r2")]
    assert figures.metrics["r2"] > scorer.figures(sites[:4].sum(0)).metrics["r2"] - 0.05


def test_honest_sites_are_seldom_said_to_disagree():
    rng, scorer, accused = np.random.default_rng(6), ClassScorer(("a", "b")), 0
    for _ in range(60):
        sites = five_sites(rng, scorer, (400, 120, 80, 50, 30))
        _, weights, pulls = judge(scorer, sites, sites[:, 0], 2)
        accused += any(pull.excess for pull in pulls)
        assert (weights == sites[:, 0]).all()
    assert accused <= 3


@pytest.mark.parametrize(("rows", "intercept"), [(70, -2.3), (30, 0.0)], ids=["rare", "few"])
def test_the_floors_of_small_sites_leave_the_auc_and_its_interval_true(rows, intercept):
    rng, scorer = np.random.default_rng(0), ClassScorer(("0", "1"))

    def draw(count):
        chances = 1 / (1 + np.exp(-intercept - 1.4 * rng.standard_normal(count)))
        return np.array([1 - chances, chances]), 1 * (rng.random(count) < chances)

    def figures(sites, least):
        return scorer.figures(sum(scorer.tally(p, y, 0.0 * y, least) for p, y in sites))

    truth, errors, covered = figures([draw(100_000)], 1).metrics["auc"], [], []
    for _ in range(100):
        sites = [site for site in map(draw, [rows] * 6) if np.bincount(site[1], None, 2).min() >= 5]
        floored = figures(sites, 5)
        errors.append(floored.metrics["auc"] - figures(sites, 1).metrics["auc"])
        covered.append(floored.intervals["auc"][0] <= truth <= floored.intervals["auc"][1])
    assert np.sqrt(np.mean(np.square(errors))) < 0.025 and np.mean(covered) > 0.85
