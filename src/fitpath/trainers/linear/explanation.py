"""What a fitted linear model says of its terms and columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitpath.features.linear_design import LinearDesign
from fitpath.inference.arrays import Floats
from fitpath.solvers.path import Status
from fitpath.solvers.squared.exact import compute_relative_gap
from fitpath.solvers.squared.least_squares import compute_standard_errors
from fitpath.trainers.linear.coefficients import (
    build_unstandardizing_matrix,
    get_standardized_coefficients,
    list_selected_terms,
    normalize_term_name,
    unstandardize_coefficients,
)
from fitpath.trainers.linear.problem import LambdaChoice, LinearProblem, LinearSolution
from fitpath.trainers.linear.regularization_path import solve_path
from fitpath.trainers.linear.uncertainty import compute_selection_frequencies, compute_wald_tests
from fitpath.trainers.result import Coefficients, Explanation

MAX_TESTED_TERMS = 500  # up to which an unpenalized fit reports its optimum and Wald tests


def explain_linear_fit(
    problem: LinearProblem, choice: LambdaChoice, solution: LinearSolution
) -> Explanation:
    """Return the kept model's coefficients, size and notes."""
    design, table = choice.design, problem.table
    notes = list(_iter_convergence_notes(problem, solution))
    if problem.create_module:
        return Explanation(notes=notes)
    network = problem.build_network(design, solution.model, choice.lam)
    standardized = get_standardized_coefficients(network)
    weights, penalty = standardized[1:].T, problem.create_penalty(design)
    metrics = {
        "n_nonzero": np.count_nonzero(weights),
        "n_parameters": standardized.size,
        "max_weight": np.abs(standardized).max(),
        "l1_norm": np.abs(weights).sum(),
        "l2_norm": np.linalg.norm(standardized),
    }
    if solution.duality_gap is not None:
        metrics["duality_gap"] = solution.duality_gap
    elif choice.lam and problem.is_quadratic and not problem.settings.model.penalty:
        gap = compute_relative_gap(design.statistics, penalty, choice.lam, weights[0])
        metrics["duality_gap"] = gap

    is_unpenalized = not (choice.lam or penalty.kernel.is_constrained)
    has_converged, count = solution.status == Status.CONVERGED, design.feature_count
    if is_unpenalized and problem.is_quadratic and count and has_converged:
        design.ensure_qr_precision(0)
        metrics["rank"] = rank = len(design.statistics.spectrum[0])
        if rank < count:
            notes.append(
                f"The {count} terms have rank {rank}: of the equal fits, this has least norm."
            )
    if is_unpenalized and solution.status == Status.STOPPED_EARLY:
        notes.append("Training stopped short of the unpenalized optimum, which validated worse.")
    if choice.clip_quantiles.any() and problem.settings.data.clip == "auto":
        names = table.format_column_names(choice.clip_quantiles.any(axis=0))
        notes.append(f"Clipped the outermost values in {names}, which validated better.")

    # A binary model's one output is the second class's logit, which may not be the positive's.
    sign = -1 if len(table.classes) == 2 and table.positive == 0 else 1
    factor = sign * design.response.transform.scale
    coefficients = Coefficients(
        terms=["intercept", *design.term_names],
        values=factor * unstandardize_coefficients(network) + 0.0,  # which turns -0 into 0
        standardised=sign * standardized + 0.0,
    )
    if choice.path:
        path = sign * _solve_weight_path(problem, design, choice.path.positions)
        coefficients = replace(coefficients, path=path)
    if is_unpenalized and len(weights) == 1 and len(design.rows) > count + 1:
        coefficients = _add_errors(coefficients, problem, design, has_converged, factor)
    is_sparse = choice.lam * penalty.l1_ratio > 0 and not problem.settings.model.penalty
    if is_sparse and solution.fold_models:
        kept = _compute_kept_fractions(problem, choice, solution)
        coefficients = replace(coefficients, kept_share=kept)
    if is_sparse and problem.settings.validation.bootstrap:
        frequencies = compute_selection_frequencies(problem, choice)
        coefficients = replace(coefficients, selection_frequencies=frequencies)
    return Explanation(
        coefficients=coefficients,
        metrics={name: float(value) for name, value in metrics.items()},
        notes=notes,
    )


def _iter_convergence_notes(problem: LinearProblem, solution: LinearSolution) -> Iterator[str]:
    if solution.status != Status.NOT_CONVERGED:
        return
    if not solution.step_count:
        yield "The exact solver did not converge; with classes that separate, raise model.lam."
    else:
        needs_autograd = problem.create_module or problem.settings.model.penalty
        ending = "." if needs_autograd else ", or use training=exact."
        yield (
            f"Training did not converge in {solution.step_count:,} steps: "
            f"raise training.max_steps{ending}"
        )


def _add_errors(
    coefficients: Coefficients,
    problem: LinearProblem,
    design: LinearDesign,
    has_converged: bool,
    factor: float,
) -> Coefficients:
    """The errors are those of the optimum, which is added too if the fit stopped short of it."""
    is_small = design.feature_count <= MAX_TESTED_TERMS
    if not (is_small or (has_converged and problem.is_quadratic)):
        return coefficients
    exact = solve_path(problem, design, np.zeros(1), is_kept=True)
    if not exact.converged:  # classes that separate have no optimum
        return coefficients
    if not has_converged:
        network = problem.build_network(design, exact.models, 0)
        coefficients = replace(
            coefficients, least_squares=factor * unstandardize_coefficients(network)
        )
    if problem.is_quadratic:
        transform, scales = build_unstandardizing_matrix(design.basis)
        errors = compute_standard_errors(design.statistics, transform[:, 1:], transform[:, 0])
        coefficients = replace(coefficients, standard_errors=(factor * scales * errors)[:, None])
    if is_small:
        tests = compute_wald_tests(problem, design, exact.models, factor)
        coefficients = replace(coefficients, wald_tests=tests)
    return coefficients


def _solve_weight_path(problem: LinearProblem, design: LinearDesign, lams: Floats) -> Floats:
    """(lams, terms): each term's weight for the output in which it ends up largest."""
    weights = solve_path(problem, design, lams).models.weights
    outputs = np.abs(weights[-1]).argmax(axis=0)
    return weights[:, outputs, np.arange(len(outputs))]


def _compute_kept_fractions(
    problem: LinearProblem, choice: LambdaChoice, solution: LinearSolution
) -> Floats:
    """Folds may differ in their terms, so these are matched by name."""
    counts = Counter[str]()
    for design, model in zip(choice.designs, solution.fold_models, strict=False):
        weights = get_standardized_coefficients(problem.build_network(design, model, choice.lam))
        counts.update(list_selected_terms(design.term_names, weights[1:].T))
    kept = [counts[normalize_term_name(name)] for name in choice.design.term_names]
    return np.append(1.0, np.array(kept) / len(solution.fold_models))
