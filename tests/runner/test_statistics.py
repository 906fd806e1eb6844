import importlib
import itertools
import math
import random
import subprocess
import sys
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rngbench_game.games import game_folders, load_game
from rngbench_runner.fleet import shipped_fleet
from rngbench_runner.statistics import (
    T_95,
    boards_to_settle,
    difference_interval,
    first_release_interval,
    ratio_interval,
    score_interval,
    sign_test,
)

FRACTIONS = st.lists(st.integers(0, 50).map(lambda pairs: pairs / 50), min_size=1, max_size=60)
BOARDS, SAMPLES = 240, 2000


@given(FRACTIONS, st.booleans())
def test_an_interval_holds_its_mean_stays_in_range_and_is_never_a_point(scores, is_solved_or_not):
    low, high = score_interval(scores, is_solved_or_not)
    assert 0 <= low <= fmean(scores) <= high <= 1 and low < high


@given(FRACTIONS.filter(lambda scores: len(set(scores)) > 1))
def test_fractions_have_the_t_interval_and_at_most_half_as_much_again(scores):
    t_low, t_high = stats.t.interval(0.95, len(scores) - 1, fmean(scores), stdev(scores) / len(scores) ** 0.5)
    (low, high), t_low, t_high = score_interval(scores, False), max(t_low, 0), min(t_high, 1)
    assert low <= t_low + 1e-6 and t_high - 1e-6 <= high and high - low <= 1.5 * (t_high - t_low)


def test_the_table_of_t_is_scipys():
    assert pytest.approx(T_95, rel=1e-9) == {n: stats.t.ppf(0.975, n - 1) for n in range(2, max(T_95) + 1)}


@pytest.mark.parametrize(("boards", "is_solved_or_not"), [(6, False), (9, False), (6, True)])
def test_preparing_an_interval_imports_scipy_just_where_it_is_needed(boards, is_solved_or_not):
    def imports_scipy(call):
        code = f"import sys; from rngbench_runner.statistics import *; {call}; print('scipy' in sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"

    prepared = imports_scipy(f"prepare_score_interval({boards}, {is_solved_or_not})")
    needed = imports_scipy(f"score_interval({[1] + [0] * (boards - 1)}, {is_solved_or_not})")
    assert prepared == needed == (boards > 8 or is_solved_or_not)


@pytest.mark.parametrize(("solved", "boards"), [(0, 15), (7, 20), (15, 15), (1, 1)])
def test_solved_or_not_is_clopper_pearson(solved, boards):
    exact = stats.binomtest(solved, boards).proportion_ci()
    assert score_interval([1] * solved + [0] * (boards - solved), True) == pytest.approx(exact, abs=1e-6)


def test_epochs_narrow_an_interval_only_as_far_as_they_differ():
    once = score_interval([1] * 6 + [0] * 6, True)
    assert score_interval([1] * 6 + [0] * 6, True, plays=48) == once
    low, high = score_interval([0.25, 0.5, 0.75] * 4, True, plays=48)
    assert once[0] < low < high < once[1]


def test_a_low_score_has_a_narrow_interval():
    assert score_interval([0.025, 0.05, 0.025, 0.04, 0.02, 0.04], False)[1] < 0.06


@pytest.mark.parametrize("ties", [0, 5, 50, 1000])
@pytest.mark.parametrize(
    ("wins", "is_solved_or_not"), [([1] * 10, True), ([0.025] * 10, False), ([0.02, 0.1] * 5, False)]
)
def test_ten_wins_to_none_is_conclusive(wins, is_solved_or_not, ties):
    differences = wins + [0] * ties
    assert difference_interval(differences, is_solved_or_not)[0] > 0
    assert boards_to_settle(differences, is_solved_or_not) is None


@given(st.lists(st.integers(-50, 50).map(lambda pairs: pairs / 50), min_size=1, max_size=30), st.booleans())
def test_a_difference_is_symmetric_and_widens_with_more_comparisons(differences, is_solved_or_not):
    low, high = difference_interval(differences, is_solved_or_not)
    assert difference_interval([-d for d in differences], is_solved_or_not) == pytest.approx((-high, -low))
    wider = difference_interval(differences, is_solved_or_not, comparisons=10)
    assert -1 <= wider[0] <= low <= fmean(differences) <= high <= 1 and wider[1] - wider[0] >= high - low


@pytest.mark.parametrize(
    ("seen", "is_solved_or_not"),
    [([1] * 4 + [-1] + [0] * 10, True), ([0.2, -0.1, 0.1, 0, -0.05, 0.15], False)],
)
def test_the_boards_that_would_settle_a_question_mostly_do(seen, is_solved_or_not):
    dice, needed = random.Random(0), boards_to_settle(seen, is_solved_or_not)
    lows = [difference_interval(dice.choices(seen, k=needed), is_solved_or_not)[0] for _ in range(300)]
    assert 0.7 < fmean(low > 0 for low in lows) < 0.95


