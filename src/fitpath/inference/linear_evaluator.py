"""Evaluating a linear model without an indicator for each level."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from .arrays import Floats
from .contributions import Contributions, Explainer
from .encoding import Encoding, OneHotEncoding
from .evaluator import BLOCK_CELLS
from .linear import Linear
from .term_shapley import TermAttribution

if TYPE_CHECKING:
    from .network import Network


class LinearEvaluator:
    """The Evaluator of a `network` whose head is `head`.

    Numbers, and the indicators that enter a product, are expanded into terms. Each category's other
    indicators are one lookup, so the cost of a row does not grow with the number of levels. The
    head's parameters are read on every call, as a user may train them further.
    """

    def __init__(self, network: Network, head: Linear, encoding: Encoding) -> None:
        self.network, self.head, self.encoding = network, head, encoding
        basis, feature_count = network.basis, len(encoding.names)
        term_features = basis.term_features
        is_expanded = np.arange(feature_count) < encoding.numeric_count
        is_expanded[[feature for term in term_features if term[1:] for feature in term]] = True
        first_features = np.array([term[0] for term in term_features], int)
        self.expanded_terms = np.flatnonzero(is_expanded[first_features])
        self.expanded_encoding = encoding.select_features(is_expanded)
        self.expanded_basis = basis.select_terms(self.expanded_terms, np.flatnonzero(is_expanded))

        self.level_terms = np.flatnonzero(~is_expanded[first_features])
        self.level_features = torch.from_numpy(first_features[self.level_terms])
        # (2, level terms): each term's value where its indicator is 0, and where it is 1.
        indicators = torch.arange(2.0, dtype=torch.float64)[:, None].repeat(1, feature_count)
        self.level_values = basis(indicators)[:, self.level_terms]

    @property
    def block_rows(self) -> int:
        return BLOCK_CELLS // max(1, self.expanded_basis.count_row_cells(len(self.head.bias)))

    def compute_outputs(self, x: Floats) -> Floats:
        head, guard = self.head, self.network.guard
        features = torch.from_numpy(self.expanded_encoding.apply(x))
        held = features if guard is None else guard.hold_features(features)
        outputs = self.expanded_basis.sum_terms(held, head.weight[:, self.expanded_terms])
        outputs += head.bias
        for group, table in self.iterate_level_tables():
            outputs += torch.from_numpy(table.take(group.find_indicators(x), axis=0))
        outputs = head.pad_logits(outputs)
        return (outputs if guard is None else guard.forward(outputs, features - held)).numpy()

    def create_explainer(self, column_count: int, path_count: int) -> Explainer:
        head, guard, sources = self.head, self.network.guard, self.expanded_encoding.sources
        weights = head.weight.detach()[:, self.expanded_terms]
        terms = TermAttribution(self.expanded_basis, weights, sources.tolist(), column_count)
        base = head.pad_logits(head.bias.detach()).numpy()
        level_tables = list(self.iterate_level_tables())

        def explain(x: Floats) -> Contributions:
            features = torch.from_numpy(self.expanded_encoding.apply(x))
            held = features if guard is None else guard.hold_features(features)
            effects = terms.compute_effects(held)
            for group, table in level_tables:
                effects[group.column] += torch.from_numpy(table[group.find_indicators(x)])
            contributions = Contributions(base, head.pad_logits(effects).numpy())
            if guard is None:
                return contributions
            return guard.apply_to_contributions(contributions, (features - held).numpy(), sources)

        return explain

    def iterate_level_tables(self) -> Iterator[tuple[OneHotEncoding, Floats]]:
        """Yield each category, and the sums of its unexpanded terms as its `tabulate_sums` does."""
        weights = self.head.weight.detach().T[self.level_terms]
        # By feature: the sum of its terms where it is 0, and where it is 1.
        sums = weights.new_zeros((2, len(self.encoding.names), weights.shape[1]))
        sums.index_add_(1, self.level_features, self.level_values[..., None] * weights)
        start = self.encoding.numeric_count
        for group in self.encoding.categories:
            when_zero, when_one = sums[:, start : start + len(group.frequencies)].numpy()
            yield group, group.tabulate_sums(when_one - when_zero) + when_zero.sum(axis=0)
            start += len(group.frequencies)
