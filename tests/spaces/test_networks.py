from itertools import product

import pytest
from pydantic import TypeAdapter

from stocktune.spaces.architectures import architecture
from stocktune.spaces.dimensions import Choice
from stocktune.spaces.layers import Shape
from stocktune.spaces.networks import SPACES

SPACE = {space.family: space for space in SPACES}


def ends(searched):
    return searched.options if isinstance(searched, Choice) else (searched.low, searched.high)


@pytest.mark.parametrize("space", SPACES, ids=SPACE)
def test_starts_lie_in_the_space_and_the_space_is_allowed(space):
    assert list(space.starts[0]) == [parameter.name for parameter in space.parameters]
    for parameter in space.parameters:
        values = ends(parameter.searched)
        for value in values:
            TypeAdapter(parameter.allowed).validate_python(value, strict=True)
        for start in space.starts:
            value = (space.starts[0] | start)[parameter.name]
            assert value in values if isinstance(parameter.searched, Choice) else values[0] <= value <= values[1]
    assert all(set(start) <= set(space.starts[0]) for start in space.starts)


def test_a_name_has_one_range_in_all_families():
    ranges = {}
    for space in SPACES:
        for parameter in space.parameters:
            assert ranges.setdefault(parameter.name, parameter.searched) == parameter.searched


@pytest.mark.parametrize("family", ["cnn", "cnn-rnn", "resnet", "transformer"])
def test_every_stack_leaves_a_step_at_every_lookback(family):
    for lookback, depth, span, pooling in product([2, 3, 7, 20, 250], [1, 3, 8], [1, 2, 5], ["none", "max"]):
        sizes = {
            "conv_layers": depth,
            "blocks": depth,
            "kernel": span,
            "attention_span": span,
            "stride": span,
        }
        params = SPACE[family].starts[0] | sizes | {"lookback": lookback, "pooling": pooling}
        shape = Shape(lookback, 10)
        for layer in architecture(family, params, outputs=8):
            shape, _ = layer.plan(shape)
            assert shape.steps >= 1
        assert shape == (1, 8)


def test_a_network_too_large_for_memory_is_a_conflict():
    space = SPACE["mlp"]
    assert space.conflict(space.starts[0]) is None
    assert "weights" in space.conflict(space.starts[0] | {"lookback": 250, "width": 2048, "head_units": 2048})
