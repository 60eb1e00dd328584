"""Evaluation of an index definition on averaged concentrations: its tables, rounding and rules for missing data."""

from collections.abc import Mapping
from functools import reduce
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from airwarden.domain.index_definition import MIN_RANK_IN_DOUBT, IndexDefinition, SubIndex
from airwarden.timeseries.arrays import BoolArray, FloatArray, IntArray
from airwarden.timeseries.averaging import THRESHOLD_RELATIVE_TOLERANCE

NO_RANK = -1
# An index value is computed in float64, so only that rounding can move it across a tie.
INDEX_RELATIVE_TOLERANCE = 1e-10


class SubIndexInput(NamedTuple):
    """The argument of one sub-index's table. All arrays have one shape.

    Attributes:
        amount: The concentration in the table's unit, or the sum of risks, from whatever readings there are.
        is_complete: By pollutant, whether it has enough readings.
        is_lower_bound: Whether more readings could only raise an incomplete `amount`.
        pollutant: The pollutant that contributes most.
    """

    amount: FloatArray
    is_complete: Mapping[str, BoolArray]
    is_lower_bound: bool
    pollutant: np.ndarray | str


class IndexValues(NamedTuple):
    """Arrays of one shape. Where there is no index, `value` is NaN, `rank` NO_RANK and `pollutant` None."""

    value: FloatArray
    rank: IntArray  # of the category, from 0
    pollutant: np.ndarray  # of the highest sub-index; in a tie, the one nearest to the top of its band
    missing: np.ndarray  # the index's pollutants that have too few readings, separated by spaces


def evaluate_index(
    definition: IndexDefinition, inputs: Mapping[str, SubIndexInput], has_outage: BoolArray | bool = False
) -> IndexValues:
    """Return the index of `inputs`, which are keyed by the name of the sub-index.

    Args:
        has_outage: Where a pollutant that is normally measured is absent. The low categories are withheld there.
    """
    value, subindex_values = compute_index_value(definition, inputs, has_outage)
    highest = reduce(np.fmax, subindex_values.values())
    pollutant = np.full(value.shape, None)
    best_fraction = np.full(value.shape, -np.inf)
    for name, subindex_input in inputs.items():
        breakpoints = np.array(definition.subindices[name].breakpoints)
        band_top = breakpoints[
            np.searchsorted(breakpoints[:-1] * (1 + THRESHOLD_RELATIVE_TOLERANCE), subindex_input.amount)
        ]
        fraction = subindex_input.amount / band_top
        is_best = (subindex_values[name] == highest) & (fraction > best_fraction) & ~np.isnan(value)
        pollutant = np.where(is_best, subindex_input.pollutant, pollutant)
        best_fraction = np.where(is_best, fraction, best_fraction)
    return IndexValues(value, get_ranks(definition, value), pollutant, _list_missing(definition, inputs))


