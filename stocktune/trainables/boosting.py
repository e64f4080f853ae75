"""The LightGBM ranker: gradient boosting in which LightGBM grows each tree on one shard of the rows.

LightGBM's own bagging walks every left-out row down every new tree, which on millions of rows costs several
times what growing the tree does. So the running scores are kept here, and LightGBM sees only residuals.
"""

import math
from typing import Any

import lightgbm
import numpy as np

from stocktune.market.panel import Examples, Panel
from stocktune.trainables.forest import RunningScores, Tree, pack_forest, unpack_forest
from stocktune.trainables.learner import Batch, Hardware, Learner, Recipe
from stocktune.trainables.shards import binned_shards
from stocktune.trainables.targets import rank_targets

_HUBER_WIDTH = 1.0  # in deviations of the target
# LightGBM holds GOSS back for a booster's first int(1 / rate) rounds, and ours live for one round.
_GROWING_RATE = 2.0


class BoostingLearner(Learner):
    def __init__(self, recipe: Recipe, panel: Panel, hardware: Hardware) -> None:
        super().__init__(recipe, panel, hardware)
        self._params: dict[str, Any] = recipe.params
        self._learning_rate = float(recipe.params["learning_rate"])
        self._random = np.random.default_rng(recipe.seed)
        self._rounds = 0
        self._trees: list[Tree] = []
        self._predicted: tuple[np.ndarray, RunningScores] | None = None

    @property
    def parameter_count(self) -> int:
        return sum(len(tree.values) for tree in self._trees)

    def begin_training(self, examples: Examples) -> None:
        params = self._params
        dealt = kept = 1
        if params["sampling"] == "shards":
            dealt = math.ceil(len(examples.rows) / params["shard_rows"])
            kept = min(dealt, params["most_shards"])
        self._bins, self._shards = binned_shards(
            self.panel, examples, self.recipe.feature_set, params["bins"], dealt, kept, self.hardware.threads
        )
        targets = rank_targets(self.panel, examples, params["label"])
        # A constant changes no ranking, so the mean is taken out and never put back.
        mean = targets.mean()
        self._targets = [targets[shard.positions] - mean for shard in self._shards]
        self._scores = [RunningScores(shard.codes) for shard in self._shards]

    def train_batch(self) -> Batch:
        turn = self._rounds % len(self._shards)
        residuals = self._targets[turn] - self._scores[turn].after(self._trees)
        loss = float(np.square(residuals).mean())
        if self._params["loss"] == "huber":
            residuals = residuals.clip(-_HUBER_WIDTH, _HUBER_WIDTH)
        dataset = self._shards[turn].dataset.set_label(residuals)
        booster = lightgbm.Booster(self._tree_settings(len(residuals)), dataset)
        found_no_split = booster.update()
        if not found_no_split:
            root = booster.dump_model()["tree_info"][0]["tree_structure"]
            self._trees.append(Tree.from_lightgbm(root, self._learning_rate / _GROWING_RATE))
        self._rounds += 1
        return Batch(work=1, loss=loss)

    def _tree_settings(self, rows: int) -> dict[str, Any]:
        params = self._params
        uses_goss = params["sampling"] == "goss" and self._rounds >= int(1 / params["learning_rate"])
        return {
            "objective": "l2",
            "metric": "none",
            "boost_from_average": False,
            "learning_rate": _GROWING_RATE,
            "data_sample_strategy": "goss" if uses_goss else "bagging",
            "num_leaves": params["leaves"],
            "max_depth": params["depth"],
            "min_data_in_leaf": max(20, round(params["leaf_share"] * rows)),
            "lambda_l2": params["l2_share"] * rows,
            "feature_fraction": params["feature_share"],
            "extra_trees": params["random_splits"],
            "seed": int(self._random.integers(2**31)),
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": self.hardware.threads,
            "verbosity": -1,
        }

    def scale_learning_rate(self, factor: float) -> None:
        self._learning_rate *= factor

    def predict(self, rows: np.ndarray) -> np.ndarray:
        if self._predicted is None or not np.array_equal(self._predicted[0], rows):
            codes = self._bins.encode(self.features, rows)
            self._predicted = rows.copy(), RunningScores(codes)
        return self._predicted[1].after(self._trees).copy()

    def save(self) -> bytes:
        return pack_forest(self._bins, self._trees)

    def load(self, weights: bytes) -> None:
        self._bins, self._trees = unpack_forest(weights)
        self._predicted = None
