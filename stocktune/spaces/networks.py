"""What may vary in each network family. A name means the same, over the same range, wherever it appears."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from stocktune.spaces.architectures import architecture
from stocktune.spaces.dimensions import (
    Budget,
    Choice,
    FeatureSet,
    Label,
    Parameter,
    Params,
    Range,
    Space,
    Value,
)
from stocktune.spaces.layers import Shape, count_parameters
from stocktune.spec import TASKS

_MOST_PARAMETERS = 50_000_000
_NOMINAL_FEATURES = 64  # a space is checked before the data is read

Activation = Literal["relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "sigmoid", "linear"]
CellActivation = Literal["tanh", "softsign", "relu", "elu", "sigmoid", "hard_sigmoid"]
GateActivation = Literal["sigmoid", "hard_sigmoid", "tanh", "relu"]


def _whole(low: int, high: int) -> Any:
    return Annotated[int, Field(ge=low, le=high)]


def _one_of(*options: Value) -> Choice:
    return Choice(options)


_TRAINING = (
    Parameter("features", _one_of("rich", "paper"), FeatureSet),
    Parameter("lookback", _one_of(5, 10, 20), _whole(2, 250)),
    Parameter("batch_size", _one_of(512), _whole(16, 16_384)),
    Parameter("optimiser", _one_of("adam", "nadam", "rmsprop"), Literal["adam", "nadam", "rmsprop", "sgd"]),
    Parameter("learning_rate", Range(0.001, 0.015, log=True), Annotated[float, Field(gt=0)]),
    Parameter("weight_decay", Range(0.003, 1.0, log=True), Annotated[float, Field(ge=0)]),
    Parameter("dropout", Range(0.0, 0.3), Annotated[float, Field(ge=0, le=0.95)]),
    Parameter("averaging", _one_of(0.2), Annotated[float, Field(ge=0, le=1)]),
    Parameter("label", _one_of("ranked", "standardised", "raw"), Label, tasks=("rank",)),
    Parameter("loss", _one_of("squared", "huber"), Literal["squared", "huber"], tasks=("rank",)),
)
_DAY_LAYERS = Parameter("day_layers", Range(1, 2), _whole(0, 8))
_DENSE = (
    Parameter("activation", _one_of("relu", "leaky_relu", "elu", "tanh"), Activation),
    Parameter("width", Range(16, 64, log=True), _whole(1, 2048)),
    Parameter("batch_norm", _one_of(False, True), bool),
    Parameter("head_layers", Range(1, 2), _whole(0, 8)),
    Parameter("head_units", Range(16, 128, log=True), _whole(1, 2048)),
)
_KERNEL = Parameter("kernel", Range(2, 5), _whole(1, 250))
_CONVOLUTION = (
    Parameter("conv_layers", Range(1, 3), _whole(1, 8)),
    Parameter("filters", Range(16, 48, log=True), _whole(1, 2048)),
    _KERNEL,
    Parameter("stride", Range(1, 2), _whole(1, 250)),
    Parameter("pooling", _one_of("none", "max", "mean"), Literal["none", "max", "mean"]),
    Parameter("pool_size", Range(2, 3), _whole(2, 250), when=("pooling", ("max", "mean"))),
)
# Extra weight decay per step of age, in the layer that reads the flattened window: old days are mostly noise.
_LAG_DECAY = Parameter("lag_decay", Range(0.3, 10.0, log=True), Annotated[float, Field(ge=0)])
_READOUT = (
    Parameter("readout", _one_of("flatten", "max", "mean"), Literal["flatten", "max", "mean"]),
    replace(_LAG_DECAY, when=("readout", ("flatten",))),
)
_RECURRENCE = (
    Parameter("recurrent_layers", Range(1, 2), _whole(1, 8)),
    Parameter("units", Range(8, 24, log=True), _whole(1, 512)),
    Parameter("cell_activation", _one_of("tanh", "softsign", "relu"), CellActivation),
)
_GATES = Parameter("gate_activation", _one_of("sigmoid", "hard_sigmoid"), GateActivation)
_ANY_CELL = (
    Parameter("cell", _one_of("gru", "lstm", "rnn"), Literal["rnn", "gru", "lstm"]),
    *_RECURRENCE,
    replace(_GATES, when=("cell", ("gru", "lstm"))),
)
_BIDIRECTIONAL = Parameter("bidirectional", _one_of(False), bool)
_BLOCKS = Parameter("blocks", Range(1, 3), _whole(1, 12))
_ATTENTION = (
    Parameter("heads", _one_of(2, 4), _whole(1, 32)),
    Parameter("attention_span", Range(2, 6), _whole(1, 250)),
    Parameter("expansion", Range(1, 2), _whole(1, 8)),
)

_START: Params = {
    "features": "rich",
    "lookback": 10,
    "batch_size": 512,
    "optimiser": "adam",
    "learning_rate": 0.005,
    "weight_decay": 0.1,
    "dropout": 0.0,
    "averaging": 0.2,
    "label": "ranked",
    "loss": "squared",
    "day_layers": 1,
    "activation": "relu",
    "width": 48,
    "batch_norm": True,
    "head_layers": 1,
    "head_units": 64,
    "conv_layers": 1,
    "filters": 32,
    "kernel": 3,
    "stride": 2,
    "pooling": "none",
    "pool_size": 2,
    "readout": "flatten",
    "lag_decay": 3.0,
    "cell": "gru",
    "recurrent_layers": 1,
    "units": 16,
    "cell_activation": "tanh",
    "gate_activation": "sigmoid",
    "bidirectional": False,
    "blocks": 1,
    "heads": 4,
    "attention_span": 4,
    "expansion": 2,
}
_MORE_REGULARISED: Params = {
    "learning_rate": 0.003,
    "weight_decay": 0.5,
    "dropout": 0.05,
    "batch_norm": False,
}


def _too_large(family: str, params: Params) -> str | None:
    window = Shape(int(params["lookback"]), _NOMINAL_FEATURES)
    count = count_parameters(architecture(family, params, outputs=1), window)
    if count <= _MOST_PARAMETERS:
        return None
    return f"it has about {count:,} weights, and the limit is {_MOST_PARAMETERS:,}; use narrower layers"


def _space(family: str, *own: Parameter, second_start: Params) -> Space:
    # A block adds to its input, so a dense layer must first bring the features to the block's width.
    day_layers = replace(_DAY_LAYERS, allowed=_whole(1, 8)) if _BLOCKS in own else _DAY_LAYERS
    parameters = (*_TRAINING, day_layers, *_DENSE, *own)
    return Space(
        family,
        TASKS,
        parameters,
        starts=(
            {parameter.name: _START[parameter.name] for parameter in parameters},
            _MORE_REGULARISED | second_start,
        ),
        budget=Budget("samples", top_rung=500_000, cpu_seconds=60.0),
        uses_gpu=True,
        # The order of returns is a fainter signal than their size, and takes more samples to learn.
        task_budgets={"rank": Budget("samples", top_rung=3_000_000, cpu_seconds=120.0)},
        conflict=partial(_too_large, family),
    )


SPACES: tuple[Space, ...] = (
    _space("mlp", _LAG_DECAY, second_start={"day_layers": 2, "width": 24}),
    _space("cnn", *_CONVOLUTION, *_READOUT, second_start={"conv_layers": 2, "width": 64}),
    _space("rnn", *_RECURRENCE, second_start={"units": 24, "width": 64}),
    _space("gru", *_RECURRENCE, _GATES, second_start={"units": 24, "width": 64}),
    _space("lstm", *_RECURRENCE, _GATES, second_start={"units": 24, "width": 64}),
    _space("birnn", *_ANY_CELL, second_start={"cell": "lstm", "units": 8, "width": 64}),
    _space("cnn-rnn", *_CONVOLUTION, *_ANY_CELL, _BIDIRECTIONAL, second_start={"units": 24, "width": 64}),
    _space("transformer", _BLOCKS, *_ATTENTION, second_start={"blocks": 2}),
    _space("resnet", _BLOCKS, _KERNEL, *_READOUT, second_start={"blocks": 3}),
)
