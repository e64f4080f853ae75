"""A batch of windows that share their rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import tensorflow as tf

from stocktune.trainables.networks.gradients import with_gradient

_NARROW = 31


@dataclass(frozen=True)
class Tape:
    """Step t of window w is `values[starts[w] + t * spacing]`.

    A layer that reads one row, or a few at fixed distances, runs along `values` once for all the windows.
    """

    values: tf.Tensor  # (rows, width)
    starts: tf.Tensor  # (windows,)
    steps: int
    spacing: int | tf.Tensor = 1
    shared: bool = True  # if not, `values` is (steps, windows, width), flattened

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def holding(self, values: tf.Tensor) -> Self:
        return replace(self, values=values)

    def unshared(self, values: tf.Tensor, steps: int) -> "Tape":
        """The same windows, each with `steps` rows of its own."""
        windows = tf.size(self.starts)
        return Tape(values, tf.range(windows), steps, windows, shared=False)

    def positions(self) -> tf.Tensor:
        """(steps, windows)"""
        return self._offsets(np.arange(self.steps)) + self.starts

    def slide(
        self, span: int, stride: int = 1, dilation: int = 1, drops_newest: bool = False
    ) -> tuple[tf.Tensor, "Tape"]:
        """The (span, outputs) rows that a sliding layer reads, and the tape for its result."""
        reach = (span - 1) * dilation
        moves, left_over = divmod(self.steps - 1 - reach, stride)
        first = 0 if drops_newest else left_over
        offsets = self._offsets(first + dilation * np.arange(span))
        if moves == 0:
            return offsets + self.starts, self.unshared(self.values, 1)
        outputs = tf.range(tf.shape(self.values)[0] - (first + reach) * self.spacing)
        return offsets + outputs, Tape(self.values, self.starts, moves + 1, self.spacing * stride)

    def _offsets(self, steps: np.ndarray) -> tf.Tensor:
        return steps.astype(np.int32)[:, None] * self.spacing


def take(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """`values[rows]`, with a quicker gradient than TensorFlow's."""
    taken = tf.gather(values, rows)
    return with_gradient(taken, [values], lambda d_taken: [add_rows(d_taken, rows, tf.shape(values)[0])])


def add_rows(values: tf.Tensor, rows: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """(length, width): the sum of the `values` that belong to each row."""
    width = values.shape[-1]
    values, rows = tf.reshape(values, (-1, width)), tf.reshape(rows, (-1,))
    if width > 8 * _NARROW:
        return tf.math.unsorted_segment_sum(values, rows, length)
    # A product with a sparse 0/1 matrix is six times as fast as a segment sum, but only on narrow strips.
    count = tf.size(rows)
    places = tf.transpose(tf.stack([rows, tf.range(count)]))  # quicker than stacking along axis 1
    ones, shape = tf.ones([count]), tf.cast(tf.stack([length, count]), tf.int64)
    strips = [len(strip) for strip in np.array_split(range(width), -(-width // _NARROW))]
    sums = [
        tf.raw_ops.SparseTensorDenseMatMul(a_indices=places, a_values=ones, a_shape=shape, b=strip)
        for strip in tf.split(values, strips, axis=1)
    ]
    return tf.concat(sums, axis=1)
