import numpy as np
import pytest

from stocktune.errors import InputError
from stocktune.market.periods import fewer_days, fewer_stocks
from stocktune.market.simulator import simulate
from tests.markets import bars_of, market_of, prepared_of


def test_too_few_stocks_are_refused():
    with pytest.raises(InputError, match="Too few stocks: a usual day of the training period has 4"):
        prepared_of(market_of(simulate(stocks=5, days=200, seed=4)))


def test_rungs_keep_whole_days_for_rankers_and_whole_stocks_for_classifiers():
    bars = bars_of(np.ones((400, 1500)))
    rows = np.arange(len(bars.day))
    for_rankers, for_classifiers = fewer_days(bars, rows), fewer_stocks(bars, rows)
    assert set(np.bincount(bars.day[for_rankers])) == {0, 1500}
    assert set(np.bincount(bars.stock[for_classifiers])) == {0, 400}
    assert len(for_classifiers) < len(for_rankers) < len(rows) / 2
    assert bars.day[for_rankers].max() == 399
