import numpy as np
import pytest
from numpy import nan

from stocktune.market.labels import classes, forward_returns, scores_of
from stocktune.spec import LabelSpec
from tests.markets import bars_of


def test_a_label_needs_a_trade_on_the_markets_day_at_both_ends():
    bars = bars_of([[10, 50], [11, 50], [nan, 50], [12, 50], [15, 55]])
    np.testing.assert_allclose(forward_returns(bars, 0, 1), [0.1, nan, 0.25, nan, 0, 0, 0, 0.1, nan])
    np.testing.assert_allclose(forward_returns(bars, 1, 2), [nan, nan, nan, nan, 0, 0, 0.1, nan, nan])
    assert forward_returns(bars, 1, 3)[0] == pytest.approx(1 / 11)


def test_no_label_spans_a_break():
    bars = bars_of([10, 11, 11, 22], broken={(2, 0)})
    np.testing.assert_allclose(forward_returns(bars, 0, 1), [0.1, nan, 1, nan])
    assert np.isnan(forward_returns(bars, 0, 3)).all()


@pytest.mark.parametrize("scale", [1, 0.37, 1234.5])
def test_a_return_on_an_edge_is_in_the_same_class_at_any_price(scale):
    returns = forward_returns(bars_of(np.array([10, 10.25, 10.25, 5]) * scale), 0, 1)
    assert list(classes(returns, "eight-class", LabelSpec())) == [5, 4, 0, -1]
    assert list(classes(returns, "eight-class", LabelSpec(closed="right"))) == [4, 3, 0, -1]
    assert list(classes(returns, "binary", LabelSpec())) == [1, 0, 0, -1]
    assert list(classes(returns, "binary", LabelSpec(threshold=0.025))) == [0, 0, 0, -1]


def test_eight_classes_score_as_an_expected_return():
    np.testing.assert_allclose(scores_of(np.eye(8)[[0, 4, 7]], "eight-class", LabelSpec()), [-0.0875, 0.0125, 0.0875])
