"""Scoring anyone's forecasts against bars."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.market.bars import Bars
from stocktune.market.periods import Outcomes
from stocktune.market.reading import match_codes, read_market, read_scores
from stocktune.market.scoring import evaluate
from stocktune.spec import SpecSource, load_spec, take_frames


def score(
    predictions: str | PathLike[str] | pd.DataFrame, spec: SpecSource | None = None, **flags: Any
) -> pd.DataFrame:
    """One row of figures for `date, code, score` predictions. `flags` give `bars`, and may give `horizon`
    and `cost_bp`. `unscored` counts predictions for no traded row, or whose outcome is not known yet."""
    frames = take_frames(flags)
    settings = load_spec(spec, **flags)
    forecast = read_scores(predictions, settings.data.date_order)
    bars = read_market(settings.data.model_copy(update={"sectors": None, "options": None}), None, frames).bars
    row = _rows_of(forecast, bars)
    scored = np.flatnonzero((row >= 0) & (bars.day[row] + 1 + settings.labels.horizon < len(bars.calendar)))
    if not len(scored):
        raise InputError(
            f"None of the predictions ({forecast['date'].min():%Y-%m-%d} to {forecast['date'].max():%Y-%m-%d}, such "
            f"as {forecast['code'].iloc[0]}) has an outcome in the bars ({bars.calendar[0]} to {bars.calendar[-1]}, "
            f"such as {bars.codes[0]}). Each needs its own day and the {settings.labels.horizon + 1} after it."
        )
    scored = scored[np.argsort(row[scored])]
    period = Outcomes(bars, settings.labels).period(row[scored])
    figures = evaluate(forecast["score"].to_numpy()[scored], "rank", period, settings.trading.cost_bp).figures
    shown = {name: value for name, value in figures.items() if name not in ("log_loss", "accuracy", "majority")}
    return pd.DataFrame([{"days": None, **shown, "unscored": len(forecast) - len(scored)}])


def _rows_of(forecast: pd.DataFrame, bars: Bars) -> np.ndarray:
    """Each prediction's row of the bars, or -1."""
    spelling, spellings = pd.factorize(forecast["code"])
    stock = match_codes(list(spellings), bars.codes)[spelling]
    day = pd.Index(bars.calendar).get_indexer(forecast["date"])
    keys = bars.stock.astype(np.int64) * len(bars.calendar) + bars.day
    wanted = np.where((stock >= 0) & (day >= 0), stock * len(bars.calendar) + day, -1)
    row = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[row] == wanted, row, -1)
