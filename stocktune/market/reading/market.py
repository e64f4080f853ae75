"""A whole market: its bars, sectors and options, read once and then taken from the cache."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import date

import numpy as np
import pandas as pd
import xxhash

from stocktune.errors import InputError, suggest
from stocktune.market.bars import Bars, Market
from stocktune.market.cache import Arrays, cached
from stocktune.market.reading.adjustments import ADJUSTING
from stocktune.market.reading.cleaning import EXTRA, clean
from stocktune.market.reading.findings import Finding, Findings, summary
from stocktune.market.reading.headers import Schema
from stocktune.market.reading.inputs import Input, input_tables, name_of
from stocktune.market.reading.options import read_options
from stocktune.market.reading.rows import gather
from stocktune.market.reading.sectors import read_sectors
from stocktune.market.reading.sources import explained, list_sources
from stocktune.market.reading.trading_days import OHLCV
from stocktune.spec import DataSpec

Frames = Mapping[str, pd.DataFrame]

SUBTRACTION_CURE = (
    "Their prices pass through zero, so no true returns can be had from this export. Export with another "
    "adjustment mode: proportional, or unadjusted with a previous close or a factor."
)
_ROLES = ("bars", "sectors", "options")
_REQUIRED = ("date", *OHLCV)
_OPTIONAL = ("code", *ADJUSTING, "trading", "st")
_BAR_ARRAYS = [field.name for field in fields(Bars) if field.name != "extras"]


def read_market(data: DataSpec, end: date | None = None, frames: Frames | None = None) -> Market:
    """The clean market up to and including `end`, in read-only arrays.

    `frames` may hold "bars", "sectors" and "options", which stand in for the paths.
    """
    market, findings = examine_market(data, end, frames)
    for finding in findings:
        if finding.action == "unusable":
            name = name_of(_inputs(data, frames)["bars"], "bars")
            raise InputError(f"{name}: has {finding.what}, such as {finding.examples[0]}. {SUBTRACTION_CURE}")
    return market


def examine_market(data: DataSpec, end: date | None, frames: Frames | None) -> tuple[Market, list[Finding]]:
    """The market and all that was found in reading it, even if that makes it unfit for a search."""
    inputs = _inputs(data, frames)
    # The findings quote paths, and a lone file's name may be its code.
    names = [name_of(given, role) for role, given in inputs.items()]
    arrays = cached(f"market:{content_key(data, end, frames)}:{names!a}", lambda: _build(inputs, data, end))
    findings = [Finding(**finding) for finding in json.loads(arrays["findings"].item())]
    extras = {header: arrays[EXTRA + header] for header in data.extra_features}
    bars = Bars(**{name: arrays[name] for name in _BAR_ARRAYS}, extras=extras)
    sectors = pd.DataFrame(json.loads(arrays["sectors"].item()), dtype="str") if "sectors" in arrays else None
    return Market(bars, sectors, arrays.get("options"), summary(findings)), findings


def content_key(data: DataSpec, end: date | None = None, frames: Frames | None = None) -> str:
    """A hash of all that decides the market, found without parsing. Moving the inputs does not change it."""
    digest = xxhash.xxh3_128(f"{json.dumps(data.model_dump(exclude=set(_ROLES)), sort_keys=True)} {end}".encode())
    for role, given in _inputs(data, frames).items():
        digest.update(role.encode())
        if isinstance(given, pd.DataFrame):
            digest.update(ascii([list(given.columns), list(given.index.names), list(given.dtypes)]).encode())
            objects = {name: str for name, dtype in given.dtypes.items() if dtype == np.dtype(object)}
            digest.update(pd.util.hash_pandas_object(given.astype(objects)).to_numpy().data)
            continue
        for source in (source for source in list_sources(given) if source.is_table):
            content = xxhash.xxh3_128(b"" if source.alone else ascii(str(source.relative)).encode())
            with explained(source.name), source.open() as stream:
                while chunk := stream.read(2**22):
                    content.update(chunk)
            digest.update(content.digest())
    return digest.hexdigest()


def _inputs(data: DataSpec, frames: Frames | None) -> dict[str, Input]:
    for role, frame in (frames or {}).items():
        if role not in _ROLES:
            raise InputError(f'Unknown frame "{role}". {suggest(role, _ROLES)}')
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f'The frame "{role}" should be a pandas DataFrame, got {type(frame).__name__}.')
    inputs = {role: (frames or {}).get(role, getattr(data, role)) for role in _ROLES}
    if inputs["bars"] is None:
        raise InputError("No bars were given. Pass --bars with a file or a folder of daily prices.")
    return {role: given for role, given in inputs.items() if given is not None}


def _bars_schema(data: DataSpec) -> Schema:
    known = (*_REQUIRED, *_OPTIONAL, "sector")
    for name in data.columns:
        if name not in known:
            raise InputError(f'Unknown key "data.columns.{name}". {suggest(name, known)}')
    mapped = {name: header for name, header in data.columns.items() if name != "sector"}
    mapped |= {EXTRA + header: header for header in data.extra_features}
    cure = 'Export them too, or map the headers in the spec, as in [data.columns] close = "Cierre".'
    return Schema(tuple(dict.fromkeys((*_REQUIRED, *mapped))), _OPTIONAL, tuple(mapped.items()), cure)


def _build(inputs: dict[str, Input], data: DataSpec, end: date | None) -> Arrays:
    findings = Findings()
    tables = input_tables(inputs["bars"], "bars", _bars_schema(data), findings, (data.sectors, data.options))
    bars = clean(gather(tables, ["close"], data.date_order, findings), end, name_of(inputs["bars"], "bars"), findings)
    arrays = {name: getattr(bars, name) for name in _BAR_ARRAYS}
    arrays |= {EXTRA + header: values for header, values in bars.extras.items()}
    if "sectors" in inputs:
        sectors = read_sectors(inputs["sectors"], data, bars.codes, findings)
        arrays["sectors"] = np.array(json.dumps(sectors.to_dict("list")))
    if "options" in inputs:
        arrays["options"] = read_options(inputs["options"], data.date_order, bars.calendar, findings)
    arrays["findings"] = np.array(json.dumps([asdict(finding) for finding in findings.all()]))
    return arrays
