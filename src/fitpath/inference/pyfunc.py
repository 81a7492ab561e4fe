"""The loader module of `mlflow.pyfunc.load_model`: a model that takes unparsed rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .cells import convert_to_pandas
from .columns import Column
from .errors import InputError
from .explanation import explain_rows
from .parse import parse_frame
from .predictor import Predictor


class PyfuncModel:
    """Adapts a Predictor to MLflow's pyfunc interface."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        """One prediction for each row; with `params={"details": True}`, a frame of all outputs.

        `params={"explain": True}` returns that frame with each column's effect too.
        """
        predictor, params = self.predictor, params or {}
        frame = _convert_to_frame(rows, predictor.columns)
        x = parse_frame(frame, predictor.columns)
        if not (params.get("details") or params.get("explain")):
            return predictor.decode_predictions(predictor.predict(x))
        details = predictor.predict_details(x)
        if params.get("explain"):
            details |= explain_rows(predictor, x)
        return pd.DataFrame(details, index=frame.index)

    def get_raw_model(self) -> PyfuncModel:
        """This model, without MLflow's wrapper."""
        return self


def _convert_to_frame(rows: Any, columns: Sequence[Column]) -> pd.DataFrame:
    """Convert a frame, a list of rows, a dict of columns or one row's dict to a pandas frame."""
    if isinstance(rows := convert_to_pandas(rows), pd.DataFrame):
        return rows
    if isinstance(rows, Mapping) and not any(map(np.ndim, rows.values())):
        rows = [rows]
    elif isinstance(rows, np.ndarray) and rows.ndim == 1 and not rows.dtype.names:
        rows = {columns[0].name: rows} if len(columns) == 1 else rows  # a server's `inputs` list
    try:
        frame = pd.DataFrame(rows)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The rows must be a data frame, a list of dicts or a dict of columns: {error}"
        ) from error
    # A server wraps each cell of `inputs` and `instances` in an array without dimensions.
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        cells = [cell[()] if isinstance(cell, np.ndarray) else cell for cell in frame[name]]
        frame[name] = pd.Series(cells, frame.index)
    return frame


def _load_pyfunc(directory: str) -> PyfuncModel:
    """MLflow calls this function by name."""
    return PyfuncModel(Predictor.load(Path(directory)))
