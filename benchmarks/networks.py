"""Samples per CPU second on one thread: the paper's networks here, against plain Keras on ready-made windows.

First-batch seconds include building and tracing the model.
"""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean
from time import process_time
from typing import NamedTuple

import numpy as np

from benchmarks.options import Options
from benchmarks.rows import Findings, Row, speed
from stocktune.market.panel import Examples, Panel
from stocktune.spaces.dimensions import Params
from stocktune.spaces.published import published

HEADLINE = (2, 4, 5, 11, 14, 15, 16, 19)
_STOCKS, _DAYS, _FEATURES = 64, 1024, 10


class Speed(NamedTuple):
    training: float
    predicting: float
    first_batch_seconds: float  # building and tracing included


def noise_panel() -> tuple[Panel, Examples]:
    """Speed does not depend on the values."""
    rng = np.random.default_rng(0)
    stock, day = np.divmod(np.arange(_STOCKS * _DAYS, dtype=np.int32), _DAYS)
    features = {"paper": rng.standard_normal((len(day), _FEATURES)).astype(np.float16)}
    codes, calendar = np.arange(_STOCKS).astype(str), np.arange(_DAYS).astype("datetime64[D]")
    panel = Panel(codes, calendar, stock, day, day, features, np.zeros((_STOCKS, 0), bool))
    return panel, Examples(np.arange(len(day)), rng.integers(8, size=len(day), dtype=np.int8))


def _rate(work: Callable[[], int], seconds: float) -> float:
    done, start = 0, process_time()
    while not done or process_time() - start < seconds:
        done += work()
    return done / (process_time() - start)


def _ours(family: str, params: Params, seconds: float, predicted: int) -> Speed:
    from stocktune.trainables.learner import Hardware, Recipe
    from stocktune.trainables.networks.learner import NetworkLearner

    panel, examples = noise_panel()
    start = process_time()
    learner = NetworkLearner(Recipe("eight-class", family, params, 0), panel, Hardware())
    learner.begin_training(examples)
    learner.train_batch()
    first_batch = process_time() - start
    training = _rate(lambda: learner.train_batch().work, seconds)
    if not predicted:
        return Speed(training, np.nan, first_batch)
    learner.predict(examples.rows[:2])
    return Speed(training, _rate(lambda: len(learner.predict(examples.rows[:predicted])), 0), first_batch)


def _plain(family: str, params: Params, seconds: float, predicted: int) -> Speed:
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_CPP_MIN_LOG_LEVEL="3")
    import keras

    from benchmarks.peers.plain_keras import compiled_model

    panel, examples = noise_panel()
    windows, batch_size = panel.windows("paper", examples.rows, 20).astype(np.float32), params["batch_size"]
    ends: list[float] = []

    def batch_ended(batch: int, logs: dict) -> None:
        ends.append(process_time())
        model.stop_training = ends[-1] - ends[0] > seconds

    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # it takes each new model for a retracing
    keras.backend.clear_session()
    start = process_time()
    model = compiled_model("eight-class", family, params, _FEATURES)
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=batch_ended)
    model.fit(windows, examples.labels, batch_size, callbacks=[clock], verbose=0)
    training = batch_size * (len(ends) - 1) / (ends[-1] - ends[0])
    if not predicted:
        return Speed(training, np.nan, ends[0] - start)
    model.predict_on_batch(windows[:batch_size])
    batches = np.split(windows[:predicted], predicted // batch_size)
    predicting = _rate(lambda: sum(len(model.predict_on_batch(batch)) for batch in batches), 0)
    return Speed(training, predicting, ends[0] - start)


def run(options: Options) -> Findings:
    os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    speeds: dict[int, tuple[Speed, Speed]] = {}
    # A process each, because TensorFlow's settings are global and the peer keeps the defaults.
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as our_process,
        ProcessPoolExecutor(1, get_context("spawn")) as peer_process,
    ):
        for number in options.networks or options.sized(list(range(1, 28)), [5]):
            family, params = published(number)
            size = (0.02, 64) if options.toy else (1.0, 8192) if number in HEADLINE else (0.3, 0)
            params |= {"batch_size": 64} if options.toy else {}
            ours = our_process.submit(_ours, family, params, *size).result()
            speeds[number] = ours, peer_process.submit(_plain, family, params, *size).result()

    def training(what: str, numbers: list[int], target: float) -> Row:
        ours, plain = (geometric_mean(speeds[number][side].training for number in numbers) for side in (0, 1))
        return speed(what, "samples a CPU second", ours, "plain Keras `fit`", plain, target)

    details = [
        {
            "network": number,
            "training": ours.training,
            "plain Keras": plain.training,
            "ratio": ours.training / plain.training,
            "predicting, ratio": None if np.isnan(ours.predicting) else ours.predicting / plain.predicting,
            "first batch, s": ours.first_batch_seconds,
            "plain Keras, s": plain.first_batch_seconds,
        }
        for number, (ours, plain) in speeds.items()
    ]
    worst = min(speeds, key=lambda number: speeds[number][0].training / speeds[number][1].training)
    rows = [training(f"training, the lowest ratio of {len(speeds)}: network {worst}", [worst], 1)]
    if set(HEADLINE) <= set(speeds):
        rows.insert(0, training(f"training, geometric mean of networks {HEADLINE}", list(HEADLINE), 5))
    return Findings("Random data, one thread.", rows, details)