def test_few_equal_boards_settle_nothing():
    assert [boards_to_settle([gap] * 3, False) for gap in (0, 0.5)] == [183, 6]


def test_the_first_releases_interval_is_agresti_coull():
    # By the textbook formula: 8.92 / 23.84, plus or minus 1.96 * sqrt(0.3742 * 0.6258 / 23.84).
    assert first_release_interval([1] * 7 + [0] * 13) == pytest.approx((0.1799, 0.5684), abs=1e-4)


def test_the_sign_test():
    assert [sign_test(6, 0), sign_test(1, 9), sign_test(3, 3), sign_test(0, 0)] == [2 / 64, 22 / 1024, 1, 1]


@pytest.mark.parametrize("boards", [6, 15, 60])
def test_epochs_of_boards_that_differ_in_difficulty_are_covered(boards):
    dice = random.Random(0)

    def sample():
        chances = [dice.betavariate(2, 1) for _ in range(boards)]
        return [fmean(dice.random() < chance for _ in range(4)) for chance in chances]

    assert coverage((score_interval(sample(), True, 4 * boards) for _ in range(1000)), 2 / 3) >= 0.93


@given(FRACTIONS, st.randoms())
def test_a_ratios_interval_holds_it(bottoms, dice):
    tops = [dice.choice([0, 1, bottom, dice.random()]) for bottom in bottoms]
    if any(bottoms):
        low, high = ratio_interval(tops, bottoms)
        assert 0 <= low <= fmean(tops) / fmean(bottoms) <= high and low < high


@pytest.mark.slow
@pytest.mark.parametrize("boards", [6, 15, 60])
def test_the_memory_gap_is_covered(boards):
    """Beta scores, for players from weak to strong, whose luck on a board carries over more or less."""
    dice, lowest = random.Random(0), 1.0
    for plain, aided, link in (
        (0.4, 0.8, 0),
        (0.4, 0.8, 0.8),
        (0.05, 0.3, 0.3),
        (0.6, 0.97, 0.5),
        (0.5, 0.5, 0.95),
    ):
        luck = stats.norm.cdf(
            stats.multivariate_normal(cov=[[1, link], [link, 1]]).rvs(20_000, random_state=0)
        )
        pairs = stats.beta.ppf(luck, [15 * plain, 15 * aided], [15 * (1 - plain), 15 * (1 - aided)])
        population, (top, bottom) = pairs.tolist(), pairs.mean(axis=0)
        samples = (zip(*dice.choices(population, k=boards), strict=True) for _ in range(SAMPLES))
        lowest = min(lowest, coverage((ratio_interval(*sample) for sample in samples), top / bottom))
    print(f"Memory Gap, {boards} boards: {lowest:.1%}")
    assert lowest >= 0.93


def coverage(intervals, truth):
    return fmean(low - 1e-9 <= truth <= high + 1e-9 for low, high in intervals)


@pytest.fixture(scope="module", params=["matching-pairs", "maze"])
def roster_scores(request):
    panel = shipped_fleet().panel(request.param)
    game, sizes = load_game(panel.game), sorted({(task.rows, task.cols) for task in panel.tasks})
    roster = importlib.import_module(f"rngbench_game.games.{game_folders()[panel.game].name}.roster")

    def score(policy, number):
        play, dialogue = game.start(game.task("t", *sizes[number % len(sizes)], 1000 + number)), []
        while not play.done:
            dialogue += [{"role": m.role, "content": m.content} for m in play.messages[len(dialogue) :]]
            play.answer(policy(dialogue, {}))
        return float(play.metrics()[game.task_metric])

    policies = (getattr(roster, reference.function) for reference in panel.roster)
    return request.param, [[score(policy, number) for number in range(BOARDS)] for policy in policies]


@pytest.mark.slow
@pytest.mark.parametrize("boards", [6, 15, 60])
def test_the_rosters_scores_and_their_differences_are_covered(roster_scores, boards):
    (panel, by_reference), dice = roster_scores, random.Random(0)
    pairs = itertools.combinations(by_reference, 2)
    differences = [[a - b for a, b in zip(*pair, strict=True)] for pair in pairs]
    for interval, populations in ((score_interval, by_reference), (difference_interval, differences)):
        lowest = math.inf
        for population in populations:
            samples = (dice.choices(population, k=boards) for _ in range(SAMPLES))
            lowest = min(lowest, coverage((interval(s, panel == "maze") for s in samples), fmean(population)))
        print(f"{panel}, {boards} boards, {interval.__name__}: {lowest:.1%}")
        assert lowest >= 0.93
