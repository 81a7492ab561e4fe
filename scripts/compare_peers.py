"""Test loss and CPU time of fitpath's defaults, as ratios to a peer's with its own defaults.

python scripts/compare_peers.py DIRECTORY --models gbm auto --cache ~/.cache/fitpath-peers

DIRECTORY contains ames.csv and the other files of TABLES. The peers are in the `benchmark` extra.
"""

# ruff: noqa: E402 (the libraries read their thread limits when they are imported)
import os

for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import argparse
import hashlib
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.further_tables import FURTHER_TABLES, load_further_table
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from fitpath.experiment.run import load_run_table
from fitpath.reading.load import build_table_from_frame
from fitpath.selection.folds import make_folds
from fitpath.settings import DataSettings, ModelSettings, Settings, TableSettings
from fitpath.trainers import create_trainer

OTHER_OUTCOMES = ["nvisits", "ovisits", "novisits", "emergency", "hospital"]
TABLES = {
    "hitters": {"target": "Salary"},
    "auto": {"target": "mpg", "drop": ["name"], "categorical": ["origin"]},
    "insurance": {"target": "Claims", "categorical": ["District"]},
    "penguins_raw": {"target": "Species", "drop": ["Individual ID", "Sample Number"]},
    "beps": {"target": "vote"},
    "attrition": {"target": "Attrition"},
    "nmes1988": {"target": "visits", "drop": OTHER_OUTCOMES},
    "medexp": {"target": "med"},
    "spam": {"target": "spam", "drop": ["test"]},
    "caravan": {"target": "Purchase"},
    "seoul_bike": {"target": "Rented Bike Count"},
    "lending_club": {"target": "Class"},
    "check_times": {"target": "check_time", "drop": ["package"]},
    "cps1988": {"target": "wage"},
    "diamonds": {"target": "price"},
    "ames": {"target": "SalePrice", "drop": ["Order", "PID"], "categorical": ["MS SubClass"]},
    "letter": {"target": "lettr"},
    "gasoline": {"target": "octane"},
}
REPORTED_APART = "gasoline"  # trees do so badly on spectra that it would decide the mean
SMALL_TABLE_ROWS = 3000  # below this, the score on one test set has a high variance
PEERS = {"spline": "ebm", "gbm": "catboost", "auto": "catboost"}


def load_table(directory, name):
    if name in FURTHER_TABLES:
        task, x, y = load_further_table(name)
        return DataSettings(task=task), build_table_from_frame(x, y, task=task)
    data = TableSettings(path=str(directory / f"{name}.csv"), **TABLES[name])
    return data, load_run_table(Settings(data, ModelSettings("baseline")))


def split_rows(table, seed):
    """Return the ascending training and test rows: 80% and 20%, stratified by class."""
    rows = np.arange(len(table), dtype=np.int32)
    strata = table.y if table.classes else None
    return map(np.sort, train_test_split(rows, test_size=0.2, random_state=seed, stratify=strata))


def compute_loss(table, rows, predictions):
    if table.classes:
        return log_loss(table.y[rows], predictions, labels=range(len(table.classes)))
    return root_mean_squared_error(table.y[rows], predictions)


def build_peer_frame(table):
    """Return the columns that fitpath kept: categories as text, dates as trend and calendar."""
    x, columns = table.take_rows(np.arange(len(table))), {}
    for index, (column, values) in enumerate(zip(table.columns, x.T, strict=True)):
        columns[f"x{index}"] = values.astype(str) if column.kind == "category" else values
        if column.kind == "date":
            dates = pd.to_datetime(values, unit="D")
            for part in ("month", "day_of_week", "hour"):
                if (parts := getattr(dates, part)).nunique() > 1:
                    columns[f"x{index}_{part}"] = np.asarray(parts, dtype=float)
    return pd.DataFrame(columns)


def create_peer(peer, frame, is_classifier):
    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    if peer == "catboost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        return (CatBoostClassifier if is_classifier else CatBoostRegressor)(
            cat_features=list(frame.columns[is_text]),
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
        )
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    return (ExplainableBoostingClassifier if is_classifier else ExplainableBoostingRegressor)(
        feature_types=["nominal" if flag else "auto" for flag in is_text], n_jobs=1
    )


