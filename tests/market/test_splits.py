import numpy as np
import pytest

from stocktune.errors import InputError
from stocktune.market.splits import Split, split_days
from stocktune.spec import SplitSpec

CALENDAR = np.arange("2020-01-01", "2022-09-27", dtype="datetime64[D]")  # 1,000 days


def test_the_default_is_70_15_15_less_two_days_before_each_boundary():
    assert split_days(CALENDAR, SplitSpec(), 1) == Split(range(698), range(700, 848), range(850, 998))


def test_the_gap_follows_the_horizon():
    spec = SplitSpec(start="2020-02-01", validation="2021-01-01", test="2022-01-01")
    split = split_days(CALENDAR, spec, 5)
    ends = [str(CALENDAR[days[end]]) for days in vars(split).values() for end in (0, -1)]
    assert ends == ["2020-02-01", "2020-12-25", "2021-01-01", "2021-12-25", "2022-01-01", "2022-09-20"]


@pytest.mark.parametrize(
    ("dates", "period"), [({"test": "2030-01-01"}, "test"), ({"validation": "2019-01-01"}, "training")]
)
def test_too_few_days_names_the_period(dates, period):
    with pytest.raises(InputError, match=f"the {period} period has 0 .* 2020-01-01 to 2022-09-26"):
        split_days(CALENDAR, SplitSpec(**dates), 1)
