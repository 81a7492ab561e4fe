"""The linear module of OLS, ridge, lasso, elastic net, logistic regression and the other GLMs."""

import torch
from torch import Tensor, nn

from .penalties import ElasticNetPenalty


class Linear(nn.Module):
    """A model that minimises the summed loss + lam * penalty(weight); `bias` is never penalised.

    It maps (rows, term_count) terms to (rows, 1) outputs or, with a `class_count`, to
    (rows, class_count) logits. Two classes share one row of `weight`, the second class's logit.
    `penalty` defaults to ridge.
    """

    def __init__(
        self,
        term_count: int,
        class_count: int = 0,
        lam: float = 0,
        penalty: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.class_count, self.lam = class_count, lam
        output_count = class_count if class_count > 2 else 1
        self.weight = nn.Parameter(torch.zeros(output_count, term_count, dtype=torch.float64))
        self.bias = nn.Parameter(torch.zeros(output_count, dtype=torch.float64))
        self.penalty: nn.Module = ElasticNetPenalty(0) if penalty is None else penalty

    def forward(self, terms: Tensor) -> Tensor:
        return self.pad_logits(nn.functional.linear(terms, self.weight, self.bias))

    def pad_logits(self, outputs: Tensor) -> Tensor:
        """For two classes, prepend the first one's logit of 0 to the last axis of `outputs`."""
        return nn.functional.pad(outputs, (1, 0)) if self.class_count == 2 else outputs

    def extra_repr(self) -> str:
        return f"terms={self.weight.shape[1]}, classes={self.class_count}, lam={self.lam:g}"
