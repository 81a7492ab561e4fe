"""Compiled updates of an upper triangular Cholesky factor U, held in `cholesky[:size, :size]`.

`active` holds the term of each column. The kernels are plain loops, which compile quickly. Their
unsigned ranges spare Numba the test for negative indices, which would prevent vectorisation.
"""

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled

MIN_PIVOT = 1e-14  # relative to the diagonal; a smaller pivot is rounding error

compiled_helper = compiled(
    fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@compiled_helper
def _substitute_forward(cholesky: Floats, size: int, values: Floats) -> float:
    """Solve U'z = values in place, and return z'z."""
    squared_norm = 0.0
    for a in range(size):
        value = values[a] = values[a] / cholesky[a, a]
        squared_norm += value * value
        for b in range(np.uint64(a + 1), np.uint64(size)):
            values[b] -= value * cholesky[a, b]
    return squared_norm


@compiled_helper
def solve_cholesky(cholesky: Floats, size: int, values: Floats) -> float:
    """Solve U'Uz = values in place, and return the dot product of z with the original `values`."""
    product = _substitute_forward(cholesky, size, values)
    for a in range(size - 1, -1, -1):
        total = values[a]
        for b in range(np.uint64(a + 1), np.uint64(size)):
            total -= cholesky[a, b] * values[b]
        values[a] = total / cholesky[a, a]
    return product


@compiled_helper
def append_column(
    gram: Floats, cholesky: Floats, active: Ints, size: int, term: int, shift: float, column: Floats
) -> bool:
    """Append `term`, with `shift` added to its diagonal; return whether it is independent."""
    for a in range(size):
        column[a] = gram[term, active[a]]
    diagonal = gram[term, term] + shift
    pivot, floor = diagonal - _substitute_forward(cholesky, size, column), MIN_PIVOT * diagonal
    for a in range(size):
        cholesky[a, size] = column[a]
    cholesky[size, size] = (pivot if pivot > floor else floor) ** 0.5
    active[size] = term
    return bool(pivot > floor)


@compiled_helper
def drop_column(cholesky: Floats, active: Ints, size: int, column: int) -> None:
    """Delete `column`, and make U triangular again with Givens rotations."""
    for a in range(size):
        for b in range(np.uint64(a if a > column else column + 1), np.uint64(size)):
            cholesky[a, b - np.uint64(1)] = cholesky[a, b]
    for a in range(column, size - 1):
        active[a] = active[a + 1]
        norm = (cholesky[a, a] * cholesky[a, a] + cholesky[a + 1, a] * cholesky[a + 1, a]) ** 0.5
        cosine, sine = cholesky[a, a] / norm, cholesky[a + 1, a] / norm
        for b in range(np.uint64(a), np.uint64(size - 1)):
            upper, lower = cholesky[a, b], cholesky[a + 1, b]
            cholesky[a, b] = cosine * upper + sine * lower
            cholesky[a + 1, b] = cosine * lower - sine * upper
