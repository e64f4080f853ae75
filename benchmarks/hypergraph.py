"""One training step of the post's ranker, against its N x N x K form, on random data and one thread.

The dense form needs 0.7 GB at 2,000 stocks, so it is timed there only.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.options import Options
from benchmarks.peers.dense_hypergraph import DenseHypergraph, dense_loss
from benchmarks.rows import Findings, Row, cost, speed
from stocktune.market.panel import Examples, Panel
from stocktune.spaces.dimensions import Params
from stocktune.trainables.hypergraph.learner import HypergraphLearner
from stocktune.trainables.hypergraph.lstm import last_state
from stocktune.trainables.learner import Hardware, Recipe

_WIDTH, _STEPS, _DAYS = 8, 8, 16
_HYPEREDGES = (4, 7, 33)  # segments, sections and sectors: 44 in all, and a stock is in one of each
_LINEAR = 0.8  # time per stock may grow by a quarter, as the day outgrows the CPU's caches
POST: Params = {
    "features": "post",
    "label": "raw",
    "loss": "pairwise",
    "alpha": 0.01,
    "lookback": _STEPS,
    "units": 32,
    "activation": "none",
    "batch_stocks": 100_000,
    "optimiser": "adam",
    "learning_rate": 0.001,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "averaging": 0.0,
}


def random_market(stocks: int) -> tuple[Panel, Examples]:
    random = np.random.default_rng(0)
    day = np.tile(np.arange(_DAYS, dtype=np.int32), stocks)
    # As in real lists, most stocks are in the largest segments and sections.
    columns = [(random.geometric(0.6, stocks) - 1) % count for count in _HYPEREDGES[:2]]
    columns.append(random.integers(_HYPEREDGES[2], size=stocks))
    panel = Panel(
        codes=np.arange(stocks).astype(str),
        calendar=np.arange(_DAYS).astype("datetime64[D]"),
        stock=np.repeat(np.arange(stocks, dtype=np.int32), _DAYS),
        day=day,
        age=day,
        features={"post": random.standard_normal((len(day), _WIDTH)).astype(np.float16)},
        memberships=np.hstack([np.eye(n, dtype=bool)[of] for n, of in zip(_HYPEREDGES, columns, strict=True)]),
    )
    rows = np.flatnonzero(day >= _STEPS)
    return panel, Examples(rows, random.standard_normal(len(rows), np.float32))


def grouped_step(panel: Panel, examples: Examples) -> Callable[[], object]:
    """Includes gathering the day's windows and groups."""
    learner = HypergraphLearner(Recipe("rank", "hypergraph", POST, seed=0), panel, Hardware())
    learner.begin_training(examples)
    return learner.train_batch


def dense_step(panel: Panel, examples: Examples) -> Callable[[], object]:
    """Is given its windows and relation tensor ready-made."""
    today = panel.day[examples.rows] == _DAYS - 1
    windows = torch.tensor(panel.windows("post", examples.rows[today], _STEPS), dtype=torch.float32)
    windows, targets = windows.transpose(0, 1).contiguous(), torch.tensor(examples.labels[today])
    model = DenseHypergraph(torch.tensor(panel.memberships, dtype=torch.float32), _WIDTH)
    optimiser = torch.optim.Adam(model.parameters())

    def step() -> None:
        optimiser.zero_grad()
        dense_loss(model(windows), targets).backward()
        optimiser.step()

    return step


def cpu_milliseconds(step: Callable[[], object], repeats: int) -> float:
    """The median, after two steps of warming up."""
    times = []
    for _ in range(2 + repeats):
        started = time.process_time()
        step()
        times.append(time.process_time() - started)
    return 1000 * statistics.median(times[2:])


def lstm_rows(stocks: int, repeats: int) -> list[Row]:
    """The LSTM alone, forwards and backwards, counting only the products that its gradient needs."""
    units = int(POST["units"])
    lstm, windows = torch.nn.LSTM(_WIDTH, units), torch.randn(_STEPS, stocks, _WIDTH)
    weights = lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0
    square = torch.randn(512, 512)

    def rate(operations: int, step: Callable[[], object]) -> float:
        return operations / cpu_milliseconds(step, repeats) / 1e6

    operations = 2 * stocks * 4 * units * (2 * _STEPS * _WIDTH + 3 * (_STEPS - 1) * units)
    ours = rate(operations, lambda: last_state(windows, *weights).sum().backward())
    peers = {
        "torch's LSTM": rate(operations, lambda: lstm(windows)[1][0].sum().backward()),
        "a large matrix product": rate(2 * len(square) ** 3, lambda: square @ square),
    }
    return [speed(f"its LSTM, {stocks:,} stocks", "GFLOP/s", ours, name, peer) for name, peer in peers.items()]


def run(options: Options) -> Findings:
    sizes, repeats = options.sized(([2000, 5000, 10_000, 20_000], 11), ([50, 100], 2))
    torch.set_num_threads(1)
    ours = {stocks: cpu_milliseconds(grouped_step(*random_market(stocks)), repeats) for stocks in sizes}
    fewest, most = sizes[0], sizes[-1]
    dense = cpu_milliseconds(dense_step(*random_market(fewest)), repeats)
    linear = ours[fewest] * most / fewest
    rows = [
        cost(f"one step, {fewest:,} stocks", "CPU ms", ours[fewest], "the N x N x K form", dense, 10),
        cost(f"one step, {most:,} stocks", "CPU ms", ours[most], "linear growth", linear, _LINEAR),
        *lstm_rows(fewest, repeats),
    ]
    details = [
        {"stocks": stocks, "ms a step": taken, "microseconds a stock": 1000 * taken / stocks}
        for stocks, taken in ours.items()
    ]
    return Findings("Random data, one thread.", rows, details)
