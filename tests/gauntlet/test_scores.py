"""Scoring outcomes and writing them down."""

import pytest
from matplotlib.image import imread

from byzmd.cli.console import paged
from byzmd.gauntlet import heatmap, tables
from byzmd.gauntlet.grid import Cell
from byzmd.gauntlet.journal import Outcome
from byzmd.gauntlet.scores import Metric, choose_metric, make_board


def board(figures, maximize, defense="rule"):
    """From {(attack, step): a figure for each seed}; seed n excludes n honest workers."""
    results = {
        Cell(defense, attack, 2, step, seed): Outcome("ok", {"m": value}, honest_excluded=seed)
        for (attack, step), values in figures.items()
        for seed, value in enumerate(values)
    }
    return make_board(results, 2, Metric("m", maximize))


@pytest.mark.parametrize(("maximize", "expected"), [(True, (2, "x", 4)), (False, (2, "y", 5))])
def test_the_step_kept_has_the_best_worst_case_not_the_best_cell(maximize, expected):
    figures = {("x", 1): [0, 0], ("y", 1): [9, 9], ("x", 2): [3, 5], ("y", 2): [5, 5]}
    [standing] = board(figures, maximize).defenses.values()
    assert (standing.step, standing.worst_attack, standing.worst.mean) == expected
    assert standing.honest_excluded == 0.5


@pytest.mark.parametrize("maximize", [True, False])
def test_one_seed_without_a_finite_figure_makes_its_cell_the_worst(maximize):
    [standing] = board({("x", 1): [1, 2], ("y", 1): [1.5, None]}, maximize).defenses.values()
    assert (standing.worst_attack, standing.worst.status) == ("y", "failed")


@pytest.mark.parametrize(
    ("wanted", "available", "expected"),
    [
        (None, ["loss", "accuracy"], ("accuracy", True)),
        (None, ["loss", "excess_risk"], ("excess_risk", False)),
        (None, ["Test_AUC", "size"], ("Test_AUC", True)),
        ("inaccuracy", ["inaccuracy"], ("inaccuracy", False)),
        ("profit:max", ["loss", "profit"], ("profit", True)),
        ("score:min", ["score"], ("score", False)),
    ],
)
def test_a_metric_and_its_direction_are_chosen(wanted, available, expected):
    assert choose_metric(wanted, available) == Metric(*expected)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.87, "0.870"), (123.4, "123"), (-9.994e-6, "-9.99e-6"), (4e30, "4.00e30")],
)
def test_figures_keep_three_digits(value, text):
    assert tables.figure(value) == text


def test_a_users_names_stay_text_in_every_format(tmp_path):
    odd = board({("a|b", 1): [1.0, 1.0]}, False, defense=r"$\my_{rule$%.py:[red]")
    rows = tables.board_rows(odd)
    assert r"| a\|b |" in tables.markdown(rows)
    assert r"\$\textbackslash{}my\_\{rule\$\%.py:[red]" in tables.latex(rows, "")
    heatmap.draw([odd], 10, "", tmp_path / "map.png")  # As a formula, the name would not parse.
    assert (tmp_path / "map.png").exists()


@pytest.mark.parametrize(("rival", "dark"), [(0.96, False), (0.5, True)])
def test_only_a_real_defeat_is_drawn_dark(tmp_path, rival, dark):
    heatmap.draw([board({("x", 1): [0.98], ("y", 1): [rival]}, True)], 10, "", tmp_path / "m.png")
    red, green = imread(tmp_path / "m.png").transpose(2, 0, 1)[:2]
    assert ((red > 0.4) & (green < 0.1)).any() == dark


def test_a_narrow_terminal_gets_every_column_in_several_tables(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    rows = [["attack", *(f"defense-{n}" for n in range(9))], *[["x"] * 10] * 5]
    pages = [page.splitlines()[0].split() for page in paged(rows)]
    assert len(pages) == 3 and all(page[0] == "attack" for page in pages)
    assert [name for page in pages for name in page[1:]] == rows[0][1:]
