"""Which of a table's columns people are shown, and the notes that those columns need."""

import pandas as pd

from stocktune.results.columns import formatted
from stocktune.results.compare import pareto_score

TITLES = {
    "family": "The best of each family, and the baselines",
    "finalist": "Finalists and baselines",
    "fastest": "Fastest",
    "slowest": "Slowest",
    "pareto": "Pareto front: no cheaper trial scored higher",
    "baseline": "Baselines",
}
TRADING = ("sharpe", "net_sharpe", "turnover", "break_even_bp", "drawdown", "long_sharpe", "short_sharpe")

_CLASSIFYING = ("log_loss", "accuracy", "majority")
_VERDICT_FIGURES = {
    "test_rank_ic": "test rank IC",
    "test_sharpe": "test Sharpe",
    "test_net_sharpe": "test net Sharpe",
    "test_accuracy_edge": "test accuracy less majority",
    "deflated_sharpe": "deflated Sharpe (a probability)",
    "pbo": "probability of overfitting",
    "tied": "trials tied with the winner",
}


def figures(task: str, metric: str, period: str, trading: bool = True) -> list[str]:
    names = [*(() if task == "rank" else _CLASSIFYING), "rank_ic"]
    if trading or task == "rank" or metric.endswith("sharpe"):
        names += ["sharpe", "net_sharpe"]
    return [f"{period}_{name}" for name in names]


def section_columns(section: str, task: str, metric: str) -> list[str]:
    """For a section of `compare`, "finalist" or "top", after the columns that name a row."""
    score = with_majority([pareto_score(task)])
    val, test = figures(task, metric, "val"), figures(task, metric, "test")
    costs = ["parameter_count", "cpu_seconds_per_epoch", "cpu_seconds"]
    return {
        "top": ["status", "cpu_seconds", *figures(task, metric, "val", trading=False), *test],
        "finalist": [*val, *test],
        "baseline": [*val, *test],
        "family": [
            *val,
            *test,
            "trials",
            "complete",
            *costs,
            *(() if task == "rank" else ["train_accuracy"]),
        ],
        "pareto": [*score, *costs],
    }.get(section, ["status", *costs[:2], *score])


def with_majority(columns: list[str]) -> list[str]:
    """Each period's accuracy is followed by the majority rate of the same rows."""
    paired = []
    for name in columns:
        paired.append(name)
        if name in ("val_accuracy", "test_accuracy"):
            paired.append(name.replace("accuracy", "majority"))
    return list(dict.fromkeys(paired))


def for_people(rows: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The columns that name a trial and those of `columns` that hold anything, with notes on their marks."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "trial", "status", "raw_levels", "extrapolated"])))
    columns = [name for name in with_majority(columns) if name in rows and rows[name].notna().any()]
    per_epoch = "cpu_seconds_per_epoch" in columns
    marks = {
        "!": (
            rows["raw_levels"].fillna(0) > 0,
            "It reads raw price levels, which carry later splits and dividends.",
        ),
        "~": (
            (rows["extrapolated"].fillna(0) > 0) & per_epoch,
            "Its time per epoch is scaled up from less than one pass.",
        ),
        "^": (
            rows["status"].notna() & (rows["status"] != "complete") & ("status" not in columns),
            "It was not trained to the end, and is scored on a part of the validation period.",
        ),
    }
    notes = [f"{mark} {meaning}" for mark, (marked, meaning) in marks.items() if marked.any()]
    family = rows["family"]
    for mark, (marked, _) in marks.items():
        family = family.mask(marked.astype(bool), family + mark)
    if per_epoch and (rows["family"] == "lightgbm").any():
        notes.append("LightGBM has no epochs: 100 trees count as one.")
    if "status" in columns and (rows["status"].dropna() != "complete").any():
        notes.append("Only complete trials are scored on the whole validation period.")
    names = [name for name in ("run", "trial", "family") if name in rows and rows[name].notna().any()]
    return rows.assign(family=family)[list(dict.fromkeys(names + columns))], notes


def verdict_figures(row: pd.DataFrame) -> dict[str, str]:
    """Labelled figures of a one-row verdict, each with its interval if it has one."""
    text = {str(name): formatted(str(name), column)[0].strip("[]") for name, column in row.items()}
    return {
        label: text[name] + (f" [{text[f'{name}_low']}, {text[f'{name}_high']}]" if text.get(f"{name}_low") else "")
        for name, label in _VERDICT_FIGURES.items()
        if text.get(name)
    }
