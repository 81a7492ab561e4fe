"""Folds that share their sums must equal folds that each read their own rows."""

import numpy as np
import pandas as pd
import pytest

from fitpath.features.linear_design import LinearDesign
from fitpath.features.partition import RowPartition
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.folds import make_folds
from fitpath.settings import (
    DataSettings,
    ModelSettings,
    Settings,
    TrainingSettings,
    ValidationSettings,
)
from fitpath.trainers import create_trainer

ROW_COUNT = 12_000


def generate_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(ROW_COUNT, 4)) * [1, 1e-3, 50, 1] + [0, 5, 1e4, 1])
    frame = frame.add_prefix("x").assign(
        flag=rng.integers(2, size=ROW_COUNT) * 1.0,
        constant=3.0,
        level=pd.Categorical(rng.choice(list("abcd"), ROW_COUNT)),
    )
    return frame, frame["x0"] ** 2 * frame["x3"] + 1e6 + rng.normal(size=ROW_COUNT)


def build_designs(frame, y, log=(), validation=None, **model):
    validation = validation or ValidationSettings("kfold")
    model = ModelSettings("lasso", **{"degree": 3} | model)
    settings = Settings(DataSettings(log=list(log)), model, TrainingSettings("exact"), validation)
    weights = np.random.default_rng(1).uniform(0.5, 2, ROW_COUNT)
    table = build_table_from_frame(frame, y, weights, task="regression")
    rows, trainer = np.arange(100, ROW_COUNT, dtype=np.int32), create_trainer(settings)
    folds = make_folds(table, rows, validation)
    problem = trainer.create_problem(table, folds, trainer.create_loss(table, rows))
    return problem, problem.build_designs(problem.validator.list_training_rows(rows), np.zeros(1))


def assert_equal_to_own_passes(problem, designs):
    for fold, design in zip(problem.validator.folds, designs, strict=False):
        expected = LinearDesign(problem.table, fold.train, problem.config, problem.build_basis)
        expected.scoring_bounds = design.scoring_bounds
        assert design.term_names == expected.term_names
        for actual_statistics, expected_statistics in (
            (design.statistics, expected.statistics),
            (each.compute_held_out_statistics(fold.val) for each in (design, expected)),
        ):
            scales = np.sqrt(expected_statistics.gram.diagonal()) + 1
            difference = actual_statistics.gram - expected_statistics.gram
            assert np.abs(difference / scales / scales[:, None]).max() < 1e-8
            np.testing.assert_allclose(
                actual_statistics.moments, expected_statistics.moments, rtol=1e-7, atol=1e-4
            )


@pytest.fixture
def expanded_counts(monkeypatch):
    counts, sum_block = [], LinearDesign._sum_block

    def count_rows(design, shift, report, rows, x):
        counts.append(len(rows))
        return sum_block(design, shift, report, rows, x)

    monkeypatch.setattr(LinearDesign, "_sum_block", count_rows)
    return counts


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 5, "interactions": [["x0", "level"], ["x1", "x3"], ["flag", "x2"]]},
        {"degree": 2, "center": False},
        {"log": ["x3"]},
    ],
)
def test_each_row_is_expanded_once_for_all_folds(options, expanded_counts):
    problem, designs = build_designs(*generate_frame(), **options)
    for fold, design in zip(problem.validator.folds, designs, strict=False):
        design.compute_held_out_statistics(fold.val)
    assert sum(expanded_counts) == ROW_COUNT - 100
    assert_equal_to_own_passes(problem, designs)


@pytest.mark.parametrize(
    ("column", "value"),
    [("x0", 1e9), ("x0", 3.0), ("x0", np.nan), ("constant", 4.0), ("level", np.nan)],
)
def test_one_unusual_cell_stays_out_of_the_fold_that_holds_it_out(column, value):
    frame, y = generate_frame()
    frame.loc[5000, column] = value
    assert_equal_to_own_passes(*build_designs(frame, y))


@pytest.mark.parametrize(
    "validation", [ValidationSettings("kfold", repeats=2), ValidationSettings("time")]
)
def test_folds_beyond_one_partition_read_their_own_rows(validation):
    assert_equal_to_own_passes(*build_designs(*generate_frame(), validation=validation))


def test_folds_that_overlap_or_omit_rows_make_no_partition():
    table = build_table_from_frame(np.arange(6.0)[:, None], np.arange(6.0), task="regression")
    rows = np.arange(6)

    def partition(*parts):
        folds = [(np.setdiff1d(rows, part), np.array(part)) for part in parts]
        return RowPartition.from_folds(table, rows, folds, None)

    assert partition([0, 1], [2, 3], [4, 5]).find_parts(rows) == [0, 1, 2]
    assert partition([0, 1], [1, 3], [4, 5]) is None
    assert partition([0, 1], [2, 3], [4]) is None
