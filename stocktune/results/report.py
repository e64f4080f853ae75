"""One HTML page about a run, with everything that it needs inside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from stocktune.results.charts import TaskCharts
from stocktune.results.columns import formatted
from stocktune.results.compare import compare
from stocktune.results.detail import by_year
from stocktune.results.export import cells, destination, replacing
from stocktune.results.pool import OpenRun
from stocktune.results.reader import Location, read_meta
from stocktune.results.schema import ENSEMBLE
from stocktune.results.selection import TITLES, TRADING, for_people, section_columns, verdict_figures
from stocktune.results.top import top

_TRIALS_LISTED = 500


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[tuple[tuple[str, float | None], ...]]  # each cell's text, and its number if it is one
    notes: list[str]


def write_report(run: OpenRun, out: Location) -> Path:
    path = destination(out, (".html", ".htm"))
    trials, compared = top([run], None, None, None, None, None), compare([run], "family", None)
    tried = trials[trials["family"] != ENSEMBLE]
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("report.html").render(
        name=PurePath(run.name).name or run.name,
        data=read_meta(run.connection, "data"),
        state=read_meta(run.connection, "state"),
        statuses=tried["status"].value_counts().to_dict(),
        cpu_seconds=tried["cpu_seconds"].sum(),
        tasks=[_task(run, rows, trials[trials["task"] == task]) for task, rows in compared.groupby("task")],
        plotly=get_plotlyjs(),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _task(run: OpenRun, compared: pd.DataFrame, trials: pd.DataFrame) -> dict[str, Any]:
    verdict = compared[compared["section"] == "verdict"]
    task, metric = verdict["task"].iloc[0], verdict["metric"].iloc[0]
    main = compared[compared["section"].isin(["family", "baseline"])]
    return {
        "name": task,
        "metric": metric.replace("_", " "),
        "sentence": verdict["sentence"].iloc[0].removeprefix(f"{task}: "),
        "skill": cells(verdict["skill"])[0],
        "figures": verdict_figures(verdict),
        "families": _table(TITLES["family"], *for_people(main, section_columns("family", task, metric))),
        "charts": list(TaskCharts(run.connection, trials)) if len(trials) else [],
        "tables": [table for table in _details(run, compared, trials, task, metric) if table.rows],
    }


def _details(run: OpenRun, compared: pd.DataFrame, trials: pd.DataFrame, task: str, metric: str) -> Iterator[Table]:
    if not len(trials):
        return
    for section in ("fastest", "slowest", "pareto"):
        rows = compared[compared["section"] == section]
        yield _table(TITLES[section], *for_people(rows, section_columns(section, task, metric)))
    trading = [f"{period}_{name}" for period in ("val", "test") for name in TRADING]
    yield _table("Trading", *for_people(compared[compared["section"].isin(["family", "baseline"])], trading))
    best = int(trials["trial"].iloc[0])
    yield _table(f"Trial {best} by year", by_year(run.connection, best).dropna(axis=1, how="all"), [])
    listed = trials.head(_TRIALS_LISTED)
    listed = listed.assign(
        params=[", ".join(f"{name}={_brief(value)}" for name, value in each.items()) for each in listed["params"]]
    )
    title = "Every trial" if len(listed) == len(trials) else f"The best {len(listed)} of {len(trials):,} trials"
    columns = [name for name in section_columns("top", task, metric) if not name.startswith("test_")]
    yield _table(title, *for_people(listed, [*columns, "parameter_count", "reason", "params"]))


def _table(title: str, frame: pd.DataFrame, notes: list[str]) -> Table:
    columns = [
        zip(
            formatted(str(name), column),
            (each if isinstance(each, int | float) else None for each in cells(column)),
            strict=True,
        )
        for name, column in frame.items()
    ]
    return Table(title, [name.replace("_", " ") for name in frame], list(zip(*columns, strict=True)), notes)


def _brief(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
