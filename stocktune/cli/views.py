"""How trials and comparisons look in a terminal."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

from stocktune.cli.layout import lay_out, listed, paragraph
from stocktune.results.columns import formatted
from stocktune.results.export import printable
from stocktune.results.selection import (
    TITLES,
    TRADING,
    figures,
    for_people,
    section_columns,
    verdict_figures,
    with_majority,
)

_COSTS = (
    "seed",
    "parameter_count",
    "samples",
    "epochs",
    "cpu_seconds",
    "cpu_seconds_per_epoch",
    "wall_seconds_per_epoch",
    "samples_per_cpu_second",
    "cpus",
    "device",
    "node",
)


class _Page:
    """Tables one below another, and at the foot each of their notes once."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._notes: list[str] = []

    def add(self, *lines: str) -> None:
        self._parts.append("\n".join(lines))

    def note(self, *notes: str) -> None:
        self._notes += notes

    def trials(self, title: str, rows: pd.DataFrame, columns: list[str]) -> None:
        if len(rows):
            shown, notes = for_people(rows, columns)
            self.note(*notes)
            self.add(*filter(None, [title, lay_out(shown, keys=list(shown).index("family") + 1)]))

    def contests(self, frame: pd.DataFrame, by: str | None = None) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """Heads each task's part of the page, and gives its task, metric and rows."""
        split = "group" in frame and frame["group"].max() > 1
        if split:
            self.note("Groups differ in bars, periods, labels, costs or metric, and are ranked apart.")
        for (task, *group), rows in frame.groupby(["task", "group"] if split else ["task"], sort=False):
            metric = rows["metric"].iloc[0]
            order = by or f"val_{metric}"
            self.add(f"== {task}{f', group {group[0]}' if group else ''}: ranked by {printable(order)} ==")
            yield task, metric, rows

    def __str__(self) -> str:
        notes = "\n".join(map(paragraph, dict.fromkeys(self._notes)))
        return "\n\n".join(filter(None, [*self._parts, notes]))


def top(frame: pd.DataFrame, by: str | None = None, where: str | None = None) -> str:
    if not len(frame):
        return "No trial matches."
    page = _Page()
    words = set(re.findall(r"\w+", where or ""))
    parameters = words.intersection(name for params in frame["params"] for name in params).difference(frame)
    frame = frame.assign(**{name: [params.get(name) for params in frame["params"]] for name in parameters})
    asked = [name for name in frame if name == by or name in words - {"task", "params"}]
    for task, metric, rows in page.contests(frame, by):
        usual = section_columns("top", task, metric)
        page.trials("", rows, ["status", *(name for name in asked if name not in usual), *usual])
    if by is not None and by.startswith("test_"):
        page.note("A model picked by its test figure no longer has a fair one.")
    page.note('"stocktune show RUN TRIAL" gives parameters, and --format csv every column.')
    return str(page)


def comparison(frame: pd.DataFrame) -> str:
    page = _Page()
    for task, metric, rows in page.contests(frame):
        sections = dict(list(rows.groupby("section", sort=False)))
        main = next((name for name in ("family", "finalist") if name in sections), "baseline")
        if "parameter" in sections:
            for (study, unit), found in sections["parameter"].groupby(["study", "unit"], sort=False):
                title = f"{printable(study)}: median {metric} (and trials) after the same number of {unit}"
                page.add(paragraph(title), lay_out(_across_rungs(found)))
            page.note("Rungs are scored on a part of the validation period. Only the best reach later ones.")
        together = rows[rows["section"].isin([main, "baseline"])]
        page.trials(TITLES[main], together, section_columns(main, task, metric))
        for name in ("fastest", "slowest", "pareto"):
            if name in sections:
                page.trials(TITLES[name], sections[name], section_columns(name, task, metric))
        for place in range(len(sections.get("verdict", ()))):
            page.add(*_verdict(sections["verdict"].iloc[[place]]))
    page.note("Sharpe ratios are daily.")
    return str(page)


def trial(frame: pd.DataFrame) -> str:
    page, row = _Page(), frame.iloc[0]
    text = _texts(frame)
    role = ", a finalist" if row["finalist"] else ""
    page.add(
        f"Trial {text['trial']}: {text['family']} for {text['task']}, ranked {text['place']}{role}",
        paragraph(text["status"].capitalize() + (f": {text['reason']}" if text["reason"] else "")),
        *(paragraph(f"Lost its worker: {printable(cause)}") for cause in row["incidents"]),
    )
    page.add("Parameters", listed({printable(name): printable(str(each)) for name, each in row["params"].items()}))
    if costs := {name: text[name] for name in _COSTS if text[name]}:
        page.add("Cost", listed(costs))
    page.note(*(note.lstrip("!~ ") for note in for_people(frame, ["status", *_COSTS])[1]))

    names = list(dict.fromkeys([*(name[4:] for name in figures(row["task"], "", "val")), *TRADING, "stocks", "days"]))
    periods = {period: [text.get(f"{period}_{name}", "") for name in names] for period in ("train", "val", "test")}
    if periods := {period: texts for period, texts in periods.items() if any(texts)}:
        aligned = {period: [each.rjust(max(map(len, texts))) for each in texts] for period, texts in periods.items()}
        page.add(lay_out(pd.DataFrame({"figure": names, **aligned})))
    if row["curve"]:
        curve = pd.DataFrame(row["curve"])
        scores = figures(row["task"], row["metric"], "val", trading=False)
        curve = _present(curve, ["step", "work", "cpu_seconds", "train_loss", *scores])
        title = f"Learning curve, on the rungs' part of the validation period; work is in {row['unit']}"
        page.add(paragraph(title), lay_out(curve))
    if row["years"]:
        page.add(
            "By year",
            lay_out(_present(pd.DataFrame(row["years"]), ["period", "year", "days", *names]), keys=2),
        )
    return str(page)


def _texts(row: pd.DataFrame) -> dict[str, str]:
    return {str(name): formatted(str(name), column)[0] for name, column in row.items()}


def _present(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    return frame[[name for name in with_majority(list(columns)) if name in frame]].dropna(axis=1, how="all")


def _across_rungs(rows: pd.DataFrame) -> pd.DataFrame:
    table: dict[str, dict[str, str]] = {f"{work:,}": {} for work in sorted(set(rows["work"]))}
    values, medians = formatted("value", rows["value"]), formatted("objective", rows["median_objective"])
    for value, work, median, trials in zip(values, rows["work"], medians, rows["trials"], strict=True):
        table[f"{work:,}"][value] = f"{median} ({trials})"
    return pd.DataFrame(table, index=list(dict.fromkeys(values))).rename_axis(rows["parameter"].iloc[0]).reset_index()


def _verdict(row: pd.DataFrame) -> Iterator[str]:
    text = _texts(row)
    yield f"Verdict for {text['run']}" if "run" in text else "Verdict"
    yield paragraph(text["sentence"])
    if lines := verdict_figures(row):
        yield listed({f"  {name}": value for name, value in lines.items()})
