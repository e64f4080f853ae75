import pytest

from stocktune.errors import InputError
from stocktune.market.appraisal import score
from stocktune.market.simulator import simulate


@pytest.mark.parametrize("signal", [0, 0.1])
def test_the_simulators_edge_has_the_stated_size(signal):
    simulation = simulate(stocks=200, days=600, signal=signal)
    figures = score(simulation.edge, bars=simulation.bars).iloc[0]
    assert figures.days == 598
    assert figures.rank_ic == pytest.approx(signal, abs=0.015)
    assert figures.unscored == (simulation.edge.date >= simulation.edge.date.unique()[-2]).sum()


def test_predictions_for_other_stocks_are_refused(simulated):
    with pytest.raises(InputError, match=r"such as XS00001\) has an outcome in the bars .* such as S00001"):
        score(simulated.market.edge.assign(code=lambda edge: "X" + edge.code), bars=simulated.bars)
