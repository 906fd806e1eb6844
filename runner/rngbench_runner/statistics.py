"""Uncertainty over boards; docs/statistics.md has the methods.

Leaderboards store these figures, so a change here is a new format. They are rounded, so that no version of
scipy changes them.
"""

import importlib
import math
from collections.abc import Sequence
from statistics import NormalDist, correlation, fmean, pvariance, variance
from typing import Any

Interval = tuple[float, float]
ALPHA, Z_95, Z_POWER = 0.05, 1.959963984540054, NormalDist().inv_cdf(0.8)
DIGITS = 6
# Equal means of different fractions can differ in their last bits.
TIE_DIGITS = 12
# How much wider than the t-interval a lopsided interval may be.
MAX_STRETCH = 0.45
# A difference that nobody would play more boards to find.
NEGLIGIBLE = 0.02
# scipy's quantiles of t for ALPHA, by the number of boards. With them, a small panel's run does without it.
T_95 = {
    2: 12.706204736174694,
    3: 4.302652729749462,
    4: 3.1824463052837078,
    5: 2.7764451051977934,
    6: 2.5705818356363146,
    7: 2.4469118511449786,
    8: 2.364624251592784,
}


def _special_functions() -> Any:
    """They take a third of a second to import."""
    return importlib.import_module("scipy.special")


def prepare_score_interval(boards: int, is_solved_or_not: bool) -> None:
    """Import what it will need, for a caller that has time to spare now."""
    if is_solved_or_not or boards > max(T_95):
        _special_functions()


def score_interval(scores: Sequence[float], is_solved_or_not: bool, plays: int | None = None) -> Interval:
    """`scores` has each board's mean over its epochs, and `plays` is how many games that was in all."""
    if is_solved_or_not:
        return _rounded(_clopper_pearson(scores, plays or len(scores)), fmean(scores))
    return _rounded(_fraction_interval(scores, ALPHA), fmean(scores))


def difference_interval(
    differences: Sequence[float], is_solved_or_not: bool, comparisons: int = 1
) -> Interval:
    """Of one difference for each board. The intervals of `comparisons` pairs hold all at once."""
    alpha, mean = ALPHA / comparisons, fmean(differences)
    if is_solved_or_not:
        low, high = _bonett_price(differences, alpha)
    elif _all_agree(differences) and not (round(mean, TIE_DIGITS) and sign_test(len(differences), 0) < alpha):
        unseen = _unseen_share(len(differences), alpha)
        low, high = mean - (1 + mean) * unseen, mean + (1 - mean) * unseen
    else:
        margin = _t_margin(differences, alpha)
        low, high = mean - margin, mean + margin
        if min(differences) >= 0 or max(differences) <= 0:  # as against a perfect player: they are lopsided
            gaps = _fraction_interval([abs(difference) for difference in differences], alpha)
            ends = [low, high, *(math.copysign(gap, mean) for gap in gaps)]
            low, high = min(ends), max(ends)
    return _rounded((max(low, -1.0), min(high, 1.0)), mean)


def ratio_interval(tops: Sequence[float], bottoms: Sequence[float]) -> Interval:
    """Of the ratio of two mean fractions on the same boards, from their own intervals (MOVER).

    It holds each ratio r for which the interval of top - r * bottom holds 0. It may have no upper end.
    """
    top, bottom = fmean(tops), fmean(bottoms)
    intervals = [score_interval(scores, is_solved_or_not=False) for scores in (tops, bottoms)]
    is_flat = len(tops) < 4 or _all_agree(tops) or _all_agree(bottoms)
    # From a few boards it is too often near 1, so it is taken a standard error lower.
    seen = 0.0 if is_flat else max(min(correlation(tops, bottoms), 0.999), -0.999)
    link = seen and math.tanh(math.atanh(seen) - 1 / math.sqrt(len(tops) - 3))

    def end(side: int, furthest: float) -> float:
        own, other = abs(intervals[0][side] - top), abs(intervals[1][1 - side] - bottom)

        def slack(ratio: float) -> float:
            return math.sqrt(own**2 + (ratio * other) ** 2 - 2 * link * own * ratio * other) - abs(
                top - ratio * bottom
            )

        if slack(furthest) >= 0:
            return furthest and math.inf
        return float(importlib.import_module("scipy.optimize").brentq(slack, top / bottom, furthest))

    return _rounded((end(0, 0.0), end(1, 1e9)), top / bottom)


