import numpy as np
import pytest

from stocktune.market.panel import Panel
from stocktune.trainables.learner import Hardware
from stocktune.trainables.networks.runtime import claim_device


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    claim_device(Hardware())


@pytest.fixture(scope="session")
def make_panel():
    def make(lengths, seed=0):
        """Stocks with so many rows each, on scattered days, with features that are noise."""
        rng = np.random.default_rng(seed)
        days = 2 * max(lengths)
        stock = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        day = np.concatenate([np.sort(rng.choice(days, length, replace=False)) for length in lengths])
        age = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
        features = {
            name: rng.standard_normal((len(stock), width)).astype(np.float16)
            for name, width in (("rich", 6), ("paper", 3))
        }
        for values in features.values():
            values.flags.writeable = False
        codes, calendar = np.arange(len(lengths)).astype(str), np.arange(days).astype("datetime64[D]")
        return Panel(codes, calendar, stock, day, age, features, np.zeros((len(lengths), 0), bool))

    return make


@pytest.fixture(scope="session")
def panel(make_panel):
    return make_panel([70, 1, 5, 45, 90])
