"""A look at a market before it is searched: what reading did, and what the labels will be like."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from stocktune.errors import InputError
from stocktune.market.bars import Bars, Market
from stocktune.market.labels import classes, forward_returns
from stocktune.market.reading.findings import Finding
from stocktune.market.reading.market import SUBTRACTION_CURE, Frames, examine_market
from stocktune.market.reading.sources import is_within
from stocktune.market.reading.trading_days import OHLCV
from stocktune.spec import DataSpec, LabelSpec, SpecSource, Task, load_spec

_GONE_AFTER = 60  # market days without a trade before the last day
_YEAR = 250  # market days
_FEW_LEAVE = 0.005  # a year; real markets lose 0.5% to 8% of their stocks
_NONE_ADJUSTED = "No column shows any, so the prices are taken as adjusted already. Make sure that they are."

Line = tuple[str, str, int, float, str]


@dataclass(frozen=True, eq=False)
class Check:
    market: Market
    report: pd.DataFrame  # action, what, count, share, detail

    def clean_bars(self) -> pd.DataFrame:
        """`date, code, open, high, low, close, volume`: adjusted, with breaks spliced to a return of 0."""
        bars = self.market.bars
        keys = {
            "date": bars.calendar.astype("datetime64[s]")[bars.day],
            "code": pd.array(bars.codes, dtype="str").take(bars.stock),
        }
        return pd.DataFrame(keys | {name: getattr(bars, name) for name in OHLCV}, copy=False)


def check_market(spec: SpecSource | None = None, frames: Frames | None = None, **flags: object) -> Check:
    """Reads the data of a spec, as in `check_market(bars="prices/")`, and reports on it."""
    settings = load_spec(spec, **flags)
    market, findings = examine_market(settings.data, settings.split.end, frames)
    if all(finding.action != "adjusted" for finding in findings):
        findings.append(Finding("adjusted", "splits and dividends", 0, [_NONE_ADJUSTED]))
    lines = [*map(_line, findings), *_class_shares(market.bars, settings.labels), *_survivorship(market.bars)]
    return Check(market, pd.DataFrame(lines, columns=["action", "what", "count", "share", "detail"]))


def refuse_input_as_output(path: Path, data: DataSpec) -> None:
    """A file written into an input folder would not overwrite anything, but the next run would read it."""
    for location in filter(None, (data.bars, data.sectors, data.options)):
        if is_within(path, location):
            raise InputError(f"{path}: this is an input, or lies in an input folder. Choose another place.")


def _line(finding: Finding) -> Line:
    detail = "; ".join(finding.examples)
    if finding.action == "unusable":
        detail += f". A search refuses them. {SUBTRACTION_CURE}"
    return finding.action, finding.what, finding.count, np.nan, detail


def _class_shares(bars: Bars, labels: LabelSpec) -> Iterator[Line]:
    returns = forward_returns(bars, 0, labels.horizon)
    edges = [f"{edge * 100:g}%" for edge in labels.edges]
    threshold = f"{labels.threshold * 100:g}%"
    names: dict[Task, list[str]] = {
        "binary": [f"{threshold} or less", f"above {threshold}"],
        "eight-class": [
            f"below {edges[0]}",
            *(f"{low} to {high}" for low, high in pairwise(edges)),
            f"above {edges[-1]}",
        ],
    }
    for task, bands in names.items():
        counts = np.bincount(classes(returns, task, labels) + 1, minlength=len(bands) + 1)[1:]
        for band, count in zip(bands, counts, strict=True):
            yield "labels", f"{task}: {band}", count, count / counts.sum() if counts.any() else np.nan, ""


def _survivorship(bars: Bars) -> Iterator[Line]:
    bounds, stocks = bars.bounds, len(bars.codes)
    first, last = bars.day[bounds[:-1]], bars.day[bounds[1:] - 1]
    late = int(np.count_nonzero(first > _GONE_AFTER))
    gone = int(np.count_nonzero(last < len(bars.calendar) - 1 - _GONE_AFTER))
    expected = _FEW_LEAVE * (last - first).sum() / _YEAR
    warning = (
        "Too few for a real market: delisted stocks are probably missing, which flatters every result."
        if gone < expected and expected >= 1
        else ""
    )
    yield "survivorship", "stocks that start late", late, late / stocks, ""
    yield "survivorship", "stocks that end early", gone, gone / stocks, warning
