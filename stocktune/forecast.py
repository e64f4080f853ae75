"""A stored model applied to new bars."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date
from operator import index
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.locations import redacted
from stocktune.market.bars import OPTION_COLUMNS, Bars, Market
from stocktune.market.dataset import FEWEST_STOCKS
from stocktune.market.days import by_day, stable_sort
from stocktune.market.encoding import Encoding, apply_panel
from stocktune.market.feature_sets import FEATURE_SETS
from stocktune.market.groups import Groups, sector_members
from stocktune.market.labels import scores_of
from stocktune.market.reading import match_codes, read_market
from stocktune.results.ranking import metrics, ranked_trials
from stocktune.results.reader import open_run, read_meta
from stocktune.results.run import Run
from stocktune.results.schema import ENSEMBLE
from stocktune.spaces.registry import SPACES
from stocktune.spec import load_spec, parse_day, take_frames
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.outputs import Forecaster, blend, comparable
from stocktune.trainables.registry import Family, load_families

Input: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class _Model:
    recipe: Recipe
    weights: bytes


def predict(
    run: Run | str | PathLike[str],
    bars: Input,
    *,
    sectors: Input | None = None,
    options: Input | None = None,
    trial: int | None = None,
    task: str | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    plugins: Any = None,
) -> pd.DataFrame:
    """`date, code, score, rank` (0 is best) for each stock that traded from `start` to `end`.

    The default is the last day, with the best model of `task`: by default `rank`, if the run has it.
    The trial used is `attrs["trial"]`.
    """
    run = run.location if isinstance(run, Run) else run
    with closing(open_run(run)) as connection:
        stored_spec, encoding = (
            read_meta(connection, "spec"),
            Encoding.from_json(read_meta(connection, "encoding")),
        )
        searched_from = read_meta(connection, "data")["first"]
        trial = _best_trial(connection, task) if trial is None else index(trial)
        members = _members(connection, trial)
        models = {member: _model(connection, member) for member in members}
    stored_spec["data"] |= {"sectors": None, "options": None}
    flags = {"bars": bars, "sectors": sectors, "options": options, "plugins": plugins}
    frames = take_frames(flags)
    spec = load_spec(stored_spec, **flags)
    recipes = [model.recipe for model in models.values()]
    families = load_families(() if all(each.family in SPACES for each in recipes) else spec.search.plugins)
    for recipe in recipes:
        if recipe.family not in families:
            raise InputError(f'No plugin defines the family "{recipe.family}". Give its file with --plugins.')

    market = read_market(spec.data, parse_day(end, "--to"), frames)
    rows = _rows_from(market.bars, parse_day(start, "--from"))
    _require_history(market.bars, rows, recipes, searched_from)
    _require_peers(market.bars, rows, recipes, families)
    encoding = Encoding(
        {recipe.feature_set: encoding.scalers[recipe.feature_set] for recipe in recipes},
        _groups_for(market, encoding.groups),
    )
    market = _with_needed_options(market, encoding, rows)
    panel = apply_panel(market, encoding, _first_day_read(market.bars, rows, recipes))

    outputs, task, day = {}, recipes[0].task, panel.day[rows]
    for member, model in models.items():
        learner = families[model.recipe.family].learner_class()(model.recipe, panel, Hardware())
        try:
            learner.load(model.weights)
        except Exception as error:  # each framework and plugin has its own errors for bad bytes
            raise InputError(
                f"{redacted(str(run))}: the stored model of trial {member} cannot be loaded ({type(error).__name__}). "
                "If the run is damaged, restore a copy; if its plugin has changed, give the old one with --plugins."
            ) from error
        outputs[member] = Forecaster(learner, rows)()
        if len(members) > 1:
            outputs[member] = comparable(outputs[member], task, day)
    scores = scores_of(blend([outputs[member] for member in members]), task, spec.labels)
    forecast = _ranked(market.bars, rows, scores)
    forecast.attrs["trial"] = trial
    return forecast


def jpx_layout(forecast: pd.DataFrame) -> pd.DataFrame:
    """A forecast as a submission to the JPX competition."""
    columns = {"date": "Date", "code": "SecuritiesCode", "rank": "Rank"}
    return forecast.sort_values(["date", "code"], ignore_index=True)[list(columns)].rename(columns=columns)


def _best_trial(connection: sqlite3.Connection, task: str | None) -> int:
    tasks = list(metrics(connection))
    if task is not None and task not in tasks:
        raise InputError(f'This run has no task "{task}". It has: {", ".join(tasks)}.')
    usable = _usable(connection)
    for each in [task] if task else sorted(tasks, key=lambda name: name != "rank"):
        for trial in ranked_trials(connection, each):
            if trial in usable:
                return trial
    raise InputError("This run has no stored model yet. Wait for a trial to complete, or resume the search.")


def _usable(connection: sqlite3.Connection) -> list[int]:
    sql = "SELECT trial FROM models UNION SELECT trial FROM trials WHERE family = ? ORDER BY trial"
    return [trial for (trial,) in connection.execute(sql, (ENSEMBLE,))]


def _members(connection: sqlite3.Connection, trial: int) -> list[int]:
    if trial not in (usable := _usable(connection)):
        kept = ", ".join(map(str, usable)) or "none yet"
        raise InputError(f"Trial {trial} has no stored model. A run keeps the best of each task and family: {kept}.")
    family, params = connection.execute("SELECT family, params FROM trials WHERE trial = ?", (trial,)).fetchone()
    return [int(member) for member in json.loads(params)["members"].split(",")] if family == ENSEMBLE else [trial]


def _model(connection: sqlite3.Connection, trial: int) -> _Model:
    sql = "SELECT task, family, params, seed, weights FROM trials JOIN models USING (trial) WHERE trial = ?"
    task, family, params, seed, weights = connection.execute(sql, (trial,)).fetchone()
    return _Model(Recipe(task, family, json.loads(params), seed), weights)


def _rows_from(bars: Bars, start: date | None) -> np.ndarray:
    first_day = len(bars.calendar) - 1 if start is None else np.searchsorted(bars.calendar, np.datetime64(start))
    if first_day == len(bars.calendar):
        raise InputError(f"--from {start} is after the last day to forecast from, {bars.calendar[-1]}.")
    return np.flatnonzero(bars.day >= first_day)


def _require_history(bars: Bars, rows: np.ndarray, recipes: list[Recipe], searched_from: str) -> None:
    """On a short export every stock would pass for a new listing, and be scored as one."""
    needed = max(
        max(FEATURE_SETS[each.feature_set].history_days, int(each.params.get("lookback", 1))) for each in recipes
    )
    first_day = int(bars.day[rows].min())
    if first_day + 1 < needed and bars.calendar[0] > np.datetime64(searched_from):
        raise InputError(
            f"Too little history: this model reads {needed} trading days up to {bars.calendar[first_day]}, and the "
            f"bars hold {first_day + 1}. Give earlier bars too; those from {searched_from} on are always enough."
        )


def _require_peers(bars: Bars, rows: np.ndarray, recipes: list[Recipe], families: dict[str, Family]) -> None:
    compares = bars.extras or any(
        FEATURE_SETS[each.feature_set].ranked or families[each.family].space.compares_stocks for each in recipes
    )
    usual = int(np.median(np.unique_counts(bars.day[rows]).counts))
    if compares and usual < FEWEST_STOCKS:
        raise InputError(
            f"Too few stocks: this model compares each stock with the day's others, and a usual day has {usual}, "
            f"under {FEWEST_STOCKS}. Give the whole market, and pick your stocks from the forecast."
        )


def _groups_for(market: Market, stored: Groups) -> Groups:
    """The groups that the model knew, under today's spelling of the codes. New sectors place new stocks."""
    codes = market.bars.codes
    fresh = [] if stored.clustered else list(sector_members(market).values())
    members = {}
    for place, (way, group_of) in enumerate(stored.members.items()):
        matches = zip(match_codes(list(group_of), codes), group_of.values(), strict=True)
        known = {str(codes[stock]): group for stock, group in matches if stock >= 0}
        members[way] = (fresh[place] if place < len(fresh) else {}) | known
    return replace(stored, members=members)


