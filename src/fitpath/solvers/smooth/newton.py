"""A proximal quasi-Newton method for a penalised smooth loss.

A Hessian costs many gradients, so each is reused for several steps and several lams. L-BFGS
corrects it, from the latest steps, for being stale, sampled or block-diagonal.
"""

from collections import deque

import numpy as np

from fitpath.inference.arrays import Floats
from fitpath.inference.elastic_net import ElasticNetKernel
from fitpath.solvers.active_set import EPSILON
from fitpath.solvers.smooth.hessian import HessianApproximation
from fitpath.solvers.smooth.objective import LossEvaluation, SmoothObjective, compute_penalty_gap

MAX_STEPS = 1000  # for one lam
HISTORY_SIZE = 20  # steps that correct the Hessian
MAX_STALLED_STEPS = 30  # that lower neither the objective nor its subgradient
ROUNDING_ERROR = 1e-13  # relative, in the objective
MIN_GAP = 1e-9  # a lower tolerance refines the model, but rounding error dominates the gap
SEPARATION_LOSS = 1e-10  # a mean log loss so low that 1 - p has few significant digits
MAX_CURVATURE_DROP = 4.0  # in any row, before a Hessian is too stale to estimate the gap
MAX_LOSS_RATIO = 1.5  # the same for the log loss, whose curvature falls with its value
MAX_CERTIFIED_TOLERANCE, MAX_CERTIFIED_LOGITS = 1e-6, 4096  # beyond both, the gap is estimated
UNPENALIZED_TOLERANCE = 1e-15  # for regression at lam = 0, whose weights are read to six digits


