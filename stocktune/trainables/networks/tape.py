"""A batch of windows that share their rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import tensorflow as tf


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
        """For a layer that slides over `span` steps: the (span, outputs) rows it reads, and its result's tape."""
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
