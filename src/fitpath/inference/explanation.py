"""The columns of `fitpath predict --explain`."""

import numpy as np

from .arrays import Floats, Ints
from .predictor import Predictor

BLOCK_CELLS = 1 << 22
BASE_NAME = "effect_base"


def explain_rows(predictor: Predictor, x: Floats) -> dict[str, Floats]:
    """Return BASE_NAME and each column's effect for a raw matrix, on the link's scale.

    Of more than two classes, each row explains the logit of its predicted class.
    """
    values = np.empty((1 + x.shape[1], len(x)))
    size = max(1, BLOCK_CELLS // (len(values) * max(1, len(predictor.classes))))
    for start in range(0, len(x), size):
        block = x[start : start + size]
        contributions = predictor.compute_contributions(block)
        base = predictor.convert_to_link_scale(contributions.base)
        effects = predictor.convert_to_link_scale(contributions.effects)
        outputs: Ints = np.zeros(len(block), np.int64)
        if len(base) > 1:
            outputs = predictor.predict_class_indices(predictor.predict(block))
        values[0, start : start + size] = base[outputs]
        values[1:, start : start + size] = effects[:, np.arange(len(block)), outputs]
    if predictor.response.is_logarithmic:
        values[0] += np.log(predictor.response.transform.scale)
    return dict(zip(list_effect_names(predictor), values + 0.0, strict=True))  # turns -0 into 0


def list_effect_names(predictor: Predictor) -> list[str]:
    """Return BASE_NAME and effect_COLUMN. An input that is itself named base gains _input."""
    names = [f"effect_{column.name}" for column in predictor.columns]
    free_name = BASE_NAME
    while free_name in names:
        free_name += "_input"
    return [BASE_NAME, *(free_name if name == BASE_NAME else name for name in names)]


def describe_effect_scale(predictor: Predictor) -> str:
    """Return what the effects of `explain_rows` sum to."""
    if len(predictor.classes) == 2:
        return f"the log odds of '{predictor.classes[predictor.positive]}'"
    if predictor.classes:
        return "the logit of the row's predicted class, less the mean logit of all classes"
    if shift := predictor.response.transform.log_shift:
        return f"log({shift:g} + prediction)"
    return "log(prediction)" if predictor.response.is_logarithmic else "the prediction"
