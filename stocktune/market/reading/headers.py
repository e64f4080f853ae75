"""What vendors call each column, and how a header is found among a file's first rows."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from stocktune.errors import InputError

# Without case, spaces, punctuation or a unit in brackets. Where a file has two, the earlier one wins.
_NAMES = {
    "date": "date tradedate tradingdate tradedt trddt 交易日期 日期 交易日 日付 年月日 取引日 datadate "
    "dlycaldt dtyyyymmdd tradingday exchangedate pricedate traddt dates date1 datum fecha 일자 날짜 datetime "
    "timestamp 交易时间 时间 時間 日時 candleendtime windowstart timekey day time dt t",
    "code": "code securitiescode tscode stkcd windcode sinfowindcode stockcode 股票代码 证券代码 代码 "
    "股票代碼 證券代號 銘柄コード 証券コード コード localcode seccode orderbookid thscode permno ticker "
    "symbol tickersymbol tckrsymb instrument ric tic stockid secid 종목코드 stock sid asset",
    "open": "open openprice openingprice opening opnprc sdqopen 开盘价 开盘 今开 今开盘 開盤價 開盤 始値 "
    "openprc prcod dlyopen 1open pxopen priceopen opnpric 开盘价不复权 시가 eröffnung erster o",
    "high": "high highprice highestprice highest hiprc sdqhigh 最高价 最高 最高價 高値 askhi prchd 2high "
    "pxhigh dlyhigh pricehigh high1 hghpric 最高价不复权 고가 hoch max h",
    "low": "low lowprice lowestprice lowest loprc sdqlow 最低价 最低 最低價 安値 bidlo prcld 3low pxlow "
    "dlylow pricelow low1 lwpric 最低价不复权 저가 tief min l",
    "close": "close closeprice closingprice closing clsprc sdqclose 收盘价 收盘 今收 今收盘 收盤價 收盤 "
    "終値 closelast prccd dlyclose prc 4close pxlast priceclose trdprc1 clspric 收盘价不复权 종가 schluss "
    "schlusskurs last lastprice price c",
    "volume": "volume vol dnshrtrd sdqvolume turnovervol tradingvolume tradevolume totalvolume 成交量 "
    "成交股数 成交股數 成交数量 总手 日个股交易股数 出来高 売買高 cshtrd 5volume 6volume pxvolume "
    "sharestraded totaltradedquantity tottrdqty ttltrdqnty ttltradgvol dlyvol acvoluns 거래량 stück stücke "
    "stuecke volumen vo v",
    "adjusted_close": "adjclose adjustedclose adjustmentclose adjcloseprice closeadj adjprcwd adjprcnd "
    "sdqadjclose 5adjustedclose adjc closehfq closeqfq 收盘价后复权 收盘价前复权 后复权收盘价 前复权收盘价 "
    "复权收盘价 后复权价 前复权价 复权价 終値調整値 調整後終値 調整済み終値 修正後終値",
    "previous_close": "preclose prevclose previousclose precloseprice prevcloseprice sdqpreclose 前收盘价 "
    "前收盘 前收 昨收盘价 昨收盘 昨收价 昨收 昨日收盘价 前日終値 lastclose prvsclsgpric",
    "change": "涨跌额 涨跌",
    "factor": "adjustmentfactor adjfactor adjustfactor sdqadjfactor hfqfactor 复权因子 后复权因子 調整係数",
    "divisor": "cfacpr dlycumfacpr ajexdi qfqfactor",
    # Not Yahoo's "Dividends" and "Stock Splits", which stand beside prices that are adjusted already.
    "split": "splitfactor splitcoefficient 8splitcoefficient splitratio",
    "dividend": "divcash dividendamount 7dividendamount exdividend",
    "total_return": "dlyret dretwd",
    "reinvested": "trfd",
    "trading": "tradestatus sdqtradestatus 交易状态",
    "st": "isst 是否st",
    "sector": "33sectorcode sector33code s33 33業種コード 33sectorname sector33codename 33業種区分 "
    "industry industryname industrycode 所属行业 行业 行业名称 行业代码 申万一级行业 申万行业 一级行业 "
    "所处行业 indcd nnindcd indnme 業種 業種名 業種コード 産業 sector sectorname sectorcode gicssector "
    "gsector gicssectorname trbceconomicsectorname 所属同花顺行业 所属申万行业 中信一级行业 l1name 產業別 "
    "업종 업종명 branche 板块 セクター",
    "score": "score prediction predicted pred forecast signal",
    "rank": "rank",
    "volatility": "volatility basevolatility basevol",
    "log_volume": "logvolume",
    "put_call_ratio": "putcallratio",
    "put_call": "putcall putcalldivision pcdiv",
    "contract": "optionscode optioncode code contract",
}
NAMES = {name: tuple(words.split()) for name, words in _NAMES.items()}
_ADJUSTED_PREFIXES = ("adj", "adjusted", "adjustment", "調整後")
_INDEX_HEADER = re.compile(r"|unnamed0|index|level0|indexlevel0|price|ticker|attributes")
_TICKER_ROW = ("ticker", "symbols")


@dataclass(frozen=True)
class Schema:
    """The columns to look for, by our names."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    mapped: tuple[tuple[str, str], ...] = ()  # (our name, the user's header), which overrides NAMES
    cure: str = "Rename the columns."


