"""Optuna studies, rebuilt from the store."""

import json
import sqlite3

import optuna
from optuna.distributions import distribution_to_json, json_to_distribution
from optuna.trial import TrialState

optuna.logging.set_verbosity(optuna.logging.WARNING)


def proposal_json(trial: optuna.Trial) -> tuple[str, str]:
    """What was drawn and from what, as the `proposals` table holds them."""
    distributions = {name: distribution_to_json(each) for name, each in trial.distributions.items()}
    return json.dumps(trial.params), json.dumps(distributions)


def verdict_for_optuna(
    status: str, steps: int, objective: float | None
) -> tuple[TrialState, float | None, dict[int, float]]:
    """An ended trial's state, value and intermediate values. `objective` is on the rungs' validation rows.

    TPE ranks pruned trials by depth and then by value. It ignores FAIL and would propose a crashing region
    again, so such a trial is pruned at no depth, which ranks last.
    """
    if status == "complete":
        return TrialState.COMPLETE, objective, {}
    if status == "stopped" and objective is not None:
        return TrialState.PRUNED, None, {steps: objective}
    return TrialState.PRUNED, None, {}


def rebuild_studies(connection: sqlite3.Connection) -> dict[str, optuna.Study]:
    """Each study with its ended trials. A trial's number in the run is its user attribute "trial"."""
    studies = {
        name: optuna.create_study(study_name=name, direction=direction)
        for name, direction in connection.execute("SELECT study, direction FROM studies")
    }
    ended = connection.execute(
        """SELECT trial, study, status, steps, rung_objective, proposals.params, distributions
        FROM trials JOIN proposals USING (trial) WHERE status != 'running' ORDER BY trial"""
    )
    for trial, study, status, steps, objective, params, distributions in ended:
        state, value, intermediate_values = verdict_for_optuna(status, steps, objective)
        frozen = optuna.trial.create_trial(
            state=state,
            value=value,
            intermediate_values=intermediate_values,
            params=json.loads(params),
            distributions={name: json_to_distribution(each) for name, each in json.loads(distributions).items()},
            user_attrs={"trial": trial},
        )
        studies[study].add_trial(frozen)
    return studies
