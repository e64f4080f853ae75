"""A study's next configuration, from its listed points and then from Optuna."""

import warnings
from unittest.mock import patch

import optuna
from scipy import special

from stocktune.errors import SearchError
from stocktune.results.studies import proposal_json, verdict_for_optuna
from stocktune.search.plan import Point, StudyPlan
from stocktune.spaces.dimensions import Choice, Parameter, Range, Value
from stocktune.spaces.tailoring import draw

_TRIALS_BEFORE_MODELLING = 8
_DRAWS_TO_FIND_A_BUILDABLE = 100
# TPE spends most of its time in Python versions of these, which Optuna has so as not to need SciPy.
_NORMAL_FUNCTIONS = {"_ndtr": special.ndtr, "_log_ndtr": special.log_ndtr, "_ndtri_exp": special.ndtri_exp}


class Proposer:
    def __init__(self, plan: StudyPlan, study: optuna.Study, sampler: str) -> None:
        self._plan, self._study, self._sampler = plan, study, sampler
        self._asked: dict[int, optuna.Trial] = {}

    def propose(self, trial: int, place: int, seed: int) -> Point:
        """The configuration of the study's trial at `place`, counted from 0."""
        if place < len(self._plan.points):
            self.adopt(trial, self._plan.points[place])
            return self._plan.points[place]
        # Seeded anew for each trial, so that a resumed search does not repeat its first draws.
        self._study.sampler = self._new_sampler(seed)
        for _ in range(_DRAWS_TO_FIND_A_BUILDABLE):
            with patch.multiple("optuna.samplers._tpe._truncnorm", create=True, **_NORMAL_FUNCTIONS):
                family, params = self._ask(trial)
            conflict = self._plan.spaces[family].conflict(params)
            if not conflict:
                return family, params
            self.tell(trial, "failed", 0, None)
        raise SearchError(f"Nearly nothing in [spaces.{family}] can be built: {conflict}.")

    def adopt(self, trial: int, point: Point) -> None:
        """Makes Optuna's record of a configuration that it did not draw."""
        family, params = point
        if self._plan.sampled:
            names = {self._name(family, each): each.name for each in self._plan.spaces[family].parameters}
            known = {name: params[own] for name, own in names.items() if own in params}
            self._study.enqueue_trial({"family": family, **known})
            self._ask(trial)
        else:
            self._study.enqueue_trial({"family": family, **params})
            self._asked[trial] = asked = self._study.ask()
            points = [{"family": name, **listed} for name, listed in self._plan.points]
            for name in ("family", *params):
                asked.suggest_categorical(name, list(dict.fromkeys(each[name] for each in points if name in each)))

    def proposal(self, trial: int) -> tuple[str, str]:
        return proposal_json(self._asked[trial])

    def tell(self, trial: int, status: str, steps: int, objective: float | None) -> None:
        asked = self._asked.pop(trial)
        state, value, intermediate_values = verdict_for_optuna(status, steps, objective)
        for step, intermediate in intermediate_values.items():
            asked.report(intermediate, step)
        self._study.tell(asked, value, state)

    def _ask(self, trial: int) -> Point:
        self._asked[trial] = asked = self._study.ask()
        spaces = self._plan.spaces
        family = asked.suggest_categorical("family", list(spaces)) if len(spaces) > 1 else next(iter(spaces))
        return family, draw(spaces[family], lambda each: _suggest(asked, self._name(family, each), each.searched))

    def _name(self, family: str, parameter: Parameter) -> str:
        """Families share a name, and so what TPE learns of it, only where they search the same values."""
        shared = all(
            each.searched == parameter.searched
            for space in self._plan.spaces.values()
            for each in space.parameters
            if each.name == parameter.name
        )
        return parameter.name if shared else f"{family}.{parameter.name}"

    def _new_sampler(self, seed: int) -> optuna.samplers.BaseSampler:
        if self._sampler == "random":
            return optuna.samplers.RandomSampler(seed)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return optuna.samplers.TPESampler(
                seed=seed,
                n_startup_trials=_TRIALS_BEFORE_MODELLING,
                multivariate=True,
                group=True,
                constant_liar=True,
            )


def _suggest(asked: optuna.Trial, name: str, dimension: Choice | Range) -> Value:
    if isinstance(dimension, Choice):
        options = dimension.options
        return options[0] if len(options) == 1 else asked.suggest_categorical(name, options)  # type: ignore[return-value]
    if isinstance(dimension.low, int) and isinstance(dimension.high, int):
        return asked.suggest_int(name, dimension.low, dimension.high, log=dimension.log)
    return asked.suggest_float(name, dimension.low, dimension.high, log=dimension.log)
