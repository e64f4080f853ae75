"""A task's verdict, and the sentence that sums it up."""

from dataclasses import dataclass
from typing import NamedTuple

from stocktune.results.schema import ENSEMBLE


class Bounded(NamedTuple):
    """A test-period figure and its interval; None for what cannot be had."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def is_positive(self) -> bool:
        return self.low is not None and self.low > 0


@dataclass(frozen=True)
class Verdict:
    task: str
    metric: str
    trial: int  # the winner, chosen on validation
    family: str
    trials: int
    days: int
    confidence: float
    rank_ic: Bounded
    sharpe: Bounded
    net_sharpe: Bounded
    accuracy_edge: Bounded  # accuracy less the majority rate
    deflated_sharpe: float | None
    pbo: float | None
    tied: list[int]
    cost_bp: float
    raw_levels: bool
    test_openings: int

    @property
    def evidence(self) -> dict[str, Bounded]:
        """The figures whose intervals must all lie above zero.

        A classifier needs both. Knowing volatility alone raises accuracy, and on skewed returns rank IC too,
        but it earns no spread.
        """
        both = {"rank IC": self.rank_ic, "Sharpe": self.sharpe}
        if self.task != "rank":
            return both
        name = "Sharpe" if self.metric.endswith("sharpe") else "rank IC"
        return {name: both[name]}

    @property
    def skill(self) -> bool:
        return all(figure.is_positive for figure in self.evidence.values())

    @property
    def survives_costs(self) -> bool:
        return self.skill and self.net_sharpe.is_positive

    @property
    def sentence(self) -> str:
        tried = f"{self.trials:,} trial{'' if self.trials == 1 else 's'}"
        who = f"the ensemble (trial {self.trial})" if self.family == ENSEMBLE else f"trial {self.trial} ({self.family})"
        clauses = [f"{self.task}: {who}, chosen on validation from {tried}, {self._finding()}{self._costs()}"]
        if self.accuracy_edge.is_positive and not self.skill:
            clauses.append(
                f"its accuracy is {100 * (self.accuracy_edge.value or 0):.1f} points over the majority rate, "
                "which knowing volatility alone can achieve"
            )
        if self.tied:
            others = f"trial {self.tied[0]} is" if len(self.tied) == 1 else f"{len(self.tied)} other finalists are"
            clauses.append(f"{others} statistically tied with it")
        if self.raw_levels:
            clauses.append("it reads raw price levels, which carry later splits and dividends and may flatter it")
        if self.test_openings > 1:
            clauses.append(f"the test period has been opened {self.test_openings} times, so it is no longer fresh")
        return "; ".join(clauses) + "."

    def _finding(self) -> str:
        days = f"{self.days:,} test day{'' if self.days == 1 else 's'}"
        if any(figure.value is None for figure in self.evidence.values()):
            return f"cannot be told from luck: it gave no ranking of the stocks to score on the {days}"
        if any(figure.low is None for figure in self.evidence.values()):
            return f"cannot be told from luck: the {days} are too few, or too alike, for an interval"
        figures = " and ".join(
            f"{name} {figure.value:.3f} [{figure.low:.3f}, {figure.high:.3f}]" for name, figure in self.evidence.items()
        )
        support = f"over {days} ({figures}, at {100 * self.confidence:.3g}% confidence)"
        if self.task == "rank":
            return f"{'shows skill beyond luck' if self.skill else 'cannot be told from luck'} {support}"
        if self.skill:
            return f"shows directional skill beyond luck {support}"
        return f"cannot be told from luck on the direction of tradable returns {support}"

    def _costs(self) -> str:
        net = self.net_sharpe.value
        if net is None:
            return ""
        costs = f"costs of {self.cost_bp:g} bp (net Sharpe {net:.3f})"
        if not self.skill:
            return f", and {'loses money' if net < 0 else 'has no proven edge'} after {costs}"
        if self.survives_costs:
            return f", and the edge survives {costs}"
        if net > 0:
            return f", but what is left after {costs} could be luck"
        return f", but the edge does not survive {costs}"
