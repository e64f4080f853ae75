"""A market made ready for a search."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stocktune.errors import InputError
from stocktune.market.bars import Bars, Market
from stocktune.market.encoding import Encoding, fit_panel
from stocktune.market.panel import Examples, Panel
from stocktune.market.periods import Outcomes, Period, fewer_days, fewer_stocks
from stocktune.market.splits import Split, split_days
from stocktune.spec import Spec, Task

FEWEST_STOCKS = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """All that a trial is given. The test period's labels are not in it."""

    panel: Panel
    examples: dict[Task, Examples]
    validation: Period
    rung_validation: dict[Task, Period]  # the part that rungs are scored on; `validation` itself when small


@dataclass(frozen=True, eq=False)
class Prepared:
    dataset: Dataset
    test: Period
    split: Split
    encoding: Encoding


def prepare(market: Market, spec: Spec, tasks: Iterable[Task], feature_sets: Iterable[str]) -> Prepared:
    bars = market.bars
    split = split_days(bars.calendar, spec.split, spec.labels.horizon)
    _require_stocks(bars, split)
    outcomes = Outcomes(bars, spec.labels)
    training_rows = bars.rows_on(split.training)
    validation = outcomes.period(bars.rows_on(split.validation))

    examples, rung_validation = {}, {}
    for task in tasks:
        labels = (outcomes.target if task == "rank" else outcomes.classes[task])[training_rows]
        known = ~np.isnan(labels) if task == "rank" else labels >= 0
        examples[task] = Examples(training_rows[known], labels[known])
        if not known.any() or labels[known].min() == labels[known].max():
            raise InputError(f"Nothing to learn for {task}: no two training rows differ in their label.")
        rows = (fewer_days if task == "rank" else fewer_stocks)(bars, validation.rows)
        rung_validation[task] = validation if len(rows) == len(validation.rows) else outcomes.period(rows)

    test = outcomes.period(bars.rows_on(split.test))
    panel, encoding = fit_panel(market, split.training, feature_sets)
    return Prepared(Dataset(panel, examples, validation, rung_validation), test, split, encoding)


def _require_stocks(bars: Bars, split: Split) -> None:
    stocks_by_day = np.bincount(bars.day, minlength=len(bars.calendar))
    for name, days in vars(split).items():
        usual = int(np.median(stocks_by_day[days.start : days.stop]))
        if usual < FEWEST_STOCKS:
            raise InputError(
                f"Too few stocks: a usual day of the {name} period has {usual}, and ranking them needs "
                f"{FEWEST_STOCKS}. Add stocks, or choose dates on which more of them traded."
            )
