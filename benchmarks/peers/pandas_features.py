"""stocktune's feature sets in pandas, with groupby-rolling. The tests check that the values agree."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas import DataFrame, Series
from pyarrow import parquet

PRICES = ["open", "high", "low", "close"]
COLUMNS = ["date", "code", *PRICES, "volume"]


def read_bars(path: Path | str) -> DataFrame:
    """Traded days, by stock and then by date. Arrow casts decimals, which pandas would read as objects."""
    types = [pa.timestamp("ms"), pa.string(), *[pa.float64()] * 5]
    table = parquet.read_table(path, columns=COLUMNS).cast(pa.schema(zip(COLUMNS, types, strict=True)))
    bars = table.to_pandas(strings_to_categorical=True)
    del table
    bars["code"] = bars["code"].cat.reorder_categories(sorted(bars["code"].cat.categories))
    bars = bars[(bars[[*PRICES, "volume"]] > 0).all(axis=1)]
    return bars.sort_values(["code", "date"], ignore_index=True)


class Stocks:
    """Arithmetic within each stock, on as many days as it has had."""

    def __init__(self, bars: DataFrame) -> None:
        self.bars, self.key = bars, bars["code"].cat.codes

    def rolling(self, values: Series, days: int, how: str = "mean", **settings: int) -> Series:
        if days == 1:
            return values
        windows = values.groupby(self.key, sort=False).rolling(days, min_periods=1)
        return Series(getattr(windows, how)(**settings).to_numpy())

    def deviation(self, values: Series, days: int) -> Series:
        return self.rolling(values, days, "std", ddof=0)

    def lag(self, values: Series, days: int = 1) -> Series:
        by_stock = values.groupby(self.key, sort=False)
        return by_stock.shift(days).fillna(by_stock.transform("first"))

    def correlation(self, first: Series, second: Series, days: int) -> Series:
        together = self.rolling(first * second, days) - self.rolling(first, days) * self.rolling(second, days)
        return _ratio(together, self.deviation(first, days) * self.deviation(second, days)).clip(-1, 1)


def _ratio(top: Series, bottom: Series) -> Series:
    return (top / bottom).where(bottom > 1e-12, 0)


def paper_features(bars: DataFrame) -> DataFrame:
    stocks, close, volume = Stocks(bars), bars["close"], bars["volume"]
    previous = stocks.lag(close)
    features = DataFrame(index=bars.index)

    def add(name: str, ratio: Series) -> None:
        features[name] = np.log(ratio).astype(np.float32)

    add("overnight", bars["open"] / previous)
    add("high_over_close", bars["high"] / close)
    add("low_over_close", bars["low"] / close)
    add("intraday", close / bars["open"])
    add("move", close / previous)
    add("volume_over_mean", volume / stocks.rolling(volume, 20))
    add("volume_change", volume / stocks.lag(volume))
    for days in (5, 10, 20):
        add(f"mean_over_close_{days}", stocks.rolling(close, days) / close)
    return features


def post_features(bars: DataFrame, paper: DataFrame) -> DataFrame:
    month = np.log(Stocks(bars).rolling(bars["close"], 30) / bars["close"])
    return paper.filter(regex="^move|^mean_over_close").assign(mean_over_close_30=month)


def rich_features(bars: DataFrame, paper: DataFrame, sector: Series) -> tuple[DataFrame, DataFrame]:
    """The columns to standardise, and those to rank within each day."""
    stocks, date, close = Stocks(bars), bars["date"], bars["close"]
    mean, deviation = stocks.rolling, stocks.deviation
    log_close, log_volume = np.log(close), np.log(bars["volume"])
    move, overnight = log_close - stocks.lag(log_close), np.log(bars["open"] / stocks.lag(close))
    intraday, above, below = (
        np.log(close / bars["open"]),
        np.log(bars["high"] / close),
        np.log(close / bars["low"]),
    )
    age, day = bars.groupby(stocks.key).cumcount(), date.rank(method="dense")
    counted = move.clip(-0.2, 0.2).where(age > 0)
    market = counted.groupby(date).transform("mean").fillna(0)
    of_sector = counted.groupby([date, sector]).transform("mean").fillna(market)
    excess, span = move - market, above + below
    usual_span = mean(span, 60)
    quiet = span < usual_span - 1e-6
    # The 10% limit of China's main boards; stocktune knows each board's.
    at_limit = (np.expm1(move).abs() - 0.1).abs() <= 0.003
    limit = np.sign(move) * (at_limit & (close == bars["high"].where(move > 0, bars["low"])))
    totals = excess.clip(-0.05, 0.05).groupby(stocks.key).cumsum().set_axis([date, stocks.key])
    totals = totals.unstack().asfreq("D").ffill().fillna(0)

    def season(days_ago: int, days: int) -> Series:
        gained = totals.shift(days_ago - days, fill_value=0) - totals.shift(days_ago, fill_value=0)
        return Series(gained.to_numpy()[totals.index.get_indexer(date), totals.columns.get_indexer(stocks.key)])

    def volume_trend(recent: int, usual: int) -> Series:
        return mean(log_volume, recent) - mean(log_volume, usual)

    def means(name: str, values: Series, *horizons: int) -> dict[str, Series]:
        return {f"{name}_{days}": mean(values, days) for days in horizons}

    scaled = paper.assign(
        **{name: np.log(values + 0.002) for name, values in means("log_span", span, 3, 20).items()},
        limit=limit,
        days_away=np.log((day - stocks.lag(day)).clip(lower=1)),
        youth=np.log((age + 1).clip(upper=120) / 120),
        **means("market_move", market, 1, 5),
    )
    ranked = {
        **{f"return_{days}": log_close - stocks.lag(log_close, days) for days in (1, 2, 5, 20, 60)},
        "excess_in_deviations": _ratio(mean(excess, 5), deviation(excess, 60)),
        "steady_momentum": mean(excess.clip(-0.015, 0.015), 240),
        "quiet_momentum": mean(excess * quiet, 120),
        "loud_move": mean(excess * ~quiet, 20),
        "quarters_ago": season(91, 6) + season(182, 6),
        "year_ago": season(364, 7),
        **means("overnight", overnight, 1, 5, 20, 120),
        **means("intraday", intraday, 1, 5),
        **means("span", span, 1, 60),
        **{name: _ratio(values, usual_span) for name, values in means("span_trend", span, 1, 5).items()},
        "own_volatility": deviation(excess, 20),
        "best_day": stocks.rolling(excess, 20, "max"),
        "overnight_size": mean(overnight.abs(), 20),
        "limit_up_share": mean((limit > 0).astype(float), 120),
        **{f"with_market_{days}": stocks.correlation(move, market, days) for days in (10, 60)},
        "upper_shadow": mean(above + intraday.clip(upper=0), 20),
        **means("lower_shadow", below - intraday.clip(lower=0), 1, 5, 20),
        **means("close_position", _ratio(below - above, span), 1, 5, 240),
        **{f"below_high_{days}": close / stocks.rolling(bars["high"], days, "max") for days in (5, 240)},
        **{f"above_low_{days}": close / stocks.rolling(bars["low"], days, "min") for days in (5, 60)},
        **{f"volume_{a}_over_{b}": volume_trend(a, b) for a, b in ((1, 5), (1, 120), (5, 20), (20, 240))},
        "volume_volatility": deviation(log_volume, 10),
        "high_with_volume": stocks.correlation(log_close + above, log_volume, 10),
        "move_on_volume": mean(excess * volume_trend(1, 60), 60),
        "unchanged_share": mean((move.abs() < 1e-9).astype(float), 60),
        **means("over_sector", move - of_sector, 1, 5),
        **means("sector_move", of_sector - market, 1, 5, 20),
    }
    return scaled, DataFrame(ranked, dtype=np.float32)


def standardised(features: DataFrame, training: Series) -> DataFrame:
    """A column at a time, which needs the least memory."""
    scaled = DataFrame(index=features.index)
    for name, values in features.items():
        seen = values[training]
        scaled[name] = ((values - seen.mean()) / (seen.std() or 1)).clip(-5, 5).astype(np.float32)
    return scaled


def ranked_by_day(values: DataFrame | Series, date: Series) -> DataFrame | Series:
    """With mean 0 and a deviation near 1."""
    by_day = values.groupby(date)
    return (((by_day.rank() - 0.5) / by_day.transform("count") - 0.5) * np.sqrt(12)).astype(np.float32)


def feature_sets(bars: DataFrame, sector: Series, training: Series) -> dict[str, DataFrame]:
    paper = paper_features(bars)
    scaled, ranked = rich_features(bars, paper, sector)
    ranks = ranked_by_day(ranked, bars["date"]).add_suffix("_rank")
    return {
        "paper": standardised(paper, training),
        "post": standardised(post_features(bars, paper), training),
        "rich": pd.concat([standardised(scaled, training), ranks], axis=1),
    }