def score_peer(peer, table, train, test):
    """Return the peer's test loss, and the CPU seconds of its fit."""
    frame = build_peer_frame(table)
    model = create_peer(peer, frame, bool(table.classes))
    start = time.process_time()
    model.fit(frame.iloc[train], table.y[train].astype(int if table.classes else float))
    seconds = time.process_time() - start
    predict = model.predict_proba if table.classes else model.predict
    return compute_loss(table, test, predict(frame.iloc[test])), seconds


def score_fitpath(model, data, table, train, test):
    """Return the model's test loss, and the CPU seconds of its fit, folds included."""
    settings = Settings(data, ModelSettings(model))
    start = time.process_time()
    folds = make_folds(table, train, settings.validation)
    predictor = create_trainer(settings).fit(table, train, folds).predictor
    seconds = time.process_time() - start
    return compute_loss(table, test, predictor.predict(table.take_rows(test))), seconds


def read_or_compute(cache, name, compute):
    if cache is None:
        return compute()
    if not (path := cache / f"{name}.json").exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def compare_on_table(arguments, model, name):
    """Return the mean over the splits of [[loss, seconds], [the peer's loss, its seconds]]."""
    data, table = load_table(arguments.directory, name)
    peer, scores = PEERS[model], []
    for seed in range(arguments.splits if len(table) < SMALL_TABLE_ROWS else 1):
        train, test = split_rows(table, seed)
        digest = hashlib.sha256(test.tobytes() + table.y[test].tobytes()).hexdigest()[:12]
        compute = partial(score_peer, peer, table, train, test)
        peer_score = read_or_compute(arguments.cache, f"{peer}-{name}-{seed}-{digest}", compute)
        fit = partial(score_fitpath, model, data, table, train, test)
        if not (seed or arguments.peers_only or len(table) >= SMALL_TABLE_ROWS):
            fit()  # imports and compiled kernels are loaded outside the timed fits
        scores.append([(np.nan, np.nan) if arguments.peers_only else fit(), peer_score])
    return np.mean(scores, axis=0)


def print_comparison(arguments, model):
    peer, results = PEERS[model], {}
    print(f"\n| Table | `{model}` | {peer} | Ratio | Seconds | The peer's seconds |")
    print("|---|---|---|---|---|---|")
    for name in arguments.tables:
        results[name] = compare_on_table(arguments, model, name)
        (loss, seconds), (peer_loss, peer_seconds) = results[name]
        cells = f"{loss:.4g} | {peer_loss:.4g} | {loss / peer_loss:.3f}"
        print(f"| {name} | {cells} | {seconds:.2f} | {peer_seconds:.2f} |", flush=True)
    if scores := [score for name, score in results.items() if name != REPORTED_APART]:
        losses, seconds = np.transpose(scores, (2, 1, 0))  # each is (fitpath and peer, tables)
        ratios, (total, peer_total) = losses[0] / losses[1], seconds.sum(axis=1)
        print(
            f"\nOver {len(ratios)} tables, without {REPORTED_APART}: loss ratio "
            f"{np.exp(np.log(ratios).mean()):.3f} (geometric mean), at worst {ratios.max():.3f}; "
            f"{total:.1f} s against {peer_total:.1f} s, {peer_total / total:.1f} times as fast."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--tables", nargs="+", choices=TABLES | FURTHER_TABLES, default=list(TABLES)
    )
    parser.add_argument(
        "--further",
        dest="tables",
        action="store_const",
        const=list(FURTHER_TABLES),
        help="use the tables that did not choose the defaults",
    )
    parser.add_argument("--splits", type=int, default=3, help="of each table under 3,000 rows")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the peers' results")
    parser.add_argument("--peers-only", action="store_true", help="only fill the cache")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for model in arguments.models:
        print_comparison(arguments, model)


if __name__ == "__main__":
    main()
