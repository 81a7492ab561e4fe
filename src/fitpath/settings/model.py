"""Which model is fitted, and how."""

import re
from dataclasses import dataclass
from typing import Any

from fitpath.settings.checks import is_count, is_number, require, require_between, require_choice
from fitpath.settings.defaults import GroupDefaults, list_options, read_packaged_config

# The import path of each model's Trainer class, by the model's name.
BUILT_IN_TRAINERS: dict[str, str] = {
    name: read_packaged_config(f"model/{name}")["_target_"] for name in list_options("model")
}
LOG_LINK_OBJECTIVES = ("poisson", "gamma", "tweedie")
OBJECTIVES = ("squared", *LOG_LINK_OBJECTIVES, "huber")
COST_KEYS = ("false_negative", "false_positive")
THRESHOLD_METRICS = ("f1", "balanced_accuracy", "accuracy")

_model = GroupDefaults("model", "elasticnet")
_training = GroupDefaults("training", "gd")


@_model.prefer_named_option
@dataclass
class ModelSettings:
    """The keys of every model, so that a sweep may mix models; conf/model/ describes them."""

    name: str = "ridge"
    module: Any = None  # a factory of the user's Trainer, or of the user's torch module
    degree: int = read_packaged_config("config")["default_degree"]
    center: bool = _model["center"]
    interactions: Any = _model["interactions"]
    lam: Any = _model["lam"]
    l1_ratio: float = _model["l1_ratio"]
    penalty: Any = None  # a factory of the user's own penalty
    penalty_factors: dict[str, Any] = _model["penalty_factors"]
    objective: str = _model["objective"]
    power: float = _model["power"]
    delta: Any = _model["delta"]
    monotone: dict[str, Any] = _model["monotone"]
    algorithm: str = _model["algorithm"]
    n_estimators: Any = _model["n_estimators"]
    learning_rate: Any = _model["learning_rate"]
    max_depth: Any = _model["max_depth"]
    max_leaf_nodes: Any = _model["max_leaf_nodes"]
    min_samples_leaf: Any = _model["min_samples_leaf"]
    l2_regularization: float = _model["l2_regularization"]
    max_features: Any = _model["max_features"]
    subsample: float = _model["subsample"]
    random_thresholds: Any = _model["random_thresholds"]
    loss: str = _model["loss"]
    learner: Any = None  # a factory of a scikit-learn estimator, in place of the built-in trees
    class_weight: Any = _model["class_weight"]
    threshold: Any = _model["threshold"]
    costs: dict[str, Any] = _model["costs"]

    def __post_init__(self) -> None:
        if self.module is None:
            require_choice("model.name", self.name, BUILT_IN_TRAINERS)
        require_between("model.degree", self.degree, 0, 100)
        require(isinstance(self.degree, int), "model.degree", self.degree, "an integer")
        lams = self.lam if isinstance(self.lam, list) and self.lam else [self.lam]
        is_valid = self.lam == "auto" or all(is_number(lam) and lam >= 0 for lam in lams)
        require(is_valid, "model.lam", self.lam, "auto, a number from 0 up, or a list of them")
        require_between("model.l1_ratio", self.l1_ratio, 0, 1)
        pairs = self.interactions
        is_valid = isinstance(pairs, bool) or (
            isinstance(pairs, list)
            and all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs)
        )
        require(
            is_valid, "model.interactions", pairs, "true, false or pairs such as [[Hour,Holiday]]"
        )
        for name, factor in self.penalty_factors.items():
            is_valid = is_number(factor) and factor >= 0
            require(is_valid, f"model.penalty_factors.{name}", factor, "a number from 0 up")
        require_choice("model.objective", self.objective, OBJECTIVES)
        require_between("model.power", self.power, 1, 2)
        is_valid = self.delta == "auto" or (is_number(self.delta) and self.delta > 0)
        require(is_valid, "model.delta", self.delta, "auto or a positive number")
        for name, sign in self.monotone.items():
            require(
                is_number(sign) and sign in (1, 0, -1), f"model.monotone.{name}", sign, "1 or -1"
            )
        require_choice("model.algorithm", self.algorithm, ("auto", "samme", "samme_r", "r2"))
        is_valid = self.n_estimators == "auto" or is_count(self.n_estimators)
        require(is_valid, "model.n_estimators", self.n_estimators, "1 or more, or auto")
        rate = self.learning_rate
        is_valid = rate == "auto" or (is_number(rate) and rate > 0)
        require(is_valid, "model.learning_rate", rate, "auto or a positive number")
        is_valid = self.max_depth == "auto" or is_count(self.max_depth)
        require(is_valid, "model.max_depth", self.max_depth, "auto, or 1 or more")
        leaves = self.max_leaf_nodes
        is_valid = leaves == "auto" or (is_count(leaves) and 2 <= leaves <= 1 << 17)
        require(is_valid, "model.max_leaf_nodes", leaves, "auto, or from 2 to 131072")
        rows, l2 = self.min_samples_leaf, self.l2_regularization
        require(
            rows == "auto" or is_count(rows), "model.min_samples_leaf", rows, "auto, or 1 or more"
        )
        require(is_number(l2) and l2 >= 0, "model.l2_regularization", l2, "a number from 0 up")
        fraction = self.max_features
        is_valid = fraction == "auto" or (is_number(fraction) and 0 < fraction <= 1)
        require(is_valid, "model.max_features", fraction, "auto or a fraction in (0, 1]")
        is_valid = is_number(self.subsample) and 0 < self.subsample <= 1
        require(is_valid, "model.subsample", self.subsample, "a fraction in (0, 1]")
        is_valid = self.random_thresholds == "auto" or isinstance(self.random_thresholds, bool)
        require(is_valid, "model.random_thresholds", self.random_thresholds, "auto, true or false")
        require_choice("model.loss", self.loss, ("linear", "square", "exponential"))
        weights = self.class_weight
        is_valid = weights in (None, "balanced") or (
            isinstance(weights, dict) and all(is_number(w) and w > 0 for w in weights.values())
        )
        require(
            is_valid, "model.class_weight", weights, "balanced, or positive weights such as {Yes:5}"
        )
        is_valid = (
            self.threshold in THRESHOLD_METRICS
            or (is_number(self.threshold) and 0 < self.threshold < 1)
            or 0 < self.top_fraction < 1
        )
        expected = (
            f"a probability, a top fraction such as 10%, or one of {', '.join(THRESHOLD_METRICS)}"
        )
        require(is_valid, "model.threshold", self.threshold, expected)
        if self.costs:
            is_valid = set(self.costs) == set(COST_KEYS)
            is_valid &= all(is_number(cost) and cost > 0 for cost in self.costs.values())
            expected = "two positive costs, as in {false_negative:10,false_positive:1}"
            require(is_valid, "model.costs", self.costs, expected)
            require(
                self.threshold == 0.5, "model.threshold", self.threshold, "unset beside model.costs"
            )

    @property
    def error_costs(self) -> tuple[float, float] | None:
        """The costs of a false negative and of a false positive, if they are given."""
        negative, positive = (float(self.costs.get(key, 0)) for key in COST_KEYS)
        return (negative, positive) if self.costs else None

    @property
    def chooses_threshold(self) -> bool:
        """Whether validation rows choose the threshold."""
        return bool(self.costs) or not is_number(self.threshold)

    @property
    def top_fraction(self) -> float:
        """The fraction that a threshold such as 10% names; otherwise 0."""
        match = re.fullmatch(r"(\d+(?:\.\d+)?)%", str(self.threshold))
        return float(match[1]) / 100 if match else 0.0