def compute_index_value(
    definition: IndexDefinition, inputs: Mapping[str, SubIndexInput], has_outage: BoolArray | bool = False
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return the index value, and by name the sub-indices that count towards it."""
    partial_above = np.inf if definition.partial_above is None else definition.partial_above
    counted: dict[str, FloatArray] = {}
    by_pollutant: dict[str | None, FloatArray] = {}
    highest_estimate: FloatArray = np.array(np.nan)
    for name, (amount, is_complete, is_lower_bound, _) in inputs.items():
        subindex = definition.subindices[name]
        estimate = compute_subindex(definition, subindex, amount)
        earlier = by_pollutant.get(subindex.pollutant, np.array(np.nan))
        if subindex.start and subindex.start.conditional:
            estimate = np.where(earlier > subindex.start.value, estimate, np.nan)
        does_count = _has_every_term(subindex.terms, is_complete) | (is_lower_bound & (estimate > partial_above))
        counted[name] = np.where(does_count, estimate, np.nan)
        by_pollutant[subindex.pollutant] = np.fmax(earlier, counted[name])
        highest_estimate = np.fmax(highest_estimate, estimate)

    value = reduce(np.fmax, counted.values())
    if bonus := definition.bonus:
        count = sum(values > bonus.above for values in by_pollutant.values())
        value = value + np.take([0, 0, *bonus.points], count, mode="clip")
    value = value.clip(definition.minimum, definition.maximum)

    presence = _get_presence(definition, inputs)
    is_sufficient = _has_every_term(definition.required, presence) & (
        sum(presence.values()) >= definition.min_pollutants
    )
    rank = get_ranks(definition, value)
    is_in_doubt = has_outage | (get_ranks(definition, highest_estimate) > rank)
    is_published = (is_sufficient | (value > partial_above)) & ~(
        is_in_doubt & (rank < get_min_rank_in_doubt(definition))
    )
    return np.where(is_published, value, np.nan), counted


def compute_subindex(definition: IndexDefinition, subindex: SubIndex, amount: FloatArray) -> FloatArray:
    """Return the index value of `amount`, which is in the table's unit. It is NaN where the table is undefined."""
    amount = np.maximum(amount, 0, dtype=float)
    if subindex.decimals is not None:
        amount = _round_values(
            amount, subindex.decimals, definition.concentration_rounding, THRESHOLD_RELATIVE_TOLERANCE
        )
    concentrations, values = np.array(definition.list_knots(subindex), float).T
    if definition.scale == "bands":
        bands = np.searchsorted(concentrations[1:-1] * (1 + THRESHOLD_RELATIVE_TOLERANCE), amount)
        value = np.where(np.isnan(amount), np.nan, values[1:][bands])
    else:
        value = np.interp(amount, concentrations, values)

    above: FloatArray | float | None = definition.get_value_above(subindex)
    if above is None:
        slope = (values[-1] - values[-2]) / (concentrations[-1] - concentrations[-2])
        # A table that ends with a category leaves that category at its last breakpoint, however shallow its line.
        min_increase = definition.step if definition.scale == "stepped" and values[-1] in definition.upper_bounds else 0
        above = values[-1] + np.maximum(slope * (amount - concentrations[-1]), min_increase)
    value = np.where(amount > concentrations[-1] * (1 + THRESHOLD_RELATIVE_TOLERANCE), above, value)
    value = _round_values(
        value, definition.decimals, subindex.rounding or definition.rounding, INDEX_RELATIVE_TOLERANCE
    )
    return np.where(amount > subindex.start.concentration, value, np.nan) if subindex.start else value


def compute_risk_sum(subindex: SubIndex, concentrations: Mapping[str, FloatArray]) -> tuple[FloatArray, IntArray]:
    """Return the excess risk in per cent, and the position in `subindex.pollutants` of its largest term.

    A missing term adds nothing, and the sum is NaN only if all are missing. `concentrations` are in the table's unit.
    """
    risks = {
        pollutant: 100 * np.expm1(coefficient * np.maximum(concentrations[pollutant], 0))
        for term in subindex.risk
        for pollutant, coefficient in term.items()
    }
    largest = [reduce(np.fmax, (risks[pollutant] for pollutant in term)) for term in subindex.risk]
    terms = np.stack(np.broadcast_arrays(*largest))
    total = np.where(np.isnan(terms).all(0), np.nan, np.nansum(terms, 0))
    return total, np.nan_to_num(np.stack(np.broadcast_arrays(*risks.values())), nan=-1).argmax(0)


def get_ranks(definition: IndexDefinition, values: FloatArray) -> IntArray:
    return np.where(np.isnan(values), NO_RANK, np.searchsorted(definition.upper_bounds, values))


def get_min_rank_in_doubt(definition: IndexDefinition) -> int:
    """The worst category is never withheld."""
    return min(MIN_RANK_IN_DOUBT, len(definition.categories) - 1)


def _round_values(values: FloatArray, decimals: int, rounding: str, relative_tolerance: float) -> FloatArray:
    """Round halves up. The tolerance keeps a mean of 9.1s, which is 9.0999… in binary, at 9.1."""
    scale = 10**decimals
    if rounding == "up":
        return np.ceil(values * (scale * (1 - relative_tolerance))) / scale
    return np.floor(values * (scale * (1 + relative_tolerance)) + (0.5 if rounding == "nearest" else 0)) / scale


def _has_every_term(terms: list[list[str]] | list[list], is_present: Mapping[str, BoolArray]) -> BoolArray:
    has_terms = (reduce(np.logical_or, (is_present.get(pollutant, np.False_) for pollutant in term)) for term in terms)
    return reduce(np.logical_and, has_terms, np.array(True))


def _get_presence(definition: IndexDefinition, inputs: Mapping[str, SubIndexInput]) -> dict[str, BoolArray]:
    """Return where each pollutant is complete in all its sub-indices, apart from those for high values only."""
    presence: dict[str, BoolArray] = {}
    for name, subindex_input in inputs.items():
        if not definition.subindices[name].start:
            for pollutant, is_complete in subindex_input.is_complete.items():
                presence[pollutant] = presence.get(pollutant, True) & is_complete
    return presence


def _list_missing(definition: IndexDefinition, inputs: Mapping[str, SubIndexInput]) -> np.ndarray:
    presence = _get_presence(definition, inputs)
    pollutants = [pollutant for pollutant in definition.pollutants if pollutant in presence]
    combinations = product((False, True), repeat=len(pollutants))
    texts = np.array([" ".join(compress(pollutants, is_missing)) for is_missing in combinations], object)
    return texts[reduce(lambda code, pollutant: 2 * code + ~presence[pollutant], pollutants, np.array(0))]
