"""From a trial's parameters to its network's layers."""

from collections.abc import Iterator
from typing import Any

from stocktune.spaces.dimensions import Params
from stocktune.spaces.layers import (
    WHOLE_WINDOW,
    Attention,
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    Layer,
    Pool,
    Recurrent,
    Residual,
    fitted,
)
from stocktune.spaces.published import published_layers


def architecture(family: str, params: Params, outputs: int) -> tuple[Layer, ...]:
    """Every layer, ending with `outputs` linear units."""
    hidden = published_layers(params) if "network" in params else _searched_layers(family, params)
    layers = [*hidden, Dense(outputs, "linear", flatten=True)]
    return tuple(fitted((layer for layer in layers if layer != Dropout(0)), int(params["lookback"])))


def _searched_layers(family: str, params: dict[str, Any]) -> Iterator[Layer]:
    width, activation = params["width"], params["activation"]
    dropout = Dropout(params["dropout"])
    yield from [Dense(width, activation)] * params["day_layers"]
    if params["batch_norm"]:
        yield BatchNorm()
    if params["day_layers"]:
        yield dropout
    if family in ("cnn", "cnn-rnn"):
        yield from _convolutions(params)
    if family == "resnet":
        for block in range(params["blocks"]):
            yield Residual(params["kernel"], 2**block, activation)
    if family == "transformer":
        # The last block reads all that is left, so only the last day needs a query.
        for span in [params["attention_span"]] * (params["blocks"] - 1) + [WHOLE_WINDOW]:
            yield Attention(span, params["heads"], params["expansion"], activation)
    if family in ("rnn", "gru", "lstm", "birnn", "cnn-rnn"):
        yield from _recurrences(family, params)
    if params.get("readout", "flatten") != "flatten":
        yield Pool(WHOLE_WINDOW, params["readout"])
    for _ in range(params["head_layers"]):
        yield from (Dense(params["head_units"], activation, flatten=True), dropout)


def _convolutions(params: dict[str, Any]) -> Iterator[Layer]:
    for _ in range(params["conv_layers"]):
        yield Conv(params["filters"], params["kernel"], params["activation"], params["stride"])
        if params["pooling"] != "none":
            yield Pool(params["pool_size"], params["pooling"])


def _recurrences(family: str, params: dict[str, Any]) -> Iterator[Layer]:
    depth = params["recurrent_layers"]
    for place in range(1, depth + 1):
        yield Recurrent(
            params.get("cell", family),
            params["units"],
            params["cell_activation"],
            params.get("gate_activation", "sigmoid"),
            bidirectional=family == "birnn" or params.get("bidirectional", False),
            sequences=place < depth,
        )
