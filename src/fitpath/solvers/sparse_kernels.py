"""Products with centred indicators, `CSR - offsets`, whose columns lie at `columns` of an array.

Unlike SciPy's products, these release the GIL and need no temporary arrays. Unsigned indices spare
Numba the test for negative ones.
"""

import numpy as np

from fitpath.inference.arrays import Floats, Ints
from fitpath.inference.compiled import compiled

type Csr = tuple[Ints, Ints, Floats]  # indptr, indices and data


@compiled()
def add_outputs(csr: Csr, offsets: Floats, columns: Ints, weights: Floats, out: Floats) -> None:
    """Add each row's product with `weights` (outputs, all columns) to `out` (outputs, rows)."""
    indptr, indices, data = csr
    selected = np.empty(len(columns))
    for output in range(len(weights)):
        shift = 0.0
        for level in range(len(columns)):
            selected[level] = weights[output, columns[level]]
            shift -= selected[level] * offsets[level]
        for row in range(out.shape[1]):
            total = shift
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                total += data[entry] * selected[np.uint64(indices[entry])]
            out[output, row] += total


@compiled()
def fill_sums(csr: Csr, offsets: Floats, columns: Ints, by_row: Floats, out: Floats) -> None:
    """Write each column's product with `by_row` (outputs, rows) to `out` (outputs, all columns)."""
    indptr, indices, data = csr
    for output in range(len(by_row)):
        sums, total = np.zeros(len(columns)), 0.0
        for row in range(by_row.shape[1]):
            value = by_row[output, row]
            total += value
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                sums[np.uint64(indices[entry])] += value * data[entry]
        for level in range(len(columns)):
            out[output, columns[level]] = sums[level] - total * offsets[level]


@compiled()
def add_gram(csr: Csr, offsets: Floats, columns: Ints, weight: Floats, out: Floats) -> None:
    """Add the indicators' Gram matrix under `weight` (rows,) to the square array `out`."""
    indptr, indices, data = csr
    sums, total = np.zeros(len(columns)), 0.0
    for row in range(len(weight)):
        total += weight[row]
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        for entry in entries:
            index, value = np.uint64(indices[entry]), weight[row] * data[entry]
            sums[index] += value
            for other in entries:
                out[columns[index], columns[np.uint64(indices[other])]] += value * data[other]
    for level in range(len(columns)):
        sums[level] -= total / 2 * offsets[level]
    for a in range(len(columns)):
        for b in range(len(columns)):
            out[columns[a], columns[b]] -= sums[a] * offsets[b] + offsets[a] * sums[b]
