"""What a trial reports, as the store keeps it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from stocktune.market.figures import Evaluation

Status = Literal["running", "complete", "stopped", "diverged", "failed"]


@dataclass(frozen=True)
class Metric:
    name: str  # one of the figures
    maximised: bool

    def of(self, evaluation: Evaluation) -> float | None:
        return evaluation.figures[self.name]

    def merit(self, objective: float | None) -> float:
        """Higher is better, and a missing objective is the worst."""
        if objective is None:
            return -np.inf
        return objective if self.maximised else -objective


@dataclass(frozen=True)
class Costs:
    """A trial's use so far. The per-epoch and per-second figures count steady training only."""

    parameter_count: int | None
    samples: int
    epochs: float
    cpu_seconds: float
    cpu_seconds_per_epoch: float | None
    wall_seconds_per_epoch: float | None
    samples_per_cpu_second: float | None
    extrapolated: bool
    cpus: int
    device: str | None


@dataclass(frozen=True)
class Step:
    """One stretch of training, scored on the rungs' part of the validation period."""

    number: int  # from 1
    work: int
    train_loss: float | None
    train_accuracy: float | None
    evaluation: Evaluation
    objective: float | None
    best_objective: float | None
    is_best: bool


@dataclass(frozen=True, eq=False)
class Ending:
    status: Status
    reason: str
    validation: Evaluation | None = None  # of the best weights on the whole period, when complete
    weights: bytes | None = None
    rung_outputs: np.ndarray | None = None

    @classmethod
    def failure(cls, error: BaseException) -> Self:
        return cls("failed", f"{type(error).__name__}: {str(error).strip()[:2000]}")


@dataclass(frozen=True)
class Report:
    costs: Costs | None = None
    step: Step | None = None
    ending: Ending | None = None
    node: str | None = None
