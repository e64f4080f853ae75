"""What trying many models does to the best score, after Bailey and Lopez de Prado. Sharpes are daily."""

import math
from itertools import combinations
from statistics import NormalDist

import numpy as np

_NORMAL = NormalDist()


def probabilistic_sharpe(sharpe: float, days: int, skewness: float, kurtosis: float, threshold: float = 0.0) -> float:
    """The probability that the true Sharpe is above `threshold`. `kurtosis` is raw: 3 for a normal."""
    variance = 1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - threshold) * math.sqrt((days - 1) / max(variance, 1e-12)))


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The expected best of `trials` skill-free Sharpes that have this variance."""
    if trials < 2:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def deflated_sharpe(returns: np.ndarray, sharpes: list[float], trials: int) -> float | None:
    """The probability that `returns` (days,) truly beat the luckiest of `trials`, which scored `sharpes`."""
    if len(returns) < 3 or np.ptp(returns) == 0:
        return None
    scores = (returns - returns.mean()) / returns.std()
    # With one Sharpe to go by, take the variance that luck alone gives it.
    variance = float(np.var(sharpes, ddof=1)) if len(sharpes) > 1 else 1 / len(returns)
    return probabilistic_sharpe(
        float(returns.mean() / returns.std(ddof=1)),
        len(returns),
        float(np.mean(scores**3)),
        float(np.mean(scores**4)),
        luckiest_sharpe(trials, variance),
    )


def overfitting_probability(gains: np.ndarray, blocks: int, by_sharpe: bool = False) -> float | None:
    """How often the best trial on half of the blocks is in the worse half of the trials on the others.

    `gains` is (days, trials), higher better, and `blocks` is even. A trial's score is its mean or its Sharpe.
    """
    gains = gains[:, list({column.tobytes(): at for at, column in enumerate(gains.T)}.values())]
    if gains.shape[1] < 2 or not 2 <= blocks <= len(gains):
        return None
    parts = np.array_split(gains, blocks)
    sizes = np.array([len(part) for part in parts])
    sums = np.array([part.sum(axis=0) for part in parts])
    squares = np.array([np.square(part).sum(axis=0) for part in parts])

    def scores(chosen: np.ndarray) -> np.ndarray:
        mean = sums[chosen].sum(axis=0) / sizes[chosen].sum()
        if not by_sharpe:
            return mean
        variance = squares[chosen].sum(axis=0) / sizes[chosen].sum() - mean**2
        return mean / np.sqrt(np.maximum(variance, 1e-24))

    def is_overfit(chosen_on: np.ndarray, judged_on: np.ndarray) -> bool:
        others = judged_on - judged_on[chosen_on.argmax()]
        return bool(np.count_nonzero(others < 0) <= np.count_nonzero(others > 0))

    overfit = []
    for rest in combinations(range(1, blocks), blocks // 2 - 1):  # each split once; it is used both ways
        chosen = np.zeros(blocks, bool)
        chosen[[0, *rest]] = True
        first, second = scores(chosen), scores(~chosen)
        overfit += [is_overfit(first, second), is_overfit(second, first)]
    return float(np.mean(overfit))
