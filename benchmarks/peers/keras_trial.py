"""A peer's network trial: Keras `fit` on windows. It has no weight averaging or lag decay to pay for."""

from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from benchmarks.peers.pandas_market import windows
from benchmarks.peers.plain_keras import compiled_model
from benchmarks.peers.trials import Referee, Trial

_PREDICTION_BATCH = 1024


def fit(trial: Trial, referee: Referee) -> None:
    model, batch_size = _model(trial), trial.params["batch_size"]
    batches, done = _shuffled(trial, batch_size), 0

    def save(path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, *model.get_weights())

    for work in referee.checks:
        steps = max(1, -(-work // batch_size) - done)
        model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
        done += steps
        if not referee.goes_on(_outputs(model, trial, referee.rows), save):
            return
        model.optimizer.learning_rate = referee.learning_rate


def predict(trial: Trial, rows: np.ndarray) -> np.ndarray:
    model = _model(trial)
    with np.load(trial.model_file) as weights:
        model.set_weights(list(weights.values()))
    return _outputs(model, trial, rows)


def _model(trial: Trial) -> keras.Model:
    keras.backend.clear_session(free_memory=False)
    return compiled_model(trial.task, trial.family, trial.params, trial.features.shape[1])


def _windows(trial: Trial, rows: np.ndarray) -> np.ndarray:
    return windows(trial.features, trial.data["age"], rows, trial.params["lookback"])


def _shuffled(trial: Trial, batch_size: int) -> tf.data.Dataset:
    examples, random = trial.rows("training"), np.random.default_rng(0)

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while True:
            order = random.permutation(examples)
            for first in range(0, len(order), batch_size):
                rows = order[first : first + batch_size]
                yield _windows(trial, rows), trial.targets[rows]

    stream = batches()  # each `fit` goes on where the last one stopped
    shapes = (None, trial.params["lookback"], trial.features.shape[1]), (None,)
    return tf.data.Dataset.from_generator(
        lambda: stream, output_signature=tuple(tf.TensorSpec(shape) for shape in shapes)
    )


def _outputs(model: keras.Model, trial: Trial, rows: np.ndarray) -> np.ndarray:
    # The last batch is filled up, since another shape would be traced anew.
    batches = np.resize(rows, (-(-len(rows) // _PREDICTION_BATCH), _PREDICTION_BATCH))
    return np.concatenate([model.predict_on_batch(_windows(trial, batch)) for batch in batches])[: len(rows)]
