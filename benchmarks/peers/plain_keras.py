"""The networks in plain Keras, on explicit windows: the reference for tests and the peer for speed."""

from collections.abc import Iterable

import keras
import numpy as np

from stocktune.spaces.architectures import architecture
from stocktune.spaces.dimensions import Params
from stocktune.spaces.layers import (
    Attention,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Layer,
    Pool,
    Recurrent,
    Residual,
    Shape,
)
from stocktune.spec import Task


def plain_model(layers: Iterable[Layer], window: Shape) -> keras.Sequential:
    model = keras.Sequential([keras.Input(tuple(window))])
    shape = tuple(window)
    for layer in layers:
        for part in _keras_layers(layer, shape):
            model.add(part, rebuild=False)
            shape = part(keras.Input(shape)).shape[1:]
    model.build((None, *window))
    return model


def compiled_model(task: Task, family: str, params: Params, features: int) -> keras.Sequential:
    """Ready for `fit`. Classifiers give logits."""
    layers = architecture(family, params, 8 if task == "eight-class" else 1)
    model = plain_model(layers, Shape(int(params["lookback"]), features))
    settings = {"learning_rate": params["learning_rate"], "weight_decay": params["weight_decay"] or None}
    if params["optimiser"] == "sgd":
        settings["momentum"] = 0.9
    optimiser = keras.optimizers.get({"class_name": params["optimiser"], "config": settings})
    optimiser.exclude_from_weight_decay([weight for weight in model.weights if "kernel" not in weight.name])
    losses = {
        "binary": keras.losses.BinaryCrossentropy(from_logits=True),
        "eight-class": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "rank": "huber" if params.get("loss") == "huber" else "mse",
    }
    model.compile(optimiser, losses[task])
    return model


def set_flat_weights(model: keras.Model, vector: np.ndarray) -> None:
    """Gives `model` the weights that `NetworkLearner.save` wrote."""
    shapes = [weight.shape for weight in model.weights]
    parts = np.split(vector, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    model.set_weights([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])


def _keras_layers(layer: Layer, shape: tuple[int, ...]) -> list[keras.Layer]:
    match layer:
        case Dense(units, activation, flatten):
            flattening = [keras.layers.Flatten()] if flatten and len(shape) > 1 else []
            return [*flattening, keras.layers.Dense(units, activation)]
        case Conv(filters, span, activation, stride):
            convolution = keras.layers.Conv1D(filters, span, stride, activation=activation)
            return [*_drop_oldest((shape[0] - span) % stride), convolution]
        case Pool(span, "max") if span == shape[0]:
            return [keras.layers.GlobalMaxPooling1D(keepdims=True)]
        case Pool(span, kind, drops_newest):
            pooling = keras.layers.MaxPooling1D if kind == "max" else keras.layers.AveragePooling1D
            return [*_drop_oldest(0 if drops_newest else shape[0] % span), pooling(span)]
        case Recurrent():
            return [keras.layers.Bidirectional(_one_way(layer)) if layer.bidirectional else _one_way(layer)]
        case Residual():
            return [_ResidualBlock(layer, shape[1])]
        case Attention():
            return [_TransformerBlock(layer, shape[1])]
        case BatchNorm():
            return [keras.layers.BatchNormalization()]
        case Dropout(rate):
            return [keras.layers.Dropout(rate)]
    raise TypeError(layer)


def _drop_oldest(steps: int) -> list[keras.Layer]:
    return [keras.layers.Cropping1D((steps, 0))] if steps else []


def _one_way(layer: Recurrent) -> keras.Layer:
    common = {"units": layer.units, "activation": layer.activation, "return_sequences": layer.sequences}
    if layer.cell == "rnn":
        return keras.layers.SimpleRNN(**common)
    if layer.cell == "gru":
        return keras.layers.GRU(**common, recurrent_activation=layer.gate_activation, reset_after=False)
    return keras.layers.LSTM(**common, recurrent_activation=layer.gate_activation)


class _ResidualBlock(keras.Layer):
    def __init__(self, layer: Residual, width: int) -> None:
        super().__init__()
        self.reach = (layer.span - 1) * layer.dilation
        self.convolve = keras.layers.Conv1D(
            width, layer.span, dilation_rate=layer.dilation, activation=layer.activation
        )
        self.mix = keras.layers.Dense(width)

    def build(self, shape):
        self.call(keras.ops.zeros((1, *shape[1:])))

    def call(self, windows):
        return windows[:, self.reach :] + self.mix(self.convolve(windows))


class _TransformerBlock(keras.Layer):
    def __init__(self, layer: Attention, width: int) -> None:
        super().__init__()
        self.span, self.heads, self.head_size = layer.span, layer.heads, max(1, width // layer.heads)
        self.first_norm = keras.layers.LayerNormalization()
        self.projections = [keras.layers.Dense(self.heads * self.head_size) for _ in range(3)]
        self.position_bias = keras.layers.Embedding(layer.span, layer.heads)
        self.mix = keras.layers.Dense(width)
        self.second_norm = keras.layers.LayerNormalization()
        self.expand = keras.layers.Dense(layer.expansion * width, layer.activation)
        self.shrink = keras.layers.Dense(width)

    def build(self, shape):
        self.call(keras.ops.zeros((1, *shape[1:])))

    def call(self, windows):
        steps, first = windows.shape[1], self.span - 1
        normed = self.first_norm(windows)
        queries, keys, values = (
            keras.ops.reshape(project(normed), (-1, steps, self.heads, self.head_size)) for project in self.projections
        )
        place = np.arange(steps) - np.arange(steps - first)[:, None]  # of each key in each query's span
        bias = keras.ops.transpose(self.position_bias(place.clip(0, first)), (2, 0, 1))
        bias += np.where((place >= 0) & (place <= first), 0, -1e9).astype(np.float32)
        heard = keras.ops.dot_product_attention(queries[:, first:], keys, values, bias=bias[None])
        heard = keras.ops.reshape(heard, (-1, steps - first, self.heads * self.head_size))
        attended = windows[:, first:] + self.mix(heard)
        return attended + self.shrink(self.expand(self.second_norm(attended)))
