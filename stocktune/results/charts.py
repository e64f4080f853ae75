"""The report's charts, as the plain JSON that plotly.js draws."""

import html
import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import Any

import numpy as np
import pandas as pd

from stocktune.results.columns import read_frame
from stocktune.results.compare import pareto_score
from stocktune.results.export import cells
from stocktune.results.parameters import importances
from stocktune.results.ranking import is_minimized
from stocktune.results.reader import read_evaluations, read_meta

_PALETTE = (
    "#2563eb",
    "#ea580c",
    "#059669",
    "#9333ea",
    "#db2777",
    "#0891b2",
    "#a16207",
    "#64748b",
    "#dc2626",
    "#65a30d",
    "#1e1b4b",
    "#eab308",
)
_GAP = np.array(None)
_INK = "#111827"
_PARAMETERS_SHOWN = 12
_PERIODS = {"val": "validation", "test": "test"}
_UPRIGHT = {"yref": "paper", "y0": 0, "y1": 1}
_LOGARITHMIC = {"type": "log", "minorloglabels": "complete", "exponentformat": "SI", "dtick": "D2"}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    traces: list[dict[str, Any]]
    layout: dict[str, Any]


class TaskCharts:
    def __init__(self, connection: sqlite3.Connection, trials: pd.DataFrame) -> None:
        """`trials` are all those of one task, best first; there is at least one."""
        self._connection, self._trials = connection, trials
        self._task, self._metric = trials["task"].iloc[0], trials["metric"].iloc[0]
        self._minimized = is_minimized(connection, self._task)
        self._colours = dict(zip(sorted(set(trials["family"])), cycle(_PALETTE)))
        self._complete = trials[(trials["status"] == "complete") & trials["objective"].notna()]

    def __iter__(self) -> Iterator[Chart]:
        studies = self._connection.execute(
            "SELECT study, unit, checks, rungs FROM studies WHERE task = ? ORDER BY study", (self._task,)
        ).fetchall()
        for study, unit, checks, rungs in studies:
            yield from self._curves(study, unit, [json.loads(checks)[step - 1] for step in json.loads(rungs)])
        if len(self._complete):
            yield from self._spreads()
            yield self._progress()
            yield self._pareto()
        for study, *_ in studies:
            yield from self._importance(study)
        if len(self._complete):
            yield from self._confusions()

    def _curves(self, study: str, unit: str, rungs: list[int]) -> Iterator[Chart]:
        of_study = "WHERE trial IN (SELECT trial FROM trials WHERE study = ?) AND objective IS NOT NULL"
        steps = read_frame(self._connection, "steps", f"{of_study} ORDER BY trial, step", (study,))
        steps = steps[["trial", "work", "objective"]].merge(self._trials[["trial", "family", "reason"]])
        if not len(steps):
            return
        traces = []
        for family, rows in steps.groupby("family"):
            breaks = np.flatnonzero(np.diff(rows["trial"].to_numpy(int))) + 1  # a gap starts a new line
            x, y, text = (
                np.insert(np.array(cells(rows[name]), object), breaks, _GAP).tolist()
                for name in ("work", "objective", "trial")
            )
            traces.append(
                self._of_family(family, x=x, y=y, text=text, mode="lines+markers", opacity=0.7, line={"width": 1})
                | {"marker": {"size": 3, "color": self._colours[family]}}
            )
        last = steps.drop_duplicates("trial", keep="last")
        stops = last[last["reason"].fillna("").str.startswith("ASHA")]
        cross = {"symbol": "x-thin", "size": 6, "line": {"width": 1, "color": _INK}}
        traces.append(_points(stops, "work", "objective") | {"name": "stopped by ASHA", "marker": cross})
        layout = _axes(unit, self._metric, x=_LOGARITHMIC, y=self._without_outliers(steps["objective"]))
        layout["shapes"] = [_dotted(x0=work, x1=work, **_UPRIGHT) for work in rungs]
        caption = "Each line is a trial, on the rungs' part of the validation period. Dotted lines are rungs."
        yield Chart(f"Learning curves: {study}", caption, traces, layout)

    def _progress(self) -> Chart:
        ended = self._trials.dropna(subset="cpu_seconds").sort_values(["ended_at", "trial"])
        ended = ended.assign(spent=ended["cpu_seconds"].cumsum())
        complete = ended[ended["trial"].isin(self._complete["trial"])]
        best = cells(complete["objective"].cummin() if self._minimized else complete["objective"].cummax())
        x = cells(complete["spent"]) + cells(ended["spent"].tail(1))
        line = {"x": x, "y": best + best[-1:], "mode": "lines", "line": {"shape": "hv", "color": _INK}}
        traces = [line | {"name": "best so far"}, *self._scatter(complete, "spent", "objective")]
        layout = _axes("CPU seconds spent on the task", f"validation {self._metric}")
        return Chart("Best score against CPU time", "Complete trials, in the order they ended.", traces, layout)

    def _pareto(self) -> Chart:
        score = pareto_score(self._task)
        rows = self._complete.dropna(subset=["cpu_seconds", score]).sort_values("cpu_seconds")
        line = {"x": cells(rows["cpu_seconds"]), "y": cells(rows[score].cummax()), "name": "front"}
        traces = [line | {"mode": "lines", "line": {"shape": "hv", "color": _INK}}]
        layout = _axes("CPU seconds of the trial", score.replace("val_", "validation "), x=_LOGARITHMIC)
        if self._task != "rank":
            layout["yaxis"]["tickformat"] = ".1%"
            dotted = {"mode": "lines", "line": {"dash": "dot", "color": "#6b7280"}, "name": "majority rate"}
            traces.append({"x": cells(rows["cpu_seconds"]), "y": cells(rows["val_majority"]), **dotted})
        traces += self._scatter(rows, "cpu_seconds", score)
        return Chart("Pareto front", "Complete trials, and the best score that each cost bought.", traces, layout)

    def _importance(self, study: str) -> Iterator[Chart]:
        shares = list(importances(self._connection, study).items())[:_PARAMETERS_SHOWN][::-1]
        if shares:
            names, values = zip(*shares, strict=True)
            bars = {"type": "bar", "orientation": "h", "marker": {"color": _PALETTE[0]}}
            yield Chart(
                f"Parameter importance: {study}",
                "The share of the variation in first-rung ranks that each parameter explains alone.",
                [bars | {"x": values, "y": [_text(name) for name in names]}],
                _axes(
                    "",
                    "",
                    x={"tickformat": ".0%", "rangemode": "nonnegative"},
                    y={"type": "category", "dtick": 1},
                ),
            )

    def _spreads(self) -> Iterator[Chart]:
        winner, family = int(self._complete["trial"].iloc[0]), self._complete["family"].iloc[0]
        found = [read_evaluations(self._connection, period, [winner]).get(winner) for period in _PERIODS]
        series = [each.daily for each in found if each]
        if not series:
            return
        daily = pd.DataFrame(np.concatenate(series))
        days = daily["date"].dt.strftime("%Y-%m-%d").tolist()
        shade = {"type": "rect", "fillcolor": "#2563eb", "opacity": 0.07, "line": {"width": 0}, **_UPRIGHT}
        shapes = [shade | {"x0": days[len(series[0])], "x1": days[-1]}] if len(series) > 1 else []
        who = f"Trial {winner} ({family}), long less short."
        caption = f"{who} It was chosen on validation{'; the test period is shaded' if shapes else ''}."
        lines = [
            {
                "x": days,
                "y": cells(daily[name].fillna(0).cumsum()),
                "name": label,
                "mode": "lines",
                "line": {"color": colour},
            }
            for name, label, colour in (("spread", "gross", _PALETTE[0]), ("net", "after costs", _PALETTE[1]))
        ]
        bars = [{"type": "bar", "x": days, "y": cells(daily["spread"]), "marker": {"color": _PALETTE[0]}}]
        for title, traces in (("Cumulative spread", lines), ("Daily spread", bars)):
            layout = _axes("", "of one leg's capital", y={"tickformat": ".1~%"})
            yield Chart(title, caption, traces, layout | {"shapes": shapes, "bargap": 0})

    def _confusions(self) -> Iterator[Chart]:
        winner = int(self._complete["trial"].iloc[0])
        for period, name in _PERIODS.items():
            found = read_evaluations(self._connection, period, [winner]).get(winner)
            if found is None or found.confusion is None:
                continue
            classes = _class_names(self._task, read_meta(self._connection, "spec")["labels"])
            shares = found.confusion / np.maximum(found.confusion.sum(axis=1, keepdims=True), 1)
            grid = {"type": "heatmap", "x": classes, "y": classes, "z": shares.tolist(), "zmin": 0, "zmax": 1}
            look = {
                "colorscale": [[0, "#f8fafc"], [1, _PALETTE[0]]],
                "showscale": False,
                "hoverinfo": "x+y+text",
            }
            counts = {"text": found.confusion.tolist(), "texttemplate": "%{text:,}"}
            yield Chart(
                f"Confusion matrix: {name}",
                f"Trial {winner}. Counts of stock-days, shaded by their share of the row.",
                [grid | look | counts],
                _axes("forecast", "actual", x={"type": "category"}, y={"type": "category"}),
            )

    def _scatter(self, rows: pd.DataFrame, x: str, y: str) -> list[dict[str, Any]]:
        return [self._of_family(family, **_points(found, x, y)) for family, found in rows.groupby("family")]

    def _of_family(self, family: Any, **trace: Any) -> dict[str, Any]:
        marker = {"color": self._colours[family], "size": 8}
        return {"name": _text(family), "marker": marker, "hovertemplate": "trial %{text}: %{y:.4f}", **trace}

    def _without_outliers(self, objectives: pd.Series) -> dict[str, Any]:
        """A few trials that barely trained would otherwise flatten all the rest."""
        low, high = objectives.quantile([0, 0.9] if self._minimized else [0.05, 1]).tolist()
        margin = (high - low) * 0.08
        return {"range": [low - margin, high + margin]} if len(objectives) >= 40 and 0 < margin < np.inf else {}


