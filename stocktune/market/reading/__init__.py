"""From users' files to a clean market. `docs/data.md` says what is accepted and what is repaired."""

from stocktune.market.reading.checking import Check, check_market
from stocktune.market.reading.codes import match_codes
from stocktune.market.reading.market import content_key, read_market
from stocktune.market.reading.scores import read_scores

__all__ = ["Check", "check_market", "content_key", "match_codes", "read_market", "read_scores"]