def boards_to_settle(differences: Sequence[float], is_solved_or_not: bool) -> int | None:
    """How many in all would show the difference that was seen, four times in five. None if it is settled."""
    (low, high), mean = difference_interval(differences, is_solved_or_not), fmean(differences)
    if not low <= 0 <= high or max(-low, high) <= NEGLIGIBLE:
        return None
    if not _all_agree(differences):
        needed = 2 + variance(differences) * ((Z_95 + Z_POWER) / max(abs(mean), NEGLIGIBLE)) ** 2
    else:
        needed = math.log(ALPHA / 2) / math.log(0.5 if round(mean, TIE_DIGITS) else 1 - NEGLIGIBLE)
    return max(math.ceil(needed), len(differences) + 1)


def sign_test(wins: int, losses: int) -> float:
    """The two-sided chance of so uneven a split between equals."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def first_release_interval(values: Sequence[float]) -> Interval:
    """For leaderboards of version 1: the normal interval, with z^2 / 2 imagined values each of 0 and 1."""
    weighted = [*((1.0, value) for value in values), (Z_95 * Z_95 / 2, 0.0), (Z_95 * Z_95 / 2, 1.0)]
    count = math.fsum(weight for weight, _ in weighted)
    mean = math.fsum(weight * value for weight, value in weighted) / count
    spread = math.fsum(weight * (value - mean) * (value - mean) for weight, value in weighted) / count
    margin = Z_95 * math.sqrt(spread / count)
    return max(0.0, mean - margin), min(1.0, mean + margin)


def _fraction_interval(scores: Sequence[float], alpha: float) -> Interval:
    """The t-interval, stretched to hold Wilson's at the same variance. Near 0 or 1, scores have one tail."""
    mean = fmean(scores)
    if _all_agree(scores):
        unseen = _unseen_share(len(scores), alpha)
        return mean * (1 - unseen), mean + (1 - mean) * unseen
    margin = _t_margin(scores, alpha)
    low, high = max(mean - margin, 0.0), min(mean + margin, 1.0)
    pull, room = margin**2 / (mean * (1 - mean)), MAX_STRETCH * (high - low)
    centre, reach = (mean + pull / 2) / (1 + pull), math.hypot(margin, pull / 2) / (1 + pull)
    return max(min(low, centre - reach), low - room), min(max(high, centre + reach), high + room)


def _clopper_pearson(scores: Sequence[float], plays: int) -> Interval:
    """With epochs, on Korn and Graubard's effective count, which lies between the boards and the plays."""
    mean, count = fmean(scores), float(len(scores))
    if plays > count and not _all_agree(scores):
        count = min(max(mean * (1 - mean) * (Z_95 / _t_margin(scores, ALPHA)) ** 2, count), plays)
    solved, unsolved, quantile = count * mean, count * (1 - mean), _special_functions().betaincinv
    return (
        float(quantile(solved, unsolved + 1, ALPHA / 2)) if solved else 0.0,
        float(quantile(solved + 1, unsolved, 1 - ALPHA / 2)) if unsolved else 1.0,
    )


def _bonett_price(differences: Sequence[float], alpha: float) -> Interval:
    """The normal interval, with one imagined win and one imagined loss. A higher level imagines more."""
    z = NormalDist().inv_cdf(1 - alpha / 2)
    imagined = [1.0, -1.0] * round((z / Z_95) ** 2)
    values = [*differences, *imagined]
    margin = z * math.sqrt(pvariance(values) / len(values))
    return fmean(values) - margin, fmean(values) + margin


def _t_margin(values: Sequence[float], alpha: float) -> float:
    if len(values) < 2:
        return 0.0
    tabled = T_95.get(len(values)) if alpha == ALPHA else None
    quantile = tabled or float(_special_functions().stdtrit(len(values) - 1, 1 - alpha / 2))
    return quantile * math.sqrt(variance(values) / len(values))


def _unseen_share(count: int, alpha: float) -> float:
    """The most boards that could be of another kind, when none of `count` was."""
    return 1 - math.pow(alpha / 2, 1 / count)


def _all_agree(values: Sequence[float]) -> bool:
    return not round(max(values) - min(values), TIE_DIGITS)


def _rounded(interval: Interval, mean: float) -> Interval:
    return min(round(interval[0], DIGITS), mean), max(round(interval[1], DIGITS), mean)
