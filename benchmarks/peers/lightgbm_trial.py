"""A peer's LightGBM trial."""

import lightgbm as lgb
import numpy as np
import pandas as pd

from benchmarks.peers.plain_lightgbm import train
from benchmarks.peers.trials import Referee, Trial


def fit(trial: Trial, referee: Referee) -> None:
    def on_check(booster: lgb.Booster, scores: np.ndarray) -> bool:
        goes_on = referee.goes_on(scores, booster.save_model)
        booster.reset_parameter({"learning_rate": referee.learning_rate})
        return goes_on

    rows = trial.rows("training")
    training, validation = (pd.DataFrame(trial.features[each], copy=False) for each in (rows, referee.rows))
    train(trial.params, training, trial.targets[rows], validation, referee.checks, on_check)


def predict(trial: Trial, rows: np.ndarray) -> np.ndarray:
    return np.asarray(lgb.Booster(model_file=trial.model_file).predict(trial.features[rows], num_threads=1))