def _points(rows: pd.DataFrame, x: str, y: str) -> dict[str, Any]:
    return {"x": cells(rows[x]), "y": cells(rows[y]), "text": cells(rows["trial"]), "mode": "markers"}


def _axes(across: str, up: str, x: dict[str, Any] | None = None, y: dict[str, Any] | None = None) -> dict[str, Any]:
    def axis(title: str, more: dict[str, Any] | None) -> dict[str, Any]:
        return {
            "title": {"text": _text(title.replace("_", " ")), "standoff": 8},
            "automargin": True,
            **(more or {}),
        }

    return {"xaxis": axis(across, x), "yaxis": axis(up, y)}


def _dotted(**ends: Any) -> dict[str, Any]:
    return {"type": "line", "line": {"dash": "dot", "width": 1, "color": "#9ca3af"}, **ends}


def _class_names(task: str, labels: dict[str, Any]) -> list[str]:
    if task == "binary":
        return ["no rise", "rise"]
    edges = [f"{100 * edge:g}" for edge in labels["edges"]]
    return [
        f"below {edges[0]}%",
        *(f"{low} to {high}%" for low, high in pairwise(edges)),
        f"above {edges[-1]}%",
    ]


def _text(text: str) -> str:
    """Plotly reads tags, links included, in any label."""
    return html.escape(text, quote=False)
