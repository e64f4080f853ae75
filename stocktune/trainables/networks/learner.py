"""The one learner behind every network family."""

import io
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import tensorflow as tf

from stocktune.market.panel import OUTPUTS, Examples, Panel
from stocktune.spaces.architectures import architecture
from stocktune.spaces.layers import Shape
from stocktune.trainables.learner import Batch, Hardware, Learner, Recipe
from stocktune.trainables.networks.feed import Feed, Windows
from stocktune.trainables.networks.network import Network
from stocktune.trainables.networks.optimiser import Optimiser
from stocktune.trainables.networks.runtime import claim_device, traced
from stocktune.trainables.targets import rank_targets

_STEPS_PER_PREDICTION = 40_960  # windows times lookback: few calls, and still within the CPU's cache


class NetworkLearner(Learner):
    """Predicts from a running average of the weights, which evens out the noise of the last batches."""

    def __init__(self, recipe: Recipe, panel: Panel, hardware: Hardware) -> None:
        super().__init__(recipe, panel, hardware)
        self._device = claim_device(hardware)
        self._outputs = OUTPUTS[recipe.task] if recipe.task == "eight-class" else 1
        window = Shape(int(recipe.params["lookback"]), self.features.shape[1])
        self.network = Network(architecture(recipe.family, recipe.params, self._outputs), window, hardware.gpu)
        self._windows = Windows(panel, recipe.feature_set, window.steps, self._device)
        self._learning_rate = float(recipe.params["learning_rate"])
        self._rng = np.random.default_rng(recipe.seed)
        with tf.device(self._device):
            self._average = tf.Variable(self.network.initial_weights(self._rng))

    @property
    def parameter_count(self) -> int:
        return self.network.size

    def begin_training(self, examples: Examples) -> None:
        task, params = self.recipe.task, self.recipe.params
        weights = self._average.numpy()
        if task == "rank":
            targets = rank_targets(self.panel, examples, str(params.get("label", "ranked")))
        else:
            targets = examples.labels
            log_odds = _log_odds(examples, OUTPUTS[task])
            weights[-self._outputs :] = log_odds[-self._outputs :]
        with tf.device(self._device):
            self._feed = Feed(self._windows, examples.rows, targets, int(params["batch_size"]), self._rng)
            self._rate = tf.Variable(self._learning_rate)
            self._average.assign(weights)
            self._update = self._trace_update(tf.Variable(weights))

    def train_batch(self) -> Batch:
        self._feed.advance()
        loss, correct = self._update().tolist()
        return Batch(self._feed.batch_size, loss, None if self.recipe.task == "rank" else int(correct))

    def scale_learning_rate(self, factor: float) -> None:
        self._learning_rate *= factor
        self._rate.assign(self._learning_rate)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        task = self.recipe.task
        forecasts = np.empty((len(rows), OUTPUTS[task]), np.float32)
        size = _STEPS_PER_PREDICTION // self.network.window.steps
        for first in range(0, len(rows), size):
            forecasts[first : first + size] = self._forecast(*self._windows.read(rows[first : first + size]))
        return forecasts[:, 0] if task == "rank" else forecasts

    def save(self) -> bytes:
        file = io.BytesIO()
        np.save(file, self._average.numpy(), allow_pickle=False)
        return file.getvalue()

    def load(self, weights: bytes) -> None:
        self._average.assign(np.load(io.BytesIO(weights), allow_pickle=False))

    @cached_property
    def _forecast(self) -> Callable:
        network, average, task = self.network, self._average, self.recipe.task

        def forecast(rows: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
            outputs = network.infer(average, tf.cast(rows, tf.float32), starts)
            if task == "binary":
                return tf.sigmoid(tf.concat([-outputs, outputs], axis=1))
            return outputs if task == "rank" else tf.nn.softmax(outputs)

        with tf.device(self._device):
            return traced(forecast, self._windows.specs, self.hardware.gpu)

    def _trace_update(self, weights: tf.Variable) -> Callable:
        network, average, recipe, rng = self.network, self._average, self.recipe, self._rng
        feed, rate = self._feed, self._rate
        optimiser = Optimiser(str(recipe.params["optimiser"]), weights)
        decay = network.mask("kernel", "recurrent") * float(recipe.params["weight_decay"])
        decay = (decay + network.lags() * float(recipe.params.get("lag_decay", 0))).astype(np.float32)
        averaging = float(recipe.params["averaging"])
        statistics = np.flatnonzero(network.mask("mean", "variance"))

        def update() -> tf.Tensor:
            number, rows, starts, targets = feed.take()
            vector, learning_rate, count = weights.read_value(), rate.read_value(), tf.cast(number, tf.float32)
            outputs, moments = network.train(vector, rows, starts, rng, number)
            loss, correct = _loss(recipe, outputs, targets)
            (gradient,) = tf.gradients(loss, vector)
            if decay.any():
                weights.assign_sub(vector * tf.minimum(decay * learning_rate, 1))
            optimiser.apply(gradient, learning_rate, count)
            if moments:
                # Keras's momentum of 0.99, but quicker at first, so that early validations are fair.
                old = tf.gather(weights, statistics)
                change = (tf.concat(moments, axis=0) - old) * tf.maximum(0.01, 10 / (count + 9))
                weights.scatter_add(tf.IndexedSlices(change, statistics))
            # The average reaches back over about the last `averaging` of the updates so far.
            average.assign_add((weights - average) / (1 + averaging * (count - 1)))
            return tf.stack([loss, correct])

        return traced(update, [], self.hardware.gpu)


def _loss(recipe: Recipe, outputs: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean loss, and how many classes were right."""
    if recipe.task == "rank":
        errors = tf.reshape(outputs, (-1,)) - targets
        clipped = tf.clip_by_value(errors, -1, 1) if recipe.params.get("loss") == "huber" else errors
        return tf.reduce_mean(clipped * (2 * errors - clipped)), tf.zeros(())
    if recipe.task == "binary":
        outputs = tf.pad(outputs, ((0, 0), (1, 0)))
    labels = tf.cast(targets, tf.int32)
    losses, _ = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=outputs, labels=labels)
    right = tf.equal(tf.argmax(outputs, axis=1, output_type=tf.int32), labels)
    return tf.reduce_mean(losses), tf.reduce_sum(tf.cast(right, tf.float32))


@lru_cache(maxsize=2)
def _log_odds(examples: Examples, classes: int) -> np.ndarray:
    """Of each class against the first."""
    counts = np.bincount(examples.labels, minlength=classes) + 1
    return np.log(counts / counts[0])
