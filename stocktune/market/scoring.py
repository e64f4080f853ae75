"""Scoring a forecast on a period."""

import numpy as np

from stocktune.market.days import centred_ranks
from stocktune.market.figures import BASIS_POINT, DAILY, Evaluation, summarise
from stocktune.market.labels import scores_of
from stocktune.market.periods import Period
from stocktune.market.trading import trade
from stocktune.spec import Task

_LEAST_PROBABILITY = 1e-7


def evaluate(outputs: np.ndarray, task: Task, period: Period, cost_bp: float) -> Evaluation:
    """`outputs` are finite class probabilities (rows, classes), or for `rank` scores (rows,)."""
    daily = _blank(period)
    scores = scores_of(outputs, task, period.labels)
    daily["rank_ic"] = rank_ics(scores, period)
    trades = trade(scores, period)
    daily["long"], daily["short"], daily["spread"] = trades.long, trades.short, trades.long + trades.short
    daily["feasible"], daily["turnover"] = trades.feasible, trades.turnover
    daily["net"] = trades.feasible - trades.turnover * cost_bp * BASIS_POINT

    stocks = period.earned.shape[1]
    if task == "rank":
        return Evaluation(stocks, daily)
    return Evaluation(stocks, daily, _classify(outputs, period.classes[task], period.day, daily))


def figure(name: str, outputs: np.ndarray, task: Task, period: Period, cost_bp: float) -> float | None:
    """One figure of `evaluate`, without the work that it does not need."""
    daily = _blank(period)
    if name == "rank_ic":
        daily[name] = rank_ics(scores_of(outputs, task, period.labels), period)
    elif name in ("log_loss", "accuracy"):
        _classify(outputs, period.classes[task], period.day, daily)
    else:
        daily = evaluate(outputs, task, period, cost_bp).daily
    return summarise(daily)[name]


def rank_ics(scores: np.ndarray, period: Period) -> np.ndarray:
    """(days,) Spearman correlations with the target; NaN where either side is constant."""
    correlations = np.full(len(period.dates), np.nan)
    for day, (_, known, actual) in enumerate(period.cross_sections):
        if len(known) > 1:
            forecast = centred_ranks(scores[known]).astype(np.float64)
            size = np.sqrt((forecast * forecast).sum() * np.square(actual, dtype=np.float64).sum())
            if size > 0:
                correlations[day] = (forecast * actual).sum() / size
    return correlations


def _blank(period: Period) -> np.ndarray:
    daily = np.empty(len(period.dates), DAILY)
    for name in DAILY.names or ():
        daily[name] = period.dates if name == "date" else np.nan
    return daily


def _classify(probabilities: np.ndarray, actual: np.ndarray, day: np.ndarray, daily: np.ndarray) -> np.ndarray:
    """Fills in the classification columns of `daily`, and returns the confusion matrix."""
    labelled = np.flatnonzero(actual >= 0)
    actual, day, count = actual[labelled].astype(np.intp), day[labelled], probabilities.shape[1]
    forecast = probabilities.argmax(axis=1)[labelled]
    daily["labelled"] = np.bincount(day, minlength=len(daily))
    per_row = {
        "log_loss": -np.log(np.maximum(probabilities[labelled, actual], _LEAST_PROBABILITY), dtype=np.float64),
        "accuracy": forecast == actual,
        "majority": actual == np.bincount(actual, minlength=count).argmax(),
    }
    with np.errstate(invalid="ignore"):
        for name, values in per_row.items():
            daily[name] = np.bincount(day, values, len(daily)) / daily["labelled"]
    return np.bincount(actual * count + forecast, minlength=count**2).reshape(count, count)
