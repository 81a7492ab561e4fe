"""LightGBM's parameters and the schedule of rounds, from the keys of conf/model/gbm.yaml."""

from typing import Any

from fitpath.selection.path_search import SearchSchedule
from fitpath.settings import Settings

MODEL_KEYS = (
    "n_estimators",
    "learning_rate",
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "l2_regularization",
    "max_features",
    "subsample",
    "random_thresholds",
)
MIN_ROUNDS, MAX_ROUNDS = 100, 1000  # of n_estimators=auto
MIN_STALLED_ROUNDS, STALLED_FRACTION = 40, 0.15
MIN_LEAVES, MAX_LEAVES = 12, 64
SMALL_TABLE_ROWS = 2000
FIRST_RATE, MAX_RATE_FACTOR, ROUNDS_PER_INCREMENT = 0.05, 4, 150
MAX_RATE = 0.5


def compute_learning_rate(settings: Settings, class_count: int, round_index: int) -> float:
    """Return model.learning_rate, or what auto gives for that round, counted from 0.

    A noisy table stops early and needs small steps. One that still improves after hundreds of
    rounds has little noise, and would take thousands at that rate.
    """
    if (rate := settings.model.learning_rate) != "auto":
        return float(rate)
    speedup = _compute_speedup(class_count)
    factor = min(1 + speedup * round_index / ROUNDS_PER_INCREMENT, MAX_RATE_FACTOR)
    return min(FIRST_RATE * speedup * factor, MAX_RATE)


def build_schedule(settings: Settings, class_count: int, has_folds: bool) -> SearchSchedule:
    """Return how many rounds to try. Only early stopping sets `count_stalled_points`."""
    training, speedup = settings.training, _compute_speedup(class_count)

    def count_stalled_rounds(best_round: int) -> int:
        if training.patience != "auto":
            return int(training.patience)
        return round(MIN_STALLED_ROUNDS / speedup + STALLED_FRACTION * best_round)

    is_stopping = has_folds and training.early_stopping
    if (limit := settings.model.n_estimators) == "auto":
        limit = max(MIN_ROUNDS, round(MAX_ROUNDS / speedup**1.5)) if is_stopping else MIN_ROUNDS
    return SearchSchedule(limit, 32, 64, count_stalled_rounds if is_stopping else None)


def build_parameters(settings: Settings, row_count: int) -> dict[str, Any]:
    """Return LightGBM's parameters for a table of `row_count` training rows."""
    model, is_small = settings.model, row_count < SMALL_TABLE_ROWS

    def resolve(key: str, automatic: float) -> Any:
        return automatic if (value := getattr(model, key)) == "auto" else value

    leaf_count = min(max(MIN_LEAVES, round(row_count**0.5 / 6)), MAX_LEAVES)
    # On few rows the best threshold is mostly noise. Random ones average to a smooth curve, and
    # regularize enough to allow smaller leaves and every column.
    leaf_rows = resolve("min_samples_leaf", 2 if is_small else 5)
    return {
        "extra_trees": resolve("random_thresholds", is_small),
        "max_depth": resolve("max_depth", -1),
        "num_leaves": resolve("max_leaf_nodes", leaf_count),
        "min_data_in_leaf": leaf_rows,
        "lambda_l2": model.l2_regularization,
        "feature_fraction": resolve("max_features", 1.0 if is_small else 0.7),
        "bagging_fraction": model.subsample,
        "bagging_freq": 1,
        # LightGBM's defaults allow no split of a category, or of a rare value, on a small table.
        "min_data_per_group": max(leaf_rows, 3 if is_small else 5),
        "cat_smooth": 3,  # LightGBM also ignores each level with fewer rows
        "min_data_in_bin": 1,
    }


def _compute_speedup(class_count: int) -> float:
    """A round has a tree for each class, so many classes take fewer and longer steps."""
    return float(max(1, class_count / 2) ** 0.6)
