"""What a call stack can be weighed by: the sections of `summary`, which are never added to each other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import INT64_MAX, Ints
from spanfold.support.text import listed
from spanfold.trees.records import Floats

_COUNTED_UNITS = ("ns", "cycles", "calls")
_COST_DIGITS = 15


class Section(NamedTuple):
    producer: str
    basis: str
    unit: str
    lane: str


CALLS = Section("", "", "calls", "")


class Measure(NamedTuple):
    """A section's amounts as whole numbers of `unit`, for the samples in `rows`."""

    section: Section
    name: str
    unit: str
    rows: Ints
    amounts: Ints


def measure_of(section: Section, several_producers: bool, rows: Ints, amounts: Floats) -> Measure:
    """Named as in `device`, `wall/tp.0` and `qnn/device/cycles`."""
    producer, basis, unit, lane = section
    name = "/".join(filter(None, (producer * several_producers, basis, unit * (unit != "ns"), lane)))
    places = 0 if unit in _COUNTED_UNITS else _decimal_places(amounts)
    if amounts.sum() * 10.0**places >= INT64_MAX:
        raise SpanfoldError(f"the sum of {name} does not fit in 64 bits; convert a part of the profile")
    whole = np.rint(amounts * 10.0**places).astype(np.int64)
    return Measure(section, name, f"1e{-places} {unit}" if places else unit, rows, whole)


def _decimal_places(costs: Floats) -> int:
    """The fewest, in threes, that make every cost whole, or else as many as a float holds of their sum."""
    most = min((_COST_DIGITS - math.ceil(math.log10(costs.sum()))) // 3 * 3, 300)
    for places in range(0, most, 3):
        if np.allclose(costs * 10.0**places, np.rint(costs * 10.0**places), rtol=1e-12, atol=0):
            return places
    return most


def chosen(measures: Sequence[Measure], wanted: str | None) -> Measure:
    """The measure with that name, or else the first that has each of its words. By default, the first."""
    words = {word.strip() for word in (wanted or "").casefold().split("/")} - {""}
    named = [each for each in measures if each.name.casefold() == (wanted or "").casefold()]
    fitting = [each for each in measures if words <= {word.casefold() for word in each.section}]
    if not (found := named or fitting):
        raise SpanfoldError(
            f"the profile has no measure {wanted!r}; choose one of {listed([m.name for m in measures], 30)}"
        )
    first = found[0].section
    if first == CALLS and wanted is None:
        warn("the profile has no time, cycles or cost, so the stacks hold counts of calls")
    apart = [m.name for m in measures if m.section != first and m.section[1:3] == first[1:3]]
    if apart and wanted is None:
        warn(
            f"the measure {found[0].name} leaves out what runs in parallel or is another producer's; "
            f"to see that, give --measure {listed(apart)}"
        )
    return found[0]