def _with_needed_options(market: Market, encoding: Encoding, rows: np.ndarray) -> Market:
    if not any(set(OPTION_COLUMNS) <= set(scaler.names) for scaler in encoding.scalers.values()):
        return replace(market, options=None)
    if market.options is None or np.isnan(market.options[market.bars.day[rows].min() :]).all():
        raise InputError("This model reads index options. Give --options for the days to forecast from.")
    return market


def _first_day_read(bars: Bars, rows: np.ndarray, recipes: list[Recipe]) -> int:
    """No model reads features of an earlier day, so those need not be computed."""
    smoothing, lookback = (max(int(each.params.get(name, 1)) for each in recipes) for name in ("smoothing", "lookback"))
    predicted = np.flatnonzero(bars.day > bars.day[rows].min() - smoothing)
    return int(bars.day[np.maximum(predicted - lookback + 1, bars.bounds[bars.stock[predicted]])].min())


def _ranked(bars: Bars, rows: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    """By date and then best first, ties by code."""
    days = [today[stable_sort(-scores[today])[0]] for today in by_day(bars.day[rows])]
    order = np.concatenate(days)
    return pd.DataFrame(
        {
            "date": bars.calendar[bars.day[rows[order]]],
            "code": pd.array(bars.codes, dtype="str").take(bars.stock[rows[order]]),
            "score": scores[order],
            "rank": np.concatenate([np.arange(len(today)) for today in days]),
        }
    )
