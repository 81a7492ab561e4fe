"""The description of a whole Predictor, from which every export is generated."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitpath.export.features import RawRow, describe_features, describe_outside_cells
from fitpath.export.graph import (
    MIN_EXPONENT,
    Node,
    add_all,
    apply,
    clip,
    combine,
    fill_missing,
    find_bin,
    list_variables,
    look_up,
    where,
)
from fitpath.export.networks import describe_linear_model
from fitpath.export.trees import describe_ensemble, describe_forest
from fitpath.inference.blend import Blend
from fitpath.inference.columns import Column, Label
from fitpath.inference.encoding import RESERVED_SLOTS
from fitpath.inference.ensemble import Ensemble
from fitpath.inference.errors import InputError
from fitpath.inference.evaluator import ModuleEvaluator
from fitpath.inference.forest import Forest
from fitpath.inference.intervals import Intervals
from fitpath.inference.linear_evaluator import LinearEvaluator
from fitpath.inference.links import MAX_EXPONENT, MIN_LOGIT_GAP, LogLink, SoftmaxLink
from fitpath.inference.network import Network
from fitpath.inference.predictor import Predictor
from fitpath.inference.response import TargetTransform


class Output(NamedTuple):
    """One column of `fitpath predict`. If it has `labels`, `node` is an index into them."""

    name: str
    node: Node
    labels: tuple[Label, ...] = ()


class Description(NamedTuple):
    """A model's `outputs`, and the `variables` to compute first, in that order."""

    outputs: list[Output]
    variables: list[Node]
    inputs: dict[Node, Column]  # those variables that are cells; an unused column has none


def describe_predictor(predictor: Predictor) -> Description:
    """Return the equivalent of `predictor.predict_details`, or raise InputError if it has none."""
    row = RawRow(predictor.columns)
    values, response = _describe_outputs(predictor, row), predictor.response
    if isinstance(response.link, SoftmaxLink):
        logits = [value * response.link.inverse_temperature for value in values]
        outputs = _describe_classes(predictor, logits)
    else:
        (value,) = values
        if isinstance(response.link, LogLink):
            value = apply("exp", clip(value, -MAX_EXPONENT, MAX_EXPONENT))
        prediction = _invert_transform(response.transform, value)
        outputs = [Output("prediction", prediction)]
        if predictor.intervals is not None:
            outputs += _describe_intervals(predictor.intervals, response.transform, prediction, row)
    outside_count = add_all(describe_outside_cells(predictor.encoding, row))
    outputs.append(Output("outside_range", clip(outside_count, high=1), (False, True)))
    variables = list_variables([output.node for output in outputs])
    cells = sorted((node for node in variables if node.operator == "input"), key=lambda n: n.data)
    return Description(outputs, variables, {node: predictor.columns[node.data] for node in cells})


def _describe_outputs(predictor: Predictor, row: RawRow) -> list[Node]:
    match evaluator := predictor.evaluator:
        case LinearEvaluator():
            outputs = describe_linear_model(evaluator, row)
        case ModuleEvaluator(Forest() as forest, encoding):
            outputs = describe_forest(forest, describe_features(encoding, row))
        case ModuleEvaluator(Ensemble() as ensemble, encoding):
            outputs = describe_ensemble(ensemble, describe_features(encoding, row))
        case ModuleEvaluator(Blend() as blend):
            outputs = _describe_blend(blend, row)
        case ModuleEvaluator(Network(head=head)):
            raise InputError(
                f"This model cannot be exported: {head.target} is your own PyTorch module, and "
                "only the built-in models can be translated. Use `fitpath predict` or MLflow's "
                "pyfunc."
            )
        case _:
            raise TypeError(f"No export is defined for the module {predictor.module.kind}.")
    if predictor.exposure_index is None:
        return outputs
    exposure = row.cells[predictor.exposure_index]
    failure = Node("fail", (exposure,), "An exposure must be a number from 0 up, not ")
    offset = where(exposure >= 0, apply("log", clip(exposure, math.exp(-MAX_EXPONENT))), failure)
    return [output + offset for output in outputs]


def _describe_blend(blend: Blend, row: RawRow) -> list[Node]:
    weighted = []
    for member, weight in zip(blend.members, blend.weights, strict=True):
        outputs, response = _describe_outputs(member, row), member.response
        if isinstance(response.link, SoftmaxLink):
            weight *= response.link.inverse_temperature
        elif response.transform != blend.transform:
            prediction = _invert_transform(response.transform, outputs[0])
            outputs = [_apply_transform(blend.transform, prediction)]
        weighted.append([output * weight for output in outputs])
    return [add_all(terms) for terms in zip(*weighted, strict=True)]


def _describe_classes(predictor: Predictor, logits: Sequence[Node]) -> list[Output]:
    largest = combine("maximum", logits)
    odds = [apply("exp", clip(logit - largest, MIN_LOGIT_GAP)) for logit in logits]
    total = add_all(odds)
    probabilities = [value / total for value in odds]
    if predictor.threshold == 0.5:  # the first of the most probable classes
        candidates = (where(value >= 1, index, len(odds)) for index, value in enumerate(odds))
        index = combine("minimum", candidates)
    else:
        positive = predictor.positive
        index = where(probabilities[positive] >= predictor.threshold, positive, 1 - positive)
    names = (f"probability_{label}" for label in predictor.classes)
    labels = tuple(np.array(predictor.classes).tolist())
    return [Output("prediction", index, labels), *map(Output, names, probabilities, strict=True)]


def _describe_intervals(
    intervals: Intervals, transform: TargetTransform, prediction: Node, row: RawRow
) -> list[Output]:
    width = look_up(find_bin(prediction, intervals.edges), intervals.widths)
    for factor in intervals.factors:
        cell = row.cells[factor.column]
        key = row.get_slot(factor.column, factor.part) - RESERVED_SLOTS if factor.part else cell
        scale = look_up(find_bin(key, factor.edges), factor.values[:-1])
        width *= fill_missing(cell, factor.values[-1], scale)
    fitted, power = _apply_transform(transform, prediction), intervals.power
    if power == 0:
        center = apply("log", fitted)
        bounds = [apply("exp", clip(x, MIN_EXPONENT)) for x in (center - width, center + width)]
    else:
        center = _raise_to_power(fitted, power)
        bounds = [_raise_to_power(x, 1 / power) for x in (center - width, center + width)]
    lower, upper = (_invert_transform(transform, bound) for bound in bounds)
    if intervals.is_nonnegative:
        lower = apply("maximum", lower, clip(prediction, high=0))
    return [Output("lower", lower), Output("upper", upper)]


def _raise_to_power(base: Node, exponent: float) -> Node:
    """Unless `exponent` is 1, the result is 0 for a `base` that is negative or would underflow."""
    if exponent == 1:
        return base
    return where(base > math.exp(MIN_EXPONENT / exponent), apply("power", base, exponent), 0)


def _apply_transform(transform: TargetTransform, value: Node) -> Node:
    if transform.log_shift is None:
        return value * (1 / transform.scale)  # exact, as the scale is a power of 2
    return apply("log", value + transform.log_shift)


def _invert_transform(transform: TargetTransform, value: Node) -> Node:
    if transform.log_shift is None:
        return value * transform.scale
    return clip(apply("exp", clip(value, MIN_EXPONENT, MAX_EXPONENT)) - transform.log_shift, 0)
