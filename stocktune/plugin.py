"""What a user's own model family is written with. `docs/plugins.md` shows how."""

from stocktune.market.panel import Examples, Panel
from stocktune.spaces.dimensions import Budget, Choice, FeatureSet, Parameter, Range, Space
from stocktune.trainables.learner import Batch, Learner
from stocktune.trainables.registry import Family
from stocktune.trainables.targets import rank_targets

__all__ = [
    "Batch",
    "Budget",
    "Choice",
    "Examples",
    "Family",
    "FeatureSet",
    "Learner",
    "Panel",
    "Parameter",
    "Range",
    "Space",
    "rank_targets",
]
