"""Combining the learners' predictions.

Each function fills `out`, (last rounds, rows, outputs), from row `first_row` on.
"""

from functools import reduce

import numpy as np

from .arrays import Floats, Ints
from .compiled import compiled
from .learners import LeafPredictions


def sum_votes(predictions: LeafPredictions, votes: Floats, out: Floats, first_row: int) -> None:
    """Compute one logit for each class: its votes, or its log probabilities weighted by them.

    A class's shortfall g from the best log probability becomes 2 asinh(g / 2). That keeps the order
    and hardly changes a small g. Left as they are, the large ones that pure leaves give make the
    log loss rise while accuracy still improves, and validation keeps far too few rounds.
    """
    sums = np.zeros((predictions.leaves.shape[1], out.shape[2]))
    _sum_votes(predictions.leaves, predictions.values, votes, sums, out, first_row)
    if predictions.values.shape[1] > 1:
        logits = out[:, first_row : first_row + len(sums)]
        best = reduce(np.maximum, np.moveaxis(logits, 2, 0))  # far faster than max on a short axis
        logits[:] = 2 * np.arcsinh((logits - best[..., None]) / 2)


def convert_votes_to_integers(votes: Floats) -> Ints:
    """Scale `votes` to integers, which add exactly, so that ties do not depend on the order."""
    return np.asarray(np.ceil(np.ldexp(votes, 60 - np.frexp(votes.sum())[1])), np.int64)


def compute_weighted_medians(
    predictions: LeafPredictions, votes: Floats, out: Floats, first_row: int
) -> None:
    """Compute the smallest prediction whose cumulative vote is at least half of the total."""
    sorted_leaves = np.array(predictions.leaves.T, order="C")
    sorted_leaves.sort()
    integer_votes = convert_votes_to_integers(votes)
    links = np.empty((3, len(votes) + 1), np.int64)
    _compute_medians(
        sorted_leaves,
        predictions.values,
        predictions.leaf_rounds,
        integer_votes,
        links,
        out,
        first_row,
    )


@compiled()
def _sum_votes(
    leaves: Ints, values: Floats, votes: Floats, sums: Floats, out: Floats, first_row: int
) -> None:
    round_count, row_count = leaves.shape
    for round_index in range(round_count):
        vote = votes[round_index]
        if values.shape[1] == 1:
            for row in range(row_count):
                sums[row, np.uint32(values[leaves[round_index, row], 0])] += vote
        else:
            for row in range(row_count):
                for label in range(values.shape[1]):
                    sums[row, label] += vote * values[leaves[round_index, row], label]
        stage = round_index - round_count + len(out)
        if stage >= 0:
            for row in range(row_count):
                for label in range(sums.shape[1]):
                    out[stage, first_row + row, label] = sums[row, label]


@compiled()
def _compute_medians(
    sorted_leaves: Ints,
    values: Floats,
    leaf_rounds: Ints,
    votes: Ints,
    links: Ints,
    out: Floats,
    first_row: int,
) -> None:
    """Remove rounds from a sorted linked list, the last first; each moves the median little."""
    row_count, round_count = sorted_leaves.shape
    previous, following, positions = links[0], links[1], links[2]
    vote_sum = 0
    for round_index in range(round_count):
        vote_sum += votes[round_index]
    for row in range(row_count):
        leaves = sorted_leaves[row]
        total, median, cumulative = vote_sum, -1, 0  # `cumulative` includes the vote of `median`
        while 2 * cumulative < total:
            median += 1
            cumulative += votes[leaf_rounds[leaves[median]]]
        out[-1, first_row + row, 0] = values[leaves[median], 0]
        if len(out) == 1:
            continue
        following[-1] = 0  # the last link is a sentinel for both ends
        for index in range(round_count):
            previous[index], following[index] = index - 1, index + 1
            positions[leaf_rounds[leaves[index]]] = index
        for removed_count in range(1, len(out)):
            removed, vote = (
                positions[round_count - removed_count],
                votes[round_count - removed_count],
            )
            following[previous[removed]], previous[following[removed]] = (
                following[removed],
                previous[removed],
            )
            total -= vote
            cumulative -= vote * (removed <= median)
            if removed == median:
                median = previous[median]
            while 2 * cumulative >= total:
                cumulative -= votes[leaf_rounds[leaves[median]]]
                median = previous[median]
            while 2 * cumulative < total:
                median = following[median]
                cumulative += votes[leaf_rounds[leaves[median]]]
            out[-1 - removed_count, first_row + row, 0] = values[leaves[median], 0]