class NewtonSolver:
    """Moves a model (outputs, 1 + terms) from `start` to the optimum for one lam after another.

    The gap is a duality gap for the log loss with every term penalised. Otherwise it is Newton's
    estimate, the decrease that the quadratic model predicts. The estimate also serves a loose
    `tolerance` on many rows, where certifying each lam would take most of the time.
    """

    def __init__(
        self, objective: SmoothObjective, start: Floats, kernel: ElasticNetKernel, tolerance: float
    ) -> None:
        self._tolerance = tolerance
        self._objective, self._kernel, self._lam = objective, kernel, 0.0
        self._scales = objective.targets.scales
        self._is_logistic = objective.targets.loss.class_count > 0
        logit_count = len(objective.x) * objective.targets.loss.class_count
        is_approximate = tolerance > MAX_CERTIFIED_TOLERANCE and logit_count > MAX_CERTIFIED_LOGITS
        self._estimates_gap = is_approximate or not (self._is_logistic and kernel.factors.all())
        self._is_nonsmooth = (kernel.l1_ratio * kernel.factors > 0) | (kernel.signs != 0)
        self._current = objective.evaluate(start)
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=HISTORY_SIZE)
        self._recompute_count = 0
        self._recompute_hessian()

    def solve(self, lam: float) -> tuple[Floats, float]:
        """Return the optimum for `lam`, and its gap relative to the objective."""
        self._lam, self._recompute_count = lam, max(self._recompute_count - 3, 0)
        tolerance = self._tolerance
        if not (lam or self._is_logistic):
            tolerance = min(tolerance, UNPENALIZED_TOLERANCE)
        lowest_value, lowest_norm, stalled_count = np.inf, np.inf, 0
        for _ in range(MAX_STEPS):
            value, subgradient = self._compute_value(), self._compute_subgradient()
            norm = np.abs(subgradient).max()
            has_improved = value < lowest_value * (1 - ROUNDING_ERROR) or norm < lowest_norm
            stalled_count = 0 if has_improved else stalled_count + 1
            lowest_value, lowest_norm = min(lowest_value, value), min(lowest_norm, norm)
            is_separated = self._is_logistic and value < SEPARATION_LOSS * self._scales.loss
            if stalled_count > MAX_STALLED_STEPS or is_separated:
                break
            if self._is_hessian_stale(subgradient):
                self._recompute_hessian()

            target = self._compute_target(subgradient)
            decrease = self._predict_decrease(target)
            if abs(decrease) <= tolerance * self._compute_gap_divisor() and (
                solution := self._check_convergence(target, decrease, max(tolerance, MIN_GAP))
            ):
                return solution
            if self._search_line(target, decrease):
                continue
            if self._history:
                self._history.clear()
            elif self._hessian_age:
                self._recompute_hessian()
            else:
                break
        return self._current.model, self._compute_gap()

    def _is_hessian_stale(self, subgradient: Floats) -> bool:
        hessian, violations = self._hessian, np.abs(subgradient)
        is_steepest_included = hessian.working_set.flat[violations.argmax()]
        if self._hessian_age >= hessian.max_age or not is_steepest_included:
            return True
        if not (self._estimates_gap and self._hessian_age):
            return False
        # Either of these would make the predicted decrease an underestimate.
        if violations[~hessian.working_set].any():
            return True
        if self._is_logistic:
            return self._hessian_loss > MAX_LOSS_RATIO * self._current.loss
        return bool((hessian.curvatures > MAX_CURVATURE_DROP * self._current.row_values).any())

    def _recompute_hessian(self) -> None:
        # If several Hessians in a row fail to converge, the sample may be missing rare rows.
        sample_factor = 30.0 ** min(max(self._recompute_count - 2, 0), 8)
        self._hessian = HessianApproximation(
            self._objective, self._current, self._kernel, sample_factor
        )
        self._hessian_age, self._recompute_count = 0, self._recompute_count + 1
        self._hessian_loss = self._current.loss
        if self._hessian.is_joint:
            self._history.clear()

    def _compute_penalty(self, model: Floats) -> float:
        return self._kernel.compute_value(model[:, 1:], self._lam)

    def _compute_value(self) -> float:
        return self._current.loss + self._compute_penalty(self._current.model)

    def _compute_subgradient(self) -> Floats:
        weights, subgradient = self._current.model[:, 1:], self._current.gradient.copy()
        subgradient[:, 1:] = self._kernel.compute_subgradient(
            weights, subgradient[:, 1:], self._lam
        )
        return subgradient

    def _predict_decrease(self, target: Floats) -> float:
        """Return how much lower the objective would be at `target` if the loss were linear."""
        model, gradient = self._current.model, self._current.gradient
        penalty_decrease = self._compute_penalty(model) - self._compute_penalty(target)
        return penalty_decrease - float(np.vdot(gradient, target - model))

    def _check_convergence(
        self, target: Floats, decrease: float, max_gap: float
    ) -> tuple[Floats, float] | None:
        """Return the solution and its gap, unless further steps are required."""
        model, lam, value = self._current.model, self._lam, self._compute_value()
        if self._estimates_gap and (lam or not self._is_logistic):
            return target, self._normalize_gap(abs(decrease))  # the last step needs no evaluation
        if lam:  # the whole gap costs a pass over the rows, so check the penalty's part first
            _, gap = compute_penalty_gap(model, self._current.gradient, lam, self._kernel)
            if gap > max_gap * value:
                return None
        gap = self._compute_gap()
        return (model, gap) if gap <= max_gap or (not lam and gap == 1) else None

    def _compute_gap(self) -> float:
        current, lam = self._current, self._lam
        if lam and not self._estimates_gap:
            gap = self._objective.compute_duality_gap(current, lam, self._kernel)
            return self._normalize_gap(gap)
        self._recompute_hessian()
        target = self._hessian.minimize(current.model, current.gradient, lam)
        if self._is_logistic and not lam:
            # Separable classes have no optimum: however flat the loss has become, a Newton step
            # still moves some logits by about one.
            step = target - current.model
            step -= step.mean(axis=0) * (len(step) > 1)
            if np.abs(self._objective.compute_outputs(step)).max() > 0.1:
                return 1.0
        return self._normalize_gap(abs(self._predict_decrease(target)))

    def _normalize_gap(self, gap: float) -> float:
        divisor = self._compute_gap_divisor()
        return gap / divisor if gap < divisor else float(gap != 0)

    def _compute_gap_divisor(self) -> float:
        """Return the objective, or its rounding error if the fit is exact."""
        value = min(self._compute_value(), self._scales.max_gap_divisor)
        return value if self._is_logistic else max(value, EPSILON * self._scales.loss)

    def _compute_target(self, subgradient: Floats) -> Floats:
        """Run the two loops of L-BFGS, with a proximal step as the initial inverse Hessian."""
        model, gradient, kernel = self._current.model, self._current.gradient, self._kernel
        if not self._history:
            return _center_classes(self._hessian.minimize(model, gradient, self._lam), kernel)
        steps, changes = np.array(self._history).transpose(1, 0, 2, 3)
        changes[:, :, 1:] += kernel.compute_strengths(self._lam)[1] * steps[:, :, 1:]
        if not kernel.is_smooth:  # the objective is smooth only in the nonzero weights
            steps[:, :, 1:] *= (model[:, 1:] != 0) | ~self._is_nonsmooth
        steps, changes = steps.reshape(len(steps), -1), changes.reshape(len(steps), -1)
        products = np.triu(steps @ changes.T)
        if not products.diagonal().min() > 0:
            self._history.clear()
            return self._compute_target(subgradient)
        # Each loop is a triangular system in the products of steps and gradient changes.
        inverse = np.linalg.inv(products)
        alphas = inverse @ (steps @ subgradient.ravel())
        corrected = gradient - (alphas @ changes).reshape(model.shape)
        proximal = self._hessian.minimize(model, corrected, self._lam)
        betas = (products.diagonal() * alphas + changes @ (proximal - model).ravel()) @ inverse
        target = proximal - (betas @ steps).reshape(model.shape)
        if not kernel.is_smooth:
            has_crossed = np.sign(target[:, 1:]) != np.sign(proximal[:, 1:])
            target[:, 1:][has_crossed & self._is_nonsmooth] = 0.0
        return _center_classes(target, kernel)

    def _search_line(self, target: Floats, decrease: float) -> bool:
        """Backtrack from `target` to Armijo's condition, and return whether a step was taken."""
        start, value = self._current, self._compute_value()
        noise = ROUNDING_ERROR * abs(value) + EPSILON * self._scales.loss
        if decrease < -noise:
            return False
        length, model = 1.0, target
        # With a stale Hessian, stop after 3 trials: recomputing it is the cheaper remedy.
        for _ in range(3 if self._hessian_age else 50):
            trial = self._objective.evaluate(model)
            predicted = length * decrease
            actual = value - trial.loss - self._compute_penalty(model)
            min_decrease = 1e-4 * predicted - noise
            if abs(actual) < noise and not self._is_logistic:
                # Rounding error hides the change, so estimate it by the trapezoidal rule.
                gradient_change = trial.gradient - start.gradient
                actual = predicted - float(np.vdot(gradient_change, model - start.model)) / 2
                min_decrease = 1e-4 * predicted - ROUNDING_ERROR * self._compute_gap_divisor()
            if actual >= min_decrease:
                self._accept_step(trial)
                return True
            length *= max(0.1, predicted / (2 * (predicted - actual)))  # quadratic interpolation
            model = start.model + length * (target - start.model)
        return False

    def _accept_step(self, trial: LossEvaluation) -> None:
        start, self._current = self._current, trial
        self._hessian_age += 1
        self._history.append((trial.model - start.model, trial.gradient - start.gradient))
        if self._kernel.l1_ratio:  # a step with many sign changes predicts the next one poorly
            sign_change_count = np.count_nonzero(np.sign(trial.model) != np.sign(start.model))
            if sign_change_count > 3 + np.count_nonzero(trial.model) / 50:
                self._history.clear()


def _center_classes(model: Floats, kernel: ElasticNetKernel) -> Floats:
    """Shift each term's weights equally in all classes, which keeps the loss, to least penalty."""
    class_count, l1_ratio, weights = len(model), kernel.l1_ratio, model[:, 1:]
    if class_count == 1:
        return model
    shift = model.mean(axis=0)
    if l1_ratio:
        # The minimum of a parabola plus absolute values is a median of the breakpoints and of the
        # minima of the pieces between them (the formula of Li and Osher).
        slopes = np.arange(-class_count, class_count + 1, 2)[:, None] / class_count
        if l1_ratio < 1:
            minima = shift[1:] + slopes * l1_ratio / (1 - l1_ratio)
        else:
            minima = slopes * np.full(len(shift) - 1, 1e300)
        shift[1:] = np.sort(np.vstack([weights, minima]), axis=0)[class_count]
    if kernel.is_constrained:
        lower = np.where(kernel.signs < 0, weights.max(axis=0), -np.inf)
        shift[1:] = shift[1:].clip(lower, np.where(kernel.signs > 0, weights.min(axis=0), np.inf))
    return np.asarray(model - shift)
