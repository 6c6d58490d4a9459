"""What a site keeps out of its sums."""

import numpy as np
import pandas as pd
import pytest
from support.exact import distance, fit, pooled, schema_of, trial

from byzmd.common.brief import ProblemSettings
from byzmd.common.exact.floors import FAR_OUT, withhold
from byzmd.common.exact.sums import Summand
from byzmd.common.problems.table import make_table_problem
from byzmd.common.tables.reading.read import as_table
from byzmd.common.tables.rows.encode import encode

SETTINGS = ProblemSettings("logistic", 32, target="y")
FIRST = np.arange(120) == 0
RARITIES = {
    "stage": lambda site: site.assign(stage=site.stage.mask(FIRST, "d")),
    "empty stage": lambda site: site.assign(stage=site.stage.mask(FIRST)),
    "drug": lambda site: site.assign(drug=FIRST * 1),
    "y": lambda site: site.assign(y=FIRST * 1),
    f"an outlier {FAR_OUT}": lambda site: site.assign(x1=site.x1.mask(FIRST, 999)),
    f"twin columns {FAR_OUT}": lambda site: site.assign(x1=site.x0 + FIRST),
}


def encoded(site):
    schema = schema_of(site, "logistic")
    return encode(as_table(site, list(site), None), schema, SETTINGS)[0], schema


@pytest.mark.parametrize("rarity", RARITIES)
def test_a_row_that_the_sums_would_show_stays_out_and_is_hidden_among_four_others(rarity):
    rows, schema = encoded(RARITIES[rarity](trial(np.random.default_rng(0), 120)))
    kept, columns = withhold(rows, schema, 5)
    assert not kept[0] and kept.sum() == 115 and columns == [rarity.split(" ")[-1]]
    assert np.array_equal(withhold(rows, schema, 5)[0], kept)
    assert withhold(rows, schema, 1)[0].all()


def test_an_ordinary_table_is_summed_whole():
    kept, columns = withhold(*encoded(trial(np.random.default_rng(0), 120)), 5)
    assert kept.all() and not columns


def test_the_fit_is_that_of_the_rows_that_were_kept():
    rng = np.random.default_rng(0)
    sites = {rarity: RARITIES[rarity](trial(rng, 120)) for rarity in ("drug", "y")}
    fitted = fit(sites := sites | {"plain": trial(rng, 300)}, least=5)
    kept = pd.concat(site[fitted.kept[name]] for name, site in sites.items())
    assert len(kept) == 530 and max(distance(fitted.table, pooled(kept))) < 0.005


def test_weights_that_single_out_a_few_rows_get_no_sums():
    rows, schema = encoded(trial(np.random.default_rng(0), 120))
    summand = Summand(make_table_problem(SETTINGS, schema, None, None), rows)
    mild = np.random.default_rng(1).normal(size=schema.width)
    edge = np.zeros(schema.width)
    edge[[0, -1]] = 40, -40 * rows.records["numbers"][:, 0].max()
    assert summand.report(mild, 120, 5)
    assert not any(summand.report(steep, 120, 5) for steep in (100 * mild, 1e30 * mild, edge))


def test_small_sites_blurred_hessians_leave_the_fit_and_the_model_as_they_are():
    rng = np.random.default_rng(0)
    sites = {f"s{k}": trial(rng, rows) for k, rows in enumerate((400, 250, 200, 120))}
    sites = {k: s.assign(y=s.y * (s.stage != "b")) for k, s in sites.items()}
    plain = fit(sites)
    for seed in range(5):
        fitted = fit(sites, least=5, seed=seed)
        assert fitted.newton.pool.shares.min() == 1 and fitted.rounds <= 20
        assert fitted.estimate.weights == pytest.approx(plain.estimate.weights, abs=0.2)