@dataclass(frozen=True)
class Layout:
    start: int  # index of the first row after the header
    headers: Sequence[str]
    # For each stock laid side by side, our name -> position. The key is None when rows are not split so.
    groups: dict[str | None, dict[str, int]]


class MissingColumns(InputError):
    def __init__(self, place: str, schema: Schema, headers: Sequence[str] = ()) -> None:
        self.headers = [header for header in headers if header.strip()]
        self.found = set(_positions(tuple(headers), schema))
        given = dict(schema.mapped)
        missing = ", ".join(f'"{given.get(name, name)}"' for name in schema.required if name not in self.found)
        self.headerless = sum(header.replace(".", "", 1).strip().isdigit() for header in self.headers) >= 4
        seen = ", ".join(self.headers[:30])[:300]
        seen = f"Its header is: {seen}." if seen.isprintable() and seen else "It has no readable header."
        advice = f"{seen} {schema.cure}"
        if self.headerless:
            advice = "It has no header. Add a first line that names its columns, in their order."
        super().__init__(f"{place}: no column for {missing}. {advice}")


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).lower())


def _spellings(header: str) -> tuple[str, str]:
    """As it is, and without a unit, a translation (`收盘价_Clpr`) or Yahoo's explanation."""
    extra = r"(?i)[(\[（].*?[)\]）]|(?<=[^\x00-\x7f]|\))_[a-z]+$|(?<=close)\s*(adjusted )?close price adjusted.*"
    return plain(header), plain(re.sub(extra, "", header[:200]))


@lru_cache(maxsize=256)
def _positions(headers: tuple[str, ...], schema: Schema) -> dict[str, list[int]]:
    """Our name -> the positions of the best header for it."""
    whole: dict[str, list[int]] = {}
    without_unit: dict[str, list[int]] = {}
    for position, header in enumerate(headers):
        for index, spelling in zip((whole, without_unit), _spellings(header), strict=True):
            index.setdefault(spelling, []).append(position)
    found = {}
    for name, header in schema.mapped:
        exact = [position for position, given in enumerate(headers) if given.strip() == header]
        if positions := exact or (plain(header) and whole.get(plain(header))):
            found[name] = positions
    # An extra feature may be any column, even one that is also read for its meaning.
    taken = {position for name in found.keys() & NAMES.keys() for position in found[name]}
    wanted = [name for name in (*schema.required, *schema.optional) if name not in dict(schema.mapped)]
    for index in (whole, without_unit):
        for name in wanted:
            choices = (index[word] for word in NAMES[name] if word in index and index[word][0] not in taken)
            if name not in found and (positions := next(choices, None)):
                found[name] = positions
                taken.update(positions)
    if "total_return" in wanted and {"permno", "ret"} <= whole.keys():  # anyone else's may be tomorrow's
        found.setdefault("total_return", whole["ret"])
    if "close" in wanted and "close" not in found and "open" not in found:  # adjusted prices alone
        for name in {"factor", "divisor", "split", "dividend"}.intersection(wanted):
            found.pop(name, None)
        for name in ("open", "high", "low", "close", "volume"):
            words = (prefix + word for prefix in _ADJUSTED_PREFIXES for word in NAMES[name])
            if positions := next((whole[word] for word in words if word in whole), None):
                found[name] = positions
    return found


def find_layout(rows: Iterable[Sequence[str]], schema: Schema, place: str, given: Iterable[str] = ()) -> Layout:
    """The first of `rows` that names the required columns, apart from those `given` by the file's path."""
    required = set(schema.required).difference(given)
    best: Sequence[str] = ()
    best_count = (-1, 0)
    previous: Sequence[str] = ()
    remaining = iter(rows)
    for number, headers in enumerate(remaining):
        found = dict(_positions(tuple(headers), schema))
        if required - found.keys() == {"date"} and "date" not in dict(schema.mapped):
            # pandas writes its index first, under no name or the name of something else.
            taken = any(0 in positions for positions in found.values())
            if headers and _INDEX_HEADER.fullmatch(plain(headers[0])) and not taken:
                found["date"] = [0]
        if required <= found.keys():
            return _layout(number, headers, found, (previous, next(remaining, ())), place)
        count = len(found), min(sum(map(bool, headers)), 3)  # a title has fewer cells than a header
        if count > best_count and any(headers):
            best, best_count = headers, count
        previous = headers
    raise MissingColumns(place, schema, best)


def _layout(
    number: int,
    headers: Sequence[str],
    found: dict[str, list[int]],
    around: Iterable[Sequence[str]],
    place: str,
) -> Layout:
    for row in around:
        if "close" in found and len(row) == len(headers) and plain(row[0]) in _TICKER_ROW:
            groups: dict[str | None, dict[str, int]] = {}
            for name, positions in found.items():
                for position in positions if name not in ("date", "code") else ():
                    groups.setdefault(row[position], {"date": found["date"][0]})[name] = position
            if all(group.keys() >= found.keys() - {"code"} for group in groups.values()):
                return Layout(number + 1, headers, groups)
    for name, positions in found.items():
        if len(positions) > 1 and name not in ("date", "code"):
            first, second = (f'{position + 1} ("{headers[position]}")' for position in positions[:2])
            raise InputError(f'{place}: columns {first} and {second} could both be "{name}". Keep one of them.')
    return Layout(number + 1, headers, {None: {name: positions[0] for name, positions in found.items()}})
