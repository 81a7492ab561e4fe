import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fitpath.reading.table import Table
from fitpath.selection.folds import make_folds, split_test
from fitpath.settings import ValidationSettings

seeds = st.integers(0, 10**6)


def make_table(y, **fields):
    return Table((), np.empty((len(y), 0)), np.asarray(y, float), np.ones(len(y)), **fields)


def split_table(table, seed, scheme, **keys):
    train, test = split_test(table, 0.2, seed, scheme)
    assert sorted([*train, *test]) == list(range(len(table)))
    return train, test, make_folds(table, train, ValidationSettings(scheme, seed=seed, **keys))


@given(seeds, st.integers(8, 60))
def test_plain_folds_are_the_documented_ones(seed, rows):
    train, _, folds = split_table(make_table(np.zeros(rows)), seed, "kfold")
    expected = np.array_split(np.random.default_rng(seed).permutation(train), 5)
    assert [fold.val.tolist() for fold in folds] == [sorted(val) for val in expected]


@given(seeds)
def test_classes_keep_their_shares(seed):
    y = np.random.default_rng(seed).permutation([0] * 150 + [1] * 25 + [2] * 24 + [3])
    _, test, folds = split_table(make_table(y, classes=(0, 1, 2, 3)), seed, "kfold", repeats=2)
    assert np.abs(np.bincount(y[test], minlength=4) - [30, 5, 5, 0]).max() <= 1
    assert 3 not in y[test]
    assert np.ptp([np.bincount(y[fold.val], minlength=4) for fold in folds], axis=0).max() <= 1
    assert folds[0].val.tolist() != folds[5].val.tolist()


@given(seeds)
def test_no_group_is_on_both_sides(seed):
    groups = np.random.default_rng(seed).integers(0, 30, 200).astype(float)
    train, test, folds = split_table(
        make_table(np.zeros(200), key=groups), seed, "group", column="g"
    )
    for left, right in [(train, test), *folds]:
        assert len(right) > 15
        assert not set(groups[left]) & set(groups[right])
    assert sorted(np.concatenate([fold.val for fold in folds])) == train.tolist()


@given(seeds)
def test_time_trains_only_on_the_past(seed):
    times = np.random.default_rng(seed).integers(0, 40, 200).astype(float)
    train, test, folds = split_table(make_table(np.zeros(200), key=times), seed, "time", column="t")
    assert len(folds) == 5
    for past, future in [(train, test), *folds]:
        assert times[past].max() < times[future].min()


@given(seeds)
def test_a_class_that_few_groups_hold_is_on_both_sides(seed):
    groups = np.repeat(np.arange(40.0), 10)
    y = (groups < 6) & (np.arange(400) % 10 == 9)
    train, test, folds = split_table(
        make_table(y, key=groups, classes=(0, 1)), seed, "group", column="g"
    )
    assert (y[train].sum(), y[test].sum()) == (5, 1)
    assert [y[fold.val].sum() for fold in folds] == [1] * 5


@given(seeds, st.integers(1, 5))
def test_a_gap_separates_each_fold_from_its_past(seed, gap):
    times = np.random.default_rng(seed).permutation(np.arange(200.0) // 4)
    table = make_table(np.zeros(200), key=times)
    _, _, folds = split_table(table, seed, "time", column="t", gap=gap)
    assert {times[val].min() - times[train].max() for train, val in folds} == {gap + 1}
