"""The 27 networks of Feng Xiaolong, "Chinese Stock Prediction Using Deep Neural Network" (2019)."""

from collections.abc import Iterator
from dataclasses import dataclass

from stocktune.spaces.dimensions import Params
from stocktune.spaces.layers import WHOLE_WINDOW, BatchNorm, Conv, Dense, Dropout, Layer, Pool, Recurrent

_WIDTH = 512


@dataclass(frozen=True)
class _Network:
    family: str
    day_layers: int = 1
    convolutions: tuple[tuple[int, int], ...] = ()  # filters, span
    pool: int = 0  # after each convolution; a network that ends with one pools the whole window there
    units: tuple[int, ...] = ()
    head: bool = False  # a dense layer before the output
    batch_norm: bool = False


def _cnn(filters: int, spans: tuple[int, ...], pool: int) -> _Network:
    return _Network("cnn", convolutions=tuple((filters, span) for span in spans), pool=pool)


def _recurrent(family: str, *units: int, batch_norm: bool = False) -> _Network:
    return _Network(family, units=units, head=True, batch_norm=batch_norm)


# The paper tells 19 from 21, and 20 from 22, by their inputs and outputs alone.
_NETWORKS = {
    1: _recurrent("lstm", 32, 64),
    2: _recurrent("birnn", 32),
    3: _Network("mlp", day_layers=6),
    4: _Network("mlp", day_layers=3),
    5: _Network("mlp", day_layers=0, head=True),
    6: _Network("mlp"),
    7: _cnn(32, (5, 3), pool=5),
    8: _cnn(128, (3, 3), pool=5),
    9: _cnn(512, (3, 3), pool=5),
    10: _cnn(1024, (5, 3), pool=5),
    11: _cnn(32, (3, 3, 3), pool=2),
    12: _cnn(128, (3, 3, 3), pool=2),
    13: _cnn(512, (3, 3, 3), pool=2),
    14: _recurrent("gru", 32),
    15: _recurrent("rnn", 32),
    16: _recurrent("lstm", 32),
    17: _recurrent("lstm", 32, 32),
    18: _recurrent("birnn", 32, 32),
    19: _recurrent("lstm", *4 * [32]),
    20: _recurrent("birnn", *4 * [32]),
    21: _recurrent("lstm", *4 * [32]),
    22: _recurrent("birnn", *4 * [32]),
    23: _recurrent("birnn", *8 * [32]),
    24: _recurrent("birnn", *8 * [128]),
    25: _Network("cnn-rnn", convolutions=((1024, 5),), pool=5, units=(32,)),
    26: _recurrent("lstm", *4 * [32], batch_norm=True),
    27: _recurrent("birnn", *4 * [32], batch_norm=True),
}


def published(number: int) -> tuple[str, Params]:
    """The family of the paper's network `number`, and the parameters that it was trained with."""
    network = _NETWORKS[number]
    params: Params = {
        "network": number,
        "features": "paper",
        "lookback": 20,
        "batch_size": 1024,
        "optimiser": "rmsprop",
        "learning_rate": 0.001,
        "weight_decay": 0.0,
        "averaging": 0.0,
        "dropout": 0.5,
        "activation": "relu",
    }
    if network.units:
        params["cell_activation"] = "tanh"
    if network.units and network.family != "rnn":
        params["gate_activation"] = "sigmoid"
    return network.family, params


def published_layers(params: Params) -> Iterator[Layer]:
    """The hidden layers of the network that `params` names."""
    network = _NETWORKS[int(params["network"])]
    activation = str(params["activation"])
    norm: list[Layer] = [BatchNorm()] * network.batch_norm
    dropout = Dropout(float(params["dropout"]))
    for _ in range(network.day_layers):
        yield from (Dense(_WIDTH, activation), *norm, dropout)
    for place, (filters, span) in enumerate(network.convolutions, 1):
        ends_network = place == len(network.convolutions) and not network.units
        yield Conv(filters, span, activation)
        yield Pool(WHOLE_WINDOW if ends_network else network.pool, drops_newest=True)
    bidirectional = network.family in ("birnn", "cnn-rnn")
    for place, units in enumerate(network.units, 1):
        yield Recurrent(
            "lstm" if bidirectional else network.family,
            units,
            str(params["cell_activation"]),
            str(params.get("gate_activation", "sigmoid")),
            bidirectional,
            sequences=place < len(network.units),
        )
        yield from norm
    if network.head:
        yield from (Dense(_WIDTH, activation, flatten=True), *norm, dropout)
