"""Stock codes: which spellings are one stock, and which code a file's name gives."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import numpy as np

from stocktune.market.reading.sources import TABLE_SUFFIXES

_EXCHANGES = {
    spelling: spellings.split()[0]
    for spellings in (
        "SH SS SSE SHSE XSHG SHA",
        "SZ SZSE XSHE SHE",
        "BJ BJSE XBEI",
        "T JP JT TYO TSE XTKS",
        "HK HKG XHKG",
        "KS KQ KRX",
        "TW TWO",
    )
    for spelling in spellings.split()
}
_EXCHANGE = "|".join(sorted(_EXCHANGES, key=len, reverse=True))
_NUMBER = r"\d+|\d\d\d[A-Z]0?"
_PREFIXED = re.compile(rf"({_EXCHANGE})(?:[.#:_ -]({_NUMBER})|(\d{{5,6}}))")
_SUFFIXED = re.compile(rf"({_NUMBER})[._ -]?({_EXCHANGE})")
_CHINESE_RANGES = {
    "SH": r"60|68[89]|900|5[0168]",
    "SZ": r"00[0-4]|30[0-2]|20[01]|1[56]",
    "BJ": r"43|8[378]|92",
}
_FILLER = re.compile(
    r"(?i)stocks?|prices?|history|historical|hist|data|daily|day|bars?|quotes?|kline|ohlcv?|export|copy|"
    r"equity|sheet\d+|new|old|qfq|hfq|adj|adjusted|part\d*|to|副本|日线|日k线?|前复权|后复权|历史数据|(?-i:d|1d)"
)
# What a name may say besides the code: a time stamp, a day-first date, NSE's series, a chart's interval.
_ASIDE = re.compile(r"\s*\(\d+\)$|(?<!\d)(\d{12}|\d{14}|\d\d-\d\d-\d{4})(?!\d)|-EQ(?=-)|, 1?D\b.*")
_MONTH = re.compile(r"(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])(?!\d)")
# Where a share with letters for a code is listed. Two markets may use the same letters.
_LISTING = re.compile(r"^(NASDAQ|NYSE|AMEX|NSE|LSE)[:_]|(\.(NS|BO|L|AX|TO|DE|PA|AS|SW|O|OQ|N)| (LN|IN|GY))$")
_REMEMBERED_CODES = 32_768  # each is looked at several times in one reading
_TICKER = re.compile(r"[A-Z]{1,3}")
_PERIOD = re.compile(r"(19|20)\d\d((-?\d\d){2}|-\d\d|[Qq]\d)?(-(19|20)\d\d((-?\d\d){2})?)?")


@lru_cache(maxsize=_REMEMBERED_CODES)
def tidy(code: str) -> str:
    """Without what a spreadsheet puts around a code: spaces, `'600033`, `="000651"`, `1301.0`."""
    code = unicodedata.normalize("NFKC", code).strip(" \t\r\n\ufeff\u200b")
    code = re.sub(r"^=\"(.*)\"$|^'(.*?)'?$", r"\1\2", code).strip()
    return re.sub(r"^(\d+)[.,]0+$", r"\1", code)


@lru_cache(maxsize=_REMEMBERED_CODES)
def _identity(code: str) -> tuple[str, str]:
    """(symbol, exchange), with an empty exchange where the spelling names none."""
    code, exchange = tidy(code).upper().removesuffix(" EQUITY"), ""
    if not re.fullmatch(_NUMBER, code):
        if parts := _PREFIXED.fullmatch(code):
            code, exchange = parts[2] or parts[3], _EXCHANGES[parts[1]]
        elif parts := _SUFFIXED.fullmatch(code):
            code, exchange = parts[1], _EXCHANGES[parts[2]]
        else:
            return re.sub(r"[-/](?=[A-Z]$)", ".", re.sub(r"[. ]US$", "", code)), ""
    return code.lstrip("0"), exchange


@lru_cache(maxsize=_REMEMBERED_CODES)
def _home_exchange(symbol: str) -> str:
    """The mainland exchange that gives its shares such numbers, if any does."""
    if not symbol.isdigit() or len(symbol) > 6:
        return ""
    return next((name for name, starts in _CHINESE_RANGES.items() if re.match(starts, symbol.zfill(6))), "")


def _meet(symbol: str, exchange: str) -> bool:
    """Whether a bare `symbol` can be this exchange's: 000001 is Shenzhen's share, not Shanghai's index."""
    return exchange not in _CHINESE_RANGES or exchange == _home_exchange(symbol)


def mainland_number(code: str) -> tuple[str, bool]:
    """A code's six digits if it is shaped like a mainland Chinese share's, and whether it says so."""
    symbol, exchange = _identity(code)
    home = _home_exchange(symbol)
    if home and (exchange == home or (not exchange and len(code) == 6)):
        return symbol.zfill(6), bool(exchange)
    return "", False


