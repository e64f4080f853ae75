import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

from stocktune.market.simulator import simulate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# As in a worker with one CPU, so that a trial run here gives the figures that it gave there.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOCKTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A small simulated market with a strong edge, as files."""
    market, folder = simulate(stocks=60, days=400, signal=0.25, seed=1), tmp_path_factory.mktemp("market")
    files = {name: str(folder / f"{name}.csv") for name in ("bars", "sectors", "options")}
    for name, path in files.items():
        getattr(market, name).to_csv(path, index=False)
    return SimpleNamespace(**files, files=files, market=market)


@pytest.fixture(scope="session")
def command():
    """Runs `stocktune` as a user would."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "stocktune", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=False, timeout=600, **options)

    return run
