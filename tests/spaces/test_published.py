import pytest

from stocktune.spaces.architectures import architecture
from stocktune.spaces.layers import Shape, count_parameters
from stocktune.spaces.networks import SPACES
from stocktune.spaces.published import published

# As the paper reports them: for 11 inputs and 8 outputs, except 21 (3 inputs), 20 and 24 (1 output).
COUNTS = [
    138120, 183048, 1401352, 613384, 117256, 88072, 91464, 253192, 1584136,
    5783560, 61800, 302472, 2371080, 79464, 44584, 96904, 105224, 207880,
    121864, 253953, 117768, 257544, 356872, 3554305, 2899720, 126472, 262664,
]  # fmt: skip


@pytest.mark.parametrize(("number", "count"), list(enumerate(COUNTS, 1)))
def test_parameter_counts_are_the_papers(number, count):
    layers = architecture(*published(number), outputs=1 if number in (20, 24) else 8)
    assert count_parameters(layers, Shape(20, 3 if number == 21 else 11)) == count


def test_a_spec_can_override_any_setting_by_its_name_in_the_family():
    spaces = {space.family: space for space in SPACES}
    for number in range(1, 28):
        family, params = published(number)
        assert set(params) - {"network"} <= {parameter.name for parameter in spaces[family].parameters}
        assert spaces[family].conflict(params) is None
