"""A fitted AdaBoost ensemble."""

from pathlib import Path
from typing import Self

import numpy as np
import torch

from .arrays import Floats, Mask
from .contributions import Explainer, ExplainerConfig, create_path_explainer
from .encoding import Encoding
from .errors import InputError
from .evaluator import Evaluator, ModuleEvaluator
from .learners import ArrayModule, DecisionTrees, Estimators, as_read_only
from .threads import run_parallel, run_sequential
from .voting import compute_weighted_medians, sum_votes

FILE_NAME = "ensemble.npz"
PREDICTIONS_PER_BLOCK = 1 << 18  # with the block's rows, these fit in a core's cache

# The schema of the file: each array's stored name, which never changes, and its state_dict key.
STORED_ARRAYS = {
    "votes": "votes",
    "inputs": "inputs",
    "classes": "classes",
    # Trees
    "learners.roots": "learners.roots",
    "learners.depths": "learners.depths",
    "learners.columns": "learners.columns",
    "learners.thresholds": "learners.thresholds",
    "learners.lefts": "learners.left_children",
    "learners.leaves": "learners.leaves",
    "learners.values": "learners.values",
    "learners.owners": "learners.leaf_rounds",
    # Estimators
    "learners.classes": "learners.class_count",
    "learners.chances": "learners.use_probabilities",
    "learners._extra_state": "learners._extra_state",
}


class Ensemble(ArrayModule):
    """Weak learners and their votes.

    For regression (`class_count` is 0) the one output is the learners' weighted median. Otherwise
    there is one logit for each class, and their softmax is the probability.
    """

    kind = "ensemble"
    is_thread_safe = False  # it divides its rows among threads itself

    votes: torch.Tensor

    def __init__(
        self,
        learners: DecisionTrees | Estimators,
        votes: Floats,
        input_count: int,
        class_count: int,
    ) -> None:
        super().__init__(votes=votes, inputs=input_count, classes=class_count)
        self.learners = learners

    def __len__(self) -> int:
        return len(self.votes)

    @property
    def requirements(self) -> tuple[str, ...]:
        """The distributions that loading and prediction need, beyond torch and NumPy."""
        return self.learners.requirements

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs = self.staged(x.detach().cpu().double().numpy(), len(self) - 1)
        return torch.from_numpy(outputs[0]).to(x.device)

    def staged(self, x: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """Return the outputs (rounds, rows, outputs) after each round of the slice start:stop."""
        x = self._validate_inputs(x)
        start, stop, _ = slice(start, stop).indices(len(self))
        votes, class_count = self.get_array("votes")[:stop], int(self.get_array("classes"))
        out = np.empty((max(stop - start, 0), len(x), max(class_count, 1)))
        if out.size == 0:
            return out
        combine = sum_votes if class_count else compute_weighted_medians
        # The limit is not a power of 2, as that stride causes cache conflicts.
        block_size = min(max(PREDICTIONS_PER_BLOCK // stop, 64), 2000)

        def predict_block(block: int) -> None:
            first = block * block_size
            combine(
                self.learners.predict_leaves(x[first : first + block_size], stop), votes, out, first
            )

        # An estimator need not be thread-safe.
        run = run_parallel if isinstance(self.learners, DecisionTrees) else run_sequential
        run(predict_block, -(-len(x) // block_size))
        return out

    def predict_each_learner(self, x: Floats, rounds: int) -> Floats:
        """Return the class or value (rounds, rows) that each of the first learners predicts."""
        leaves, values, _ = self.learners.predict_leaves(
            self._validate_inputs(x), min(rounds, len(self))
        )
        predicted = values[:, 0] if values.shape[1] == 1 else values.argmax(axis=1)
        return np.asarray(predicted[leaves], np.float64)

    def find_used_features(self, feature_count: int) -> Mask:
        """Mark the features that a learner may read."""
        return self.learners.find_used_features(feature_count)

    def create_evaluator(self, encoding: Encoding) -> Evaluator:
        """Leave out the indicators that no tree splits, which are most of a large category's."""
        if not isinstance(self.learners, DecisionTrees):
            return ModuleEvaluator(self, encoding)
        is_selected = self.find_used_features(len(encoding.names))
        is_selected[: max(1, encoding.numeric_count)] = True  # a leaf reads feature 0
        learners = self.learners.select_features(is_selected)
        sizes = int(is_selected.sum()), int(self.get_array("classes"))
        ensemble = Ensemble(learners, self.get_array("votes"), *sizes)
        return ModuleEvaluator(ensemble, encoding.select_features(is_selected))

    def create_explainer(self, config: ExplainerConfig) -> Explainer:
        """Sample paths, as neither a median nor SAMME.R's compressed logit is a sum of trees."""
        is_used = self.find_used_features(len(config.encoding.names))
        return create_path_explainer(self, is_used, config)

    def save(self, directory: Path) -> None:
        """Write ensemble.npz in `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        names = {key: name for name, key in STORED_ARRAYS.items()}
        arrays = {names[key]: tensor.cpu().numpy() for key, tensor in self.state_dict().items()}
        np.savez_compressed(directory / FILE_NAME, **arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the ensemble.npz in `directory`."""
        with np.load(directory / FILE_NAME, allow_pickle=False) as arrays:
            state = {STORED_ARRAYS[name]: torch.from_numpy(arrays[name]) for name in arrays}
        ensemble = cls(
            DecisionTrees() if "learners.roots" in state else Estimators(), np.empty(0), 0, 0
        )
        ensemble.load_state_dict(state)
        return ensemble

    def _validate_inputs(self, x: Floats) -> Floats:
        x, input_count = as_read_only(x), int(self.get_array("inputs"))
        if x.ndim != 2 or x.shape[1] != input_count:
            raise InputError(
                f"The ensemble takes rows of {input_count} inputs, not shape {x.shape}."
            )
        return x