def unify(spellings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted codes, one for each stock, and the index among them of each spelling."""
    tidied = [tidy(spelling) for spelling in spellings]
    if any(re.fullmatch(r"\d{6}", code) for code in tidied):  # the shorter ones have lost their zeros
        tidied = [code.zfill(6) if code.isdigit() and _home_exchange(code) else code for code in tidied]
    identities = [_identity(code) for code in tidied]
    exchanges = defaultdict(set)
    for symbol, exchange in identities:
        if exchange and _meet(symbol, exchange):
            exchanges[symbol].add(exchange)
    identities = [
        (symbol, exchange or (min(exchanges[symbol]) if len(exchanges[symbol]) == 1 else ""))
        for symbol, exchange in identities
    ]
    fullest = {identity: code for _, code, identity in sorted(zip(map(len, tidied), tidied, identities, strict=True))}
    codes, index = np.unique(np.array([fullest[identity] for identity in identities], str), return_inverse=True)
    return codes, index.astype(np.int32)


def match_codes(theirs: Sequence[str], ours: np.ndarray) -> np.ndarray:
    """For each of `theirs`, the index in `ours` of the same stock, or -1 where there is none or several."""
    known: dict[str, dict[str, int]] = defaultdict(dict)
    for index, code in enumerate(ours):
        symbol, exchange = _identity(str(code))
        known[symbol][exchange] = index
    unlisted = defaultdict(list)
    for symbol in known:
        unlisted[_LISTING.sub("", symbol)].append(symbol)

    def find(code: str) -> int:
        symbol, exchange = _identity(code)
        listed = known.get(symbol)
        if not listed and exchange in ("", "T") and not tidy(code).startswith("0"):
            # J-Quants adds a 0 to Tokyo's four characters.
            other = symbol + "0" if len(symbol) == 4 else symbol.removesuffix("0") if len(symbol) == 5 else ""
            if other[:4].isalnum() and other not in written:
                listed = {
                    name: at for name, at in known.get(other, {}).items() if name in ("", "T") and ours[at][0] != "0"
                }
        bare = _LISTING.sub("", symbol)
        others = unlisted.get(bare, [])
        if not listed and len(others) == spelled[bare] == 1 and bare in (symbol, others[0]):
            listed = known[others[0]]
        if not listed:
            return -1
        if exchange in listed:
            return listed[exchange]
        fits = [at for name, at in listed.items() if not (name and exchange) and _meet(symbol, name or exchange)]
        return fits[0] if len(fits) == 1 else -1

    distinct = set(theirs)
    written = {_identity(str(code))[0] for code in distinct}
    spelled = Counter(_LISTING.sub("", symbol) for symbol in written)
    found = {code: find(str(code)) for code in distinct}
    return np.array([found[code] for code in theirs], np.intp)


def code_from_path(path: PurePosixPath) -> str:
    """The code in names such as `SH#600036.txt`, `7203_2019.csv`, `AAPL (1).csv` or `AAPL/daily.csv`."""
    folder = path.parent.name
    while path.suffix.lower() in TABLE_SUFFIXES:
        path = path.with_suffix("")
    stem = _ASIDE.sub("", unicodedata.normalize("NFKC", path.name)).strip("-_ ") or path.name
    # 200012 may be a share, unless the name holds another code.
    others = re.findall(r"(?<![^\W_])(?!19|20)(?:\d{4}|\d{6}|[A-Z]{2,5})(?![^\W_])", stem)
    if any(word not in _EXCHANGES and not _FILLER.fullmatch(word) for word in others):
        stem = _MONTH.sub("", stem).strip("-_ ")
    stem = re.sub(r"-+(to)?-+", " ", stem)
    exchange = "SH|SS|SZ|BJ|XSHG|XSHE|KS|KQ"
    six_digits = rf"(?i)(?<![a-z\d])((?:{exchange})[.#_-]?)?(\d{{6}})([._-]?(?:{exchange}))?(?![a-z\d])"
    words = [word for word in re.split(r"[\s_]+|(?<=\w\w)-(?=[^\W_]{3})", stem) if word]
    if found := re.search(six_digits, stem):
        in_folder = not (found[1] or found[3]) and folder.upper() in _CHINESE_RANGES
        return folder + found[0] if in_folder else found[0]
    named = [word for word in words if word != "-" and (_TICKER.fullmatch(word) or not _FILLER.fullmatch(word))]
    if not named:
        return folder or stem
    named = [word for word in named if not _PERIOD.fullmatch(word)] or named[:1]
    named = named[1:] if named[0] == "DAY" and named[1:] else named
    if re.fullmatch(r"\d{3}[\dA-Z](\.T)?", named[0]):
        return named[0]
    return stem if named == words else " ".join(named)


def is_code_like(code: str) -> bool:
    """Whether a file of this name is surely meant as one stock's."""
    return bool(re.fullmatch(r"\d{4,6}|\d{3}[A-Z]|[A-Z]{1,5}(\.[A-Z]{1,2})?", code) or _identity(code)[1])
