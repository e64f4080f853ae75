import numpy as np
import pandas as pd
import pytest

from stocktune.market.encoding import Encoding, apply_panel, fit_panel
from stocktune.market.feature_sets import FEATURE_SETS
from stocktune.market.simulator import simulate
from tests.markets import market_of, with_another_future

SIMULATION = simulate(stocks=24, days=420, seed=3)
BARS = SIMULATION.bars.assign(size=lambda bars: (bars.volume * 1e6).where(bars.index % 7 > 0))
TRAINING = range(100)
RATIO_SETS = [name for name, chosen in FEATURE_SETS.items() if not chosen.raw_levels]


def features_until(panel, name, last_day):
    return panel.features[name][panel.calendar[panel.day] <= np.datetime64(last_day)]


@pytest.mark.parametrize("name", FEATURE_SETS)
@pytest.mark.parametrize(
    ("last_day", "sectors", "extras"), [("2015-05-22", False, ()), ("2016-03-01", True, ("size",))]
)
def test_no_feature_knows_the_future(name, last_day, sectors, extras):
    one, other = (
        fit_panel(market_of(SIMULATION, bars, sectors, extra_features=extras), TRAINING, [name])[0]
        for bars in (BARS, with_another_future(BARS, last_day))
    )
    assert np.isfinite(one.features[name]).all()
    np.testing.assert_array_equal(features_until(one, name, last_day), features_until(other, name, last_day))
    assert not np.array_equal(one.features[name][-1], other.features[name][-1])


@pytest.mark.parametrize("name", RATIO_SETS)
def test_rescaling_a_stocks_history_changes_no_feature(name):
    stock = pd.factorize(BARS.code)[0]
    factors = np.random.default_rng(0).lognormal(0, 2, (2, stock.max() + 1))
    rescaled = BARS.assign(volume=BARS.volume * factors[0, stock])
    rescaled[["open", "high", "low", "close"]] *= factors[1, stock, None]
    one, other = (fit_panel(market_of(SIMULATION, bars), TRAINING, [name])[0] for bars in (BARS, rescaled))
    np.testing.assert_array_equal(one.features[name], other.features[name])


def test_the_papers_ten_match_pandas():
    bars = BARS[BARS.volume > 0].sort_values(["code", "date"], ignore_index=True)
    by_stock = bars.groupby("code")

    def mean(column, days):
        return by_stock[column].transform(lambda values: values.rolling(days, min_periods=1).mean())

    before = by_stock.close.shift().fillna(bars.close)
    ratios = [bars.open / before, bars.high / bars.close, bars.low / bars.close, bars.close / bars.open]
    ratios += [
        bars.close / before,
        bars.volume / mean("volume", 20),
        (bars.volume / by_stock.volume.shift()).fillna(1),
    ]
    expected = np.log(pd.concat([*ratios, *(mean("close", days) / bars.close for days in (5, 10, 20))], axis=1))
    panel, _ = fit_panel(market_of(SIMULATION), TRAINING, ["paper"])
    training = expected[panel.day < TRAINING.stop]
    expected = ((expected - training.mean()) / training.std()).clip(-5, 5)
    np.testing.assert_allclose(panel.features["paper"], expected, atol=0.01)


def test_options_add_three_columns_to_the_posts_five():
    with_options = market_of(SIMULATION)
    markets = (with_options, type(with_options)(with_options.bars))
    assert [fit_panel(market, TRAINING, ["post"])[0].features["post"].shape[1] for market in markets] == [
        8,
        5,
    ]


def test_a_stored_encoding_gives_the_same_features_from_a_late_first_day():
    market = market_of(SIMULATION, sectors=False)
    fitted, encoding = fit_panel(market, TRAINING, FEATURE_SETS)
    applied = apply_panel(market, Encoding.from_json(encoding.to_json()), first_day=400)
    np.testing.assert_array_equal(applied.memberships, fitted.memberships)
    for name, values in fitted.features.items():
        np.testing.assert_array_equal(applied.features[name][fitted.day >= 400], values[fitted.day >= 400])
