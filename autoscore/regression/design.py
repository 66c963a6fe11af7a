"""The design matrix X, as the products with it that a likelihood needs. Bands are never held as dummies."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from autoscore.card.cells import Floats
from autoscore.regression.parallel import kernel

Positions = NDArray[np.intp]
Codes = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class BandDesign:
    """Band `b` of item `i` adds `loads[i, b]` times coefficient `slots[i, b]`; slot -1 adds nothing."""

    codes: NDArray[np.uint16]  # Rows by items.
    slots: Positions
    loads: Floats

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return int(self.slots.max(initial=-1)) + 1

    def effects(self, coefficients: Floats) -> Floats:
        """Return what each band adds to the linear predictor, items by bands."""
        effects: Floats = np.append(coefficients, 0.0)[self.slots] * self.loads
        return effects

    def predict(self, coefficients: Floats) -> Floats:
        predictor = np.empty(len(self.codes))
        _add_effects(self.codes, self.effects(coefficients), predictor)
        return predictor

    def moments(self, score: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
        """Return X's, X'i and X'diag(i)X, for each row's score s and information i."""
        size = self.size
        sums, half = np.zeros((2, size)), np.zeros((size, size))
        room = np.empty(len(self.slots), np.uintp), np.empty(len(self.slots))
        _add_moments(self.codes, self.slots, self.loads, score, information, sums, half, *room)
        return sums[0], sums[1], half + half.T

    def group_sums(self, values: Floats, groups: Positions, n_groups: int, first_row: int = 0) -> Floats:
        """Return X'v within each group, for the rows from `first_row` that `values` covers."""
        sums = np.zeros((n_groups, self.size + 1))
        codes = self.codes[first_row : first_row + len(values)]
        _add_group_sums(codes, self.slots, self.loads, values, groups, sums)
        return sums[:, 1:]


@dataclass(frozen=True, eq=False)
class DenseDesign:
    """A few columns of numbers. Sums avoid BLAS, whose results depend on the number of threads."""

    terms: Floats  # Coefficients by rows.

    @property
    def size(self) -> int:
        return len(self.terms)

    def predict(self, coefficients: Floats) -> Floats:
        return np.asarray(np.einsum("k,kn->n", coefficients, self.terms))

    def moments(self, score: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
        weighted = self.terms * information
        products = np.einsum("jn,kn->jk", weighted, self.terms)
        return np.einsum("kn,n->k", self.terms, score), weighted.sum(axis=1), products

    def group_sums(self, values: Floats, groups: Positions, n_groups: int, first_row: int = 0) -> Floats:
        sums = np.zeros((n_groups, self.size))
        for at, term in enumerate(self.terms[:, first_row : first_row + len(values)]):
            sums[:, at] = np.bincount(groups, term * values, n_groups)
        return sums


Design = BandDesign | DenseDesign


def distinct_patterns(bands: Sequence[Codes], sizes: Sequence[int]) -> tuple[Positions, list[Codes]]:
    """Return each row's pattern of bands, and each item's band in each pattern."""
    if len(bands) == 1:
        return bands[0].astype(np.intp), [np.arange(sizes[0])]
    if prod(sizes) > 2**32:  # Hardly two rows would share a pattern.
        return np.arange(len(bands[0])), list(bands)
    keys = np.zeros(len(bands[0]), np.uint32)
    for codes, size in zip(bands, sizes, strict=True):
        keys *= np.uint32(size)
        keys += codes.astype(np.uint32, copy=False)
    pattern, distinct = pd.factorize(keys)
    return pattern, list(np.unravel_index(distinct, sizes))


@kernel
def _add_effects(codes: Any, effects: Any, predictor: Any) -> None:
    for row in range(codes.shape[0]):
        total = 0.0
        for item in range(codes.shape[1]):
            total += effects[item, codes[row, item]]
        predictor[row] = total


@kernel
def _add_moments(
    codes: Any, slots: Any, loads: Any, score: Any, information: Any, sums: Any, half: Any, at: Any, by: Any
) -> None:
    for row in range(codes.shape[0]):
        # Most patients are in an item's reference band, so gathering the others saves most of the pairs.
        count = 0
        for item in range(codes.shape[1]):
            slot = slots[item, codes[row, item]]
            at[count] = slot
            by[count] = loads[item, codes[row, item]]
            count += slot >= 0
        for first in range(count):
            weight = information[row] * by[first]
            sums[0, at[first]] += score[row] * by[first]
            sums[1, at[first]] += weight
            half[at[first], at[first]] += 0.5 * weight * by[first]
            for second in range(first):
                half[at[first], at[second]] += weight * by[second]


@kernel
def _add_group_sums(codes: Any, slots: Any, loads: Any, values: Any, groups: Any, sums: Any) -> None:
    for row in range(codes.shape[0]):
        for item in range(codes.shape[1]):
            band = codes[row, item]
            sums[groups[row], slots[item, band] + 1] += values[row] * loads[item, band]
