"""A trial of the LightGBM space through `lgb.train`, from a DataFrame."""

from collections.abc import Callable, Sequence
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd


def settings(params: dict[str, Any], rows: int) -> dict[str, Any]:
    """Bagging gives each tree as many rows as one of stocktune's shards has."""
    share = 1 / -(-rows // params["shard_rows"])
    return {
        "objective": "huber" if params["loss"] == "huber" else "l2",
        "alpha": 1.0,
        "metric": "none",
        "learning_rate": params["learning_rate"],
        "num_leaves": params["leaves"],
        "max_depth": params["depth"],
        "min_data_in_leaf": max(20, round(params["leaf_share"] * share * rows)),
        "lambda_l2": params["l2_share"] * share * rows,
        "feature_fraction": params["feature_share"],
        "extra_trees": params["random_splits"],
        "max_bin": params["bins"],
        "bagging_fraction": share,
        "bagging_freq": int(share < 1),
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }


def train(
    params: dict[str, Any],
    features: pd.DataFrame,
    targets: np.ndarray,
    validation: pd.DataFrame,
    checks: Sequence[int],
    on_check: Callable[[lgb.Booster, np.ndarray], bool],
) -> lgb.Booster:
    """After each of `checks` trees, `on_check` gets the validation scores and says whether to go on.

    LightGBM keeps those scores up to date itself, so nothing is predicted twice or measured in between.
    """

    def after_round(state: lgb.callback.CallbackEnv) -> None:
        booster = state.model
        assert isinstance(booster, lgb.Booster)
        if state.iteration + 1 in checks:
            ((_, _, goes_on, *_),) = booster.eval_valid(lambda scores, _: ("", on_check(booster, scores), True))
            if not goes_on:
                raise lgb.EarlyStopException(state.iteration, [])

    dataset = lgb.Dataset(features, targets)
    return lgb.train(
        settings(params, len(features)),
        dataset,
        checks[-1],
        valid_sets=[dataset.create_valid(validation)],
        callbacks=[after_round],
        keep_training_booster=True,
    )
