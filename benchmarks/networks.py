"""Samples per CPU second on one thread: the paper's networks here, against plain Keras on ready-made windows.

python -m benchmarks.networks [--toy] [--networks 5,11,16]
"""

import argparse
import logging
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import geometric_mean
from time import process_time
from typing import NamedTuple

import numpy as np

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toy", action="store_true", help="two networks and a few small batches")
    parser.add_argument("--networks", help="comma-separated numbers; default: all 27")
    options = parser.parse_args()
    numbers = [5, 15] if options.toy else list(range(1, 28))
    numbers = [int(number) for number in options.networks.split(",")] if options.networks else numbers
    os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")

    print(
        "| network | training | plain Keras | ratio | predicting, ratio | first batch, s | plain Keras, s |"
    )
    print("| --- " * 7 + "|")
    ratios = {}
    # A process each, because TensorFlow's settings are global and the peer keeps the defaults.
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as our_process,
        ProcessPoolExecutor(1, get_context("spawn")) as peer_process,
    ):
        for number in numbers:
            family, params = published(number)
            size = (0.02, 64) if options.toy else (1.0, 8192) if number in HEADLINE else (0.3, 0)
            params |= {"batch_size": 64} if options.toy else {}
            ours = our_process.submit(_ours, family, params, *size).result()
            plain = peer_process.submit(_plain, family, params, *size).result()
            ratios[number] = ours.training / plain.training
            predicting = f"{ours.predicting / plain.predicting:.1f}" if size[1] else ""
            print(
                f"| {number} | {ours.training:,.0f} | {plain.training:,.0f} | {ratios[number]:.1f} "
                f"| {predicting} | {ours.first_batch_seconds:.1f} | {plain.first_batch_seconds:.1f} |",
                flush=True,
            )
    if set(HEADLINE) <= set(ratios):
        mean = geometric_mean(ratios[number] for number in HEADLINE)
        print(f"\nGeometric mean over networks {HEADLINE}: {mean:.1f}x (target 5x)")
    print(f"Lowest ratio: {min(ratios.values()):.1f}x (target 1x)")


if __name__ == "__main__":
    main()
