"""An encoding and a module together: from a block of a raw matrix to outputs or contributions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import torch

from .arrays import Floats
from .contributions import Explainer, ExplainerConfig
from .encoding import Encoding

if TYPE_CHECKING:
    from .predictor import StoredModule

BLOCK_CELLS = 1 << 19


class Evaluator(Protocol):
    """What a Predictor applies to each block of rows. It may skip features of the encoding."""

    @property
    def block_rows(self) -> int:
        """The number of rows for which `compute_outputs` is efficient, in bounded memory."""

    def compute_outputs(self, x: Floats, /) -> Floats:
        """Map a raw matrix to the module's (rows, outputs)."""

    def create_explainer(self, column_count: int, path_count: int, /) -> Explainer:
        """Return the function from a raw matrix to its contributions."""


@dataclass(frozen=True)
class ModuleEvaluator:
    """Passes every feature of `encoding` to `module`, which holds `term_count` values a row."""

    module: StoredModule
    encoding: Encoding
    term_count: int = 0

    @property
    def block_rows(self) -> int:
        return BLOCK_CELLS // max(1, self.term_count, len(self.encoding.names))

    def compute_outputs(self, x: Floats) -> Floats:
        return self.module(torch.from_numpy(self.encoding.apply(x))).numpy()

    def create_explainer(self, column_count: int, path_count: int) -> Explainer:
        config = ExplainerConfig(self.encoding, column_count, path_count)
        explain = self.module.create_explainer(config)
        return lambda x: explain(self.encoding.apply(x))
