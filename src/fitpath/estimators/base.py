"""What every estimator does: check its input as scikit-learn requires, and run its trainer."""

import math
import re
from dataclasses import fields, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from fitpath.experiment.training import normalize_weights, train_model
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.cells import convert_to_pandas
from fitpath.inference.errors import InputError
from fitpath.inference.parse import parse_frame
from fitpath.memory import require_memory
from fitpath.reading.load import build_table_from_frame
from fitpath.reading.table import Table
from fitpath.selection.folds import Fold, make_folds
from fitpath.settings import (
    DataSettings,
    ModelSettings,
    Settings,
    TrainingSettings,
    ValidationSettings,
)
from fitpath.settings.checks import require
from fitpath.trainers import FitResult, create_trainer

_ARGUMENT_BY_KEY = {"validation.folds": "cv", "validation.size": "cv", "training.name": "solver"}
_CONFIG_KEY = r"\b(?:data|model|training|validation)[.=]\w+"
# Quoted text is the user's, and is never rewritten.
_TOKEN = re.compile(rf"\B'[^']*'|(?P<key>{_CONFIG_KEY})")


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Takes arrays, and data frames with categories, dates and missing values."""

    _name = ""  # of the model, in conf/model/

    cv: Any
    metric: str
    rule: str
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit `X` (rows, columns) to `y` (rows,).

        Whole numbers in `sample_weight` act as repeated rows. `groups` go to the splitter in `cv`.
        """
        X = self._validate_inputs(X, reset=True)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if np.ma.is_masked(y):
            raise InputError("y has masked values: drop those rows.")
        y = self._encode_target(column_or_1d(y, warn=True))
        check_consistent_length(X, y)
        if len(y) == 1:
            raise InputError("A model cannot be fitted to 1 sample.")
        try:
            self._column_names = [str(name) for name in getattr(X, "columns", ())] or [
                f"x{index}" for index in range(X.shape[1])
            ]
            trainer = create_trainer(self._build_settings())
            weight = _validate_weights(sample_weight, len(y))
            table = normalize_weights(build_table_from_frame(X, y, weight, trainer.task))
            table = self._prepare_table(replace(table, exposure_index=self._find_exposure(table)))
            rows = np.flatnonzero(table.weight)
            folds = self._make_folds(table, rows, trainer.settings.validation, groups)
            result = train_model(trainer, table, rows, folds)
        except InputError as error:
            raise InputError(self._translate_message(str(error))) from None
        self.predictor_, self.module_ = result.predictor, result.predictor.module
        self.status_, self.path_, self.curve_ = str(result.status), result.path, result.curve
        self._store_attributes(result)
        return self

    def _build_settings(self) -> Settings:
        """Each argument sets the config key of the same name."""
        keys = self._translate_arguments()

        def select_keys(section: Any) -> dict[str, Any]:
            return {key.name: keys[key.name] for key in fields(section) if key.name in keys}

        task = "classification" if is_classifier(self) else "regression"
        return Settings(
            DataSettings(task=task, **select_keys(DataSettings)),
            ModelSettings(self._name, **select_keys(ModelSettings)),
            TrainingSettings(
                keys.get("solver", "exact"), seed=self._get_seed(), **select_keys(TrainingSettings)
            ),
            self._build_validation(self._needs_validation()),
        )

    def _translate_arguments(self) -> dict[str, Any]:
        """Return the arguments in the form that the config keys take."""
        arguments = self.get_params(deep=False).items()
        keys = {key: _convert_to_builtin(value) for key, value in arguments if key != "cv"}
        for key in keys.keys() & {"monotone", "penalty_factors"}:
            keys[key] = self._name_columns(key, keys[key])
        return keys

    def _needs_validation(self) -> bool:
        return bool(getattr(self, "early_stopping", True))

    def _store_attributes(self, result: FitResult) -> None:
        raise NotImplementedError

    def _encode_target(self, y: Any) -> Any:
        raise NotImplementedError

    def _prepare_table(self, table: Table) -> Table:
        return table

    def _find_exposure(self, table: Table) -> int | None:
        return None

    def _name_columns(self, argument: str, values: Any) -> dict[str, Any]:
        """Key an argument by column name. It may be keyed by index, or list a value for each."""
        names = self._column_names
        if values is None:
            return {}
        if not isinstance(values, dict):
            is_valid = isinstance(values, list) and len(values) == len(names)
            require(is_valid, argument, values, f"a dict by column, or {len(names)} values")
            values = dict(zip(names, values, strict=True))
        return {
            names[key] if str(key) not in names and key in range(len(names)) else str(key): value
            for key, value in values.items()
        }

    def _translate_message(self, message: str) -> str:
        """Name arguments in place of config keys, and omit the advice that needs any other key.

        Such a key is in parentheses, or else in the last sentences.
        """
        arguments = self.get_params(deep=False)

        def rename_key(match: re.Match[str]) -> str:
            name = _ARGUMENT_BY_KEY.get(match[0], match[0].partition(".")[2])
            return name if match["key"] and name in arguments else match[0]

        message = re.sub(rf" \({_CONFIG_KEY}\)", "", _TOKEN.sub(rename_key, message))
        start = next((match.start() for match in _TOKEN.finditer(message) if match["key"]), 0)
        return message[: message.rfind(". ", 0, start) + 1] or message

    def _get_seed(self) -> int:
        state = self.random_state
        if state is None or isinstance(state, Integral):
            return int(state or 0)
        return int(check_random_state(state).randint(2**31))

    def _build_validation(self, is_needed: bool) -> ValidationSettings:
        """`cv` is a number of folds, a fraction to hold out, or a splitter or list of splits."""
        settings = ValidationSettings(seed=self._get_seed(), metric=self.metric, rule=self.rule)
        if not is_needed:
            return replace(settings, name="none")
        if isinstance(self.cv, Integral):
            return replace(settings, folds=int(self.cv))
        if isinstance(self.cv, Real):
            return replace(settings, name="holdout", size=float(self.cv))
        return settings

    def _make_folds(
        self, table: Table, rows: Ints, validation: ValidationSettings, groups: Any
    ) -> list[Fold]:
        if validation.name == "none":
            if self.cv is None or isinstance(self.cv, Integral):
                return []
            # With nothing to choose, only a single split matters: its own model is kept.
            folds = self._make_folds(table, rows, self._build_validation(True), groups)
            return folds if len(folds) == 1 else []
        if self.cv is None or isinstance(self.cv, Real):
            if groups is not None:
                raise InputError("groups need a splitter that uses them, as in cv=GroupKFold(5).")
            return make_folds(table, rows, validation)
        splitter = check_cv(self.cv, table.y, classifier=is_classifier(self))
        folds = [
            Fold(*(np.sort(part[table.weight[part] > 0]) for part in map(np.asarray, split)))
            for split in splitter.split(np.empty((len(table), 0)), table.y, groups)
        ]
        folds = [fold for fold in folds if len(fold.train) and len(fold.val)]
        return folds or make_folds(table, rows, validation)

    def _validate_inputs(self, X: Any, reset: bool) -> Any:
        """A frame is returned as it is, for its columns to be typed; all else becomes floats."""
        X = convert_to_pandas(X)
        is_typed = not reset and any(column.kind != "number" for column in self.predictor_.columns)
        if hasattr(X, "iloc") and X.ndim == 2 and X.size:
            if reset or is_typed or hasattr(self, "feature_names_in_"):
                return validate_data(self, X, reset=reset, skip_check_array=True)
        elif is_typed:
            raise InputError("This model has columns that are not numbers: pass a data frame.")
        if np.ma.isMaskedArray(X):
            X = np.ma.filled(X.astype(float), np.nan)
        if issparse(X):  # as OneHotEncoder makes by default
            require_memory(math.prod(X.shape), "A dense copy of X", "Use fewer rows or columns.")
            X = X.toarray()
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def _parse_inputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = self._validate_inputs(X, reset=False)
        return X if isinstance(X, np.ndarray) else parse_frame(X, self.predictor_.columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _convert_to_builtin(value: Any) -> Any:
    """Parameter grids often hold NumPy values."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict | pd.Series):
        return {key: _convert_to_builtin(item) for key, item in value.items()}
    is_sequence = isinstance(value, list | tuple | range)
    return list(map(_convert_to_builtin, value)) if is_sequence else value


def _validate_weights(sample_weight: Any, row_count: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = (
        np.full(row_count, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    )
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight must have one value for each of {row_count} rows, not {weights.shape}."
        )
    if not weights.any():
        raise InputError("sample_weight must contain at least one non-zero weight.")
    return np.asarray(weights)
