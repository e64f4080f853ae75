"""Training, validation and test periods, by date."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from stocktune.errors import InputError
from stocktune.spec import SplitSpec

_FEWEST_DAYS = {"training": 30, "validation": 10, "test": 10}


@dataclass(frozen=True)
class Split:
    """Indices into the calendar. No label of one period reaches into the next."""

    training: range
    validation: range
    test: range


def split_days(calendar: np.ndarray, spec: SplitSpec, horizon: int) -> Split:
    """Cut a calendar that already stops at `spec.end`. Dates left out divide the days 70/15/15."""

    def index_of(day: date) -> int:
        return int(np.searchsorted(calendar, np.datetime64(day)))

    end = len(calendar)
    start = index_of(spec.start) if spec.start else 0
    if spec.validation:
        validation = index_of(spec.validation)
        test = index_of(spec.test) if spec.test else (validation + end) // 2
    else:
        test = index_of(spec.test) if spec.test else start + round((end - start) * 0.85)
        validation = start + round((test - start) * 70 / 85)

    # A position is entered a day after the forecast and held for `horizon` days. Windows only look
    # back, so no lookback can carry a later period into an earlier one.
    purged = horizon + 1
    split = Split(range(start, validation - purged), range(validation, test - purged), range(test, end - purged))
    for name, fewest in _FEWEST_DAYS.items():
        days = len(getattr(split, name))
        if days < fewest * horizon:
            raise InputError(
                f"Too few days: the {name} period has {days} with a label and needs {fewest * horizon}. "
                f"The bars hold {end} trading days, from {calendar[0]} to {calendar[-1]}. "
                "Add history, or move --start, --validation, --test or --end."
            )
    return split
