from itertools import islice

import numpy as np
import pytest

from stocktune.trainables.networks.batches import lay_out, shuffled_runs


@pytest.mark.parametrize("lookback", [2, 7, 20, 250])
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_a_layout_holds_the_panels_windows(panel, lookback, share):
    rng = np.random.default_rng(lookback)
    rising = np.flatnonzero(rng.random(len(panel.day)) <= share)
    last_rows = np.concatenate([rising, rng.integers(len(panel.day), size=30), [3, 3]])
    rows, padding, starts = lay_out(panel, last_rows, lookback)
    values = panel.features["rich"][rows] * ~padding[:, None]
    windows = values[starts[:, None] + np.arange(lookback)]
    np.testing.assert_array_equal(windows, panel.windows("rich", last_rows, lookback))


def test_neighbouring_windows_share_their_rows(panel):
    assert len(lay_out(panel, np.arange(30, 46), 20).rows) == 35


@pytest.mark.parametrize(("examples", "batch_size"), [(1, 16), (37, 16), (1000, 50), (70_001, 512)])
def test_every_pass_has_each_example_once(examples, batch_size):
    batches = list(islice(shuffled_runs(examples, batch_size, np.random.default_rng(0)), 300))
    assert {len(batch) for batch in batches} == {batch_size}
    for one_pass in np.concatenate(batches)[: 2 * examples].reshape(2, examples):
        np.testing.assert_array_equal(np.sort(one_pass), np.arange(examples))
