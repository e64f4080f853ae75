"""Getting a panel's windows into TensorFlow."""

from functools import lru_cache

import numpy as np
import tensorflow as tf

from stocktune.market.panel import Panel
from stocktune.trainables.networks.batches import lay_out, shuffled_runs

_SAMPLES_PER_LOAD = 8192


class Windows:
    def __init__(self, panel: Panel, feature_set: str, lookback: int, device: str) -> None:
        self._panel, self._feature_set, self._device = panel, feature_set, device
        self.lookback = lookback
        features = panel.features[feature_set]
        self.specs = tf.TensorSpec((None, features.shape[1]), features.dtype), tf.TensorSpec((None,), tf.int32)

    def read(self, last_rows: np.ndarray) -> tuple[tf.Tensor, tf.Tensor]:
        """A tape of rows in the panel's precision, and where each window starts on it."""
        rows, padding, starts = lay_out(self._panel, last_rows, self.lookback)
        if "GPU" in self._device:
            values = tf.gather(_on_device(self._panel, self._feature_set, self._device), rows)
            return tf.where(padding[:, None], tf.zeros((), values.dtype), values), tf.constant(starts)
        values = self._panel.features[self._feature_set].take(rows, axis=0)
        values[np.flatnonzero(padding)] = 0
        return tf.constant(values), tf.constant(starts)


class Feed:
    """Training batches, loaded into variables many at a time: passing each to the graph would cost a small
    network a fifth of its time. Call `advance` before each run of the graph that `take` is traced into."""

    def __init__(
        self, windows: Windows, rows: np.ndarray, targets: np.ndarray, batch_size: int, rng: np.random.Generator
    ) -> None:
        self._windows, self._rows, self._targets = windows, rows, targets
        self.batch_size = batch_size
        self._batches_per_load = max(1, _SAMPLES_PER_LOAD // batch_size)
        self._loads = shuffled_runs(len(rows), batch_size * self._batches_per_load, rng)
        self._left = 0
        tape, shape = windows.specs[0], (self._batches_per_load, batch_size)
        self._tape = tf.Variable(tf.zeros((0, tape.shape[1]), tape.dtype), shape=tape.shape)
        self._starts, self._loaded_targets = tf.Variable(tf.zeros(shape, tf.int32)), tf.Variable(tf.zeros(shape))
        self._taken = tf.Variable(0)

    def advance(self) -> None:
        if not self._left:
            positions = next(self._loads)
            tape, starts = self._windows.read(self._rows[positions])
            self._tape.assign(tape)
            self._starts.assign(tf.reshape(starts, self._starts.shape))
            self._loaded_targets.assign(self._targets[positions].astype(np.float32).reshape(self._starts.shape))
            self._left = self._batches_per_load
        self._left -= 1

    def take(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        """The batch's number from 1, its float32 tape, its windows' starts on that, and their targets."""
        number = tf.identity(self._taken.assign_add(1))
        place = (number - 1) % self._batches_per_load
        starts, targets = (tf.gather(each.read_value(), place) for each in (self._starts, self._loaded_targets))
        first, last = tf.unstack(tf.gather(starts, [0, self.batch_size - 1]))
        tape = self._tape.read_value()[first : last + self._windows.lookback]
        return number, tf.cast(tape, tf.float32), starts - first, targets


@lru_cache(maxsize=2)
def _on_device(panel: Panel, feature_set: str, device: str) -> tf.Tensor:
    with tf.device(device):
        return tf.identity(panel.features[feature_set])
