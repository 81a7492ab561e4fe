"""How uncertain a linear model's coefficients are: sandwich errors, and bootstrap selection."""

import math
from collections import Counter
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.response import compute_offsets
from fitpath.solvers.path import LinearPath
from fitpath.solvers.sparse import add_intercept, compute_gram
from fitpath.trainers.linear.coefficients import (
    build_unstandardizing_matrix,
    list_selected_terms,
    normalize_term_name,
)
from fitpath.trainers.linear.problem import LambdaChoice, LinearProblem
from fitpath.trainers.linear.regularization_path import solve_path
from fitpath.trainers.result import WaldTests

CONFIDENCE = 0.95


def compute_wald_tests(
    problem: LinearProblem, design: LinearDesign, optimum: LinearPath, factor: float
) -> WaldTests:
    """Test the coefficients of an unpenalized `optimum` of one output, times `factor`.

    The errors are HC1, or clustered by group where the folds are. They are NaN for a coefficient
    that the rows do not determine.
    """
    table, size = problem.table, design.feature_count + 1
    groups = _find_groups(problem, design.rows)
    hessian, meat, done = np.zeros((size, size)), np.zeros((size, size)), 0
    group_scores = np.zeros((0 if groups is None else groups.max() + 1, size))
    for rows, x in design.iter_blocks(design.rows):
        features = np.asarray(design.compute_features(x))
        outputs, offsets = (
            optimum.compute_outputs(features)[0],
            compute_offsets(x, table.exposure_index),
        )
        outputs = outputs if offsets is None else outputs + offsets[:, None]
        derivatives = problem.loss.compute_gradient_hessian(outputs, design.transform_target(rows))
        # Of two classes' logits, only the last is fitted.
        gradient, curvature = (each.reshape(len(rows), -1)[:, -1] for each in derivatives)
        terms, weight = np.asarray(add_intercept(features)), design.get_loss_weights(rows)
        hessian += compute_gram(terms, weight * curvature)
        if groups is None:
            meat += compute_gram(terms, (weight * gradient) ** 2)
        else:
            scores = terms * (weight * gradient)[:, None]
            np.add.at(group_scores, groups[done : done + len(rows)], scores)
        done += len(rows)

    eigenvalues, vectors = np.linalg.eigh(hessian)
    is_kept = eigenvalues > size * np.finfo(float).eps * eigenvalues[-1]
    transform, scales = build_unstandardizing_matrix(design.basis)
    projected = transform @ vectors[:, is_kept]
    bread = projected / eigenvalues[is_kept] @ vectors[:, is_kept].T
    correction = done / (done - is_kept.sum())
    if groups is not None:
        meat, group_count = group_scores.T @ group_scores, len(group_scores)
        correction *= (done - 1) / done * group_count / max(1, group_count - 1)
    errors = np.sqrt(np.maximum(correction * np.vecdot(bread @ meat, bread), 0))
    is_determined = np.vecdot(projected, projected) >= (1 - 1e-9) * np.vecdot(transform, transform)
    errors = abs(factor) * scales * np.where(is_determined, errors, np.nan)
    values = factor * scales * (transform @ np.append(optimum.intercepts[0], optimum.weights[0]))
    half_widths = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * errors
    with np.errstate(all="ignore"):
        p_values = np.array([math.erfc(z / math.sqrt(2)) for z in np.abs(values) / errors])
    return WaldTests(errors, values - half_widths, values + half_widths, p_values)


def compute_selection_frequencies(problem: LinearProblem, choice: LambdaChoice) -> Floats:
    """Return the fraction of validation.bootstrap resamples in which each term is not zero.

    Each is fitted at the chosen lam. Whole groups are resampled where the folds are grouped.
    """
    validation, table, rows = problem.settings.validation, problem.table, choice.design.rows
    units = np.arange(len(rows)) if (groups := _find_groups(problem, rows)) is None else groups
    unit_count, counts = units.max() + 1, Counter[str]()
    rng = np.random.default_rng(validation.seed)
    for done in range(validation.bootstrap):
        draws = np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)[units]
        weight = table.weight.copy()
        weight[rows] *= draws
        resampled = replace(table, weight=weight)
        design = LinearDesign(resampled, rows[draws > 0], choice.design.config, problem.build_basis)
        weights = solve_path(problem, design, np.array([choice.lam])).models.weights[0]
        counts.update(list_selected_terms(design.term_names, weights))
        problem.validator.progress("bootstrap", done + 1, validation.bootstrap)
    selected = [counts[normalize_term_name(name)] for name in choice.design.term_names]
    return np.append(1.0, np.array(selected) / validation.bootstrap)


def _find_groups(problem: LinearProblem, rows: Ints) -> Ints | None:
    """Each row's group, numbered from 0, if the table has groups."""
    if (key := problem.table.key) is None or problem.settings.validation.name == "time":
        return None
    return np.unique(key[rows], return_inverse=True)[1]
