"""The search, on paths whose models are simply their own losses."""

from functools import partial

import numpy as np
import pytest

from fitpath.inference.threads import run_sequential
from fitpath.selection.choice import SelectionRule
from fitpath.selection.path_search import FoldEvaluator, PathSearch, SearchSchedule


class ScriptedSolver:
    def __init__(self, losses):
        self.remaining = list(losses)

    @property
    def ended(self):
        return not self.remaining

    def advance(self, steps):
        taken, self.remaining = self.remaining[:steps], self.remaining[steps:]
        return taken


def run_search(*folds, rule=None, stride=2, count_stalled=None):
    evaluators = [
        FoldEvaluator(partial(ScriptedSolver, f), lambda path: np.array([path, path], float))
        for f in folds
    ]
    search = PathSearch(evaluators, rule or SelectionRule(), 1, run_sequential)
    search.run(SearchSchedule(100, stride, stride, count_stalled), lambda _: None)
    return search


def test_the_best_point_is_kept_and_any_other_can_be_had():
    search = run_search([3, 1, 2, 5, 4, 6, 7])
    assert search.choose().index == 1
    assert [search.get_model(0, point)[0] for point in range(7)] == [3, 1, 2, 5, 4, 6, 7]


@pytest.mark.parametrize("stride", [1, 3, 50])
def test_a_stalled_search_stops_at_the_same_point_whatever_the_stride(stride):
    search = run_search([5, 4, 6, 3, 6, 6, 1, 0], stride=stride, count_stalled=lambda best: 2)
    assert (len(search), search.choose().index) == (6, 3)


def test_a_search_stalls_from_the_first_point_below_the_floor():
    rule = SelectionRule(loss_floor=5.5)
    search = run_search(range(9, 0, -1), rule=rule, count_stalled=lambda best: 2)
    assert (len(search), search.choose().index) == (7, 4)


def test_a_fold_that_has_ended_keeps_its_last_score_and_model():
    search = run_search([4, 2], [6, 5, 4, 0, 2])
    assert search.losses.tolist() == [5, 3.5, 3, 1, 2]
    assert search.get_model(0, 3) == [2]


def test_one_standard_error_takes_the_simplest_point_within_it():
    assert (
        run_search([9, 2.9, 1], [9, 2.9, 3], rule=SelectionRule(one_standard_error=True))
        .choose()
        .index
        == 1
    )
    assert (
        run_search([9, 3.1, 1], [9, 3.1, 3], rule=SelectionRule(one_standard_error=True))
        .choose()
        .index
        == 2
    )


def test_an_earlier_step_must_beat_the_last_by_a_paired_standard_error():
    rule = SelectionRule(margin=1)
    assert run_search([1, 1.5], [9, 8.9], rule=rule).choose().index == 1
    assert run_search([1, 1.2], [9, 9.1], rule=rule).choose().index == 0
    assert run_search([1, 1.2], [9, 9.1], rule=SelectionRule(margin=4)).choose().index == 1
    assert (
        run_search([1, 1.2], [9, 9.1], rule=SelectionRule(margin=1, min_gain=0.05)).choose().index
        == 1
    )
