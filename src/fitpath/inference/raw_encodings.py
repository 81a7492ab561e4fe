"""Encodings without indicators or imputation. They flag outside cells as any Encoding does."""

from dataclasses import fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from .arrays import Floats, Ints
from .columns import Column
from .encoding import RESERVED_SLOTS, Encoding, compute_level_slots


class RawEncoding(Encoding):
    """Passes the raw matrix through, to a module whose members have encodings of their own."""

    @classmethod
    def wrap(cls, encoding: Encoding, columns: tuple[Column, ...]) -> Self:
        """Return the encoding of `columns` that knows the same training ranges as `encoding`."""
        return cls(**_copy_fields(encoding, [column.name for column in columns]))

    @cached_property
    def sources(self) -> Ints:
        return np.arange(len(self.names))

    def apply(self, x: Floats) -> Floats:
        return np.require(x, np.float64, "W")  # torch cannot wrap a read-only array

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"kind": "raw"}


class TreeEncoding(Encoding):
    """The numbers, with NaN where they are missing; then one feature for each of `categories`.

    That feature is the level's slot, as `compute_level_slots` gives it. An ordered category or a
    calendar part is split as a number, and is NaN if it is missing or not one of the levels. Any
    other category is split into sets of slots, and is NaN for a slot that training lacked.
    """

    @classmethod
    def wrap(cls, encoding: Encoding, columns: tuple[Column, ...]) -> Self:
        """Return the features for trees, from an `encoding` that was learned with encode_order."""
        names = list(encoding.names[: len(encoding.numbers.columns)])
        for group in encoding.categories:
            names.append(columns[group.column].name + (group.part and f".{group.part}"))
        return cls(**_copy_fields(encoding, names))

    @cached_property
    def sources(self) -> Ints:
        return np.array([*self.numbers.columns, *(group.column for group in self.categories)], int)

    @property
    def unordered_features(self) -> list[int]:
        """The indices of the features that are split into sets of slots."""
        groups = enumerate(self.categories, len(self.numbers.columns))
        return [index for index, group in groups if not (group.part or group.is_cumulative)]

    def apply(self, x: Floats) -> Floats:
        features, start = np.empty((len(self.names), len(x))), len(self.numbers.columns)
        features[:start] = self.numbers.transform(x)
        for index, group in enumerate(self.categories, start):
            slots = compute_level_slots(x[:, group.column], group.part)
            is_ordered = group.part or group.is_cumulative
            is_known = slots >= RESERVED_SLOTS if is_ordered else group.is_seen[slots]
            features[index] = np.where(is_known, slots, np.nan)
        return features.T

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"kind": "tree"}


def load_encoding(stored: dict[str, Any]) -> Encoding:
    """Restore the `encoding` entry of model.json, of any kind."""
    classes = {"raw": RawEncoding, "tree": TreeEncoding}
    return classes.get(stored.get("kind", ""), Encoding).from_json(stored)


def _copy_fields(encoding: Encoding, names: list[str]) -> dict[str, Any]:
    values = {field.name: getattr(encoding, field.name) for field in fields(encoding)}
    return values | {"names": tuple(names)}