@_training.prefer_named_option
@dataclass
class TrainingSettings:
    """How a model's weights are found; conf/training/ describes the keys."""

    name: str = _training["name"]
    lr: Any = _training["lr"]
    momentum: bool = _training["momentum"]
    max_steps: int = _training["max_steps"]
    early_stopping: bool = _training["early_stopping"]
    patience: Any = _training["patience"]
    batch_size: int = _training["batch_size"]
    optimizer: Any = None  # a factory of a torch.optim optimizer, in place of Adam
    seed: int = _training["seed"]
    device: str = _training["device"]

    def __post_init__(self) -> None:
        require_choice("training.name", self.name, ("gd", "exact", "adam"))
        is_valid = self.lr == "auto" or (is_number(self.lr) and self.lr > 0)
        require(is_valid, "training.lr", self.lr, "auto or a positive number")
        is_valid = is_number(self.max_steps) and self.max_steps >= 1
        require(is_valid, "training.max_steps", self.max_steps, "1 or more")
        is_valid = self.patience == "auto" or is_count(self.patience)
        require(is_valid, "training.patience", self.patience, "auto, or 1 or more")
        require(self.batch_size >= 1, "training.batch_size", self.batch_size, "1 or more")
        require(self.seed >= 0, "training.seed", self.seed, "0 or more")
        is_valid = re.fullmatch(r"cpu|cuda(:\d+)?", self.device) is not None
        require(is_valid, "training.device", self.device, "cpu, cuda or cuda:N")
