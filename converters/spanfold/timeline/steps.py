"""The one rule for the step that a record is in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask


class Lookups(NamedTuple):
    """What the rule asks about rows. A link that a row lacks is -1, and a number NULL."""

    start: Callable[[Ints], Ints]
    track: Callable[[Ints], Ints]
    launch: Callable[[Ints], Ints]
    # On a device's clock, or as long as the recording, so that its own start says nothing.
    is_timeless: Callable[[Ints], Mask]
    stated_step: Callable[[Ints], Ints]


class Steps:
    """The step spans of one source, in order of start.

    Steps with no number are counted from 0, or on from the highest that is given.
    """

    def __init__(self, numbers: Ints, start: Ints, end: Ints, track: Ints) -> None:
        counted = np.cumsum(numbers == NULL) + numbers.max(initial=-1)
        self.numbers = np.where(numbers == NULL, counted, numbers)
        self._start, self._end, self._track = start, end, track
        self._concurrent = bool((np.maximum.accumulate(end)[:-1] > start[1:]).any())

    def of(self, rows: Ints, holders: Ints, ask: Lookups) -> Ints:
        """A host record is in the step during which it starts, and device work in that of its launch.

        A row that has a holder, as a flow's point has its span, goes with that.
        """
        owner = np.where(holders >= 0, holders, rows)
        timeless = np.flatnonzero(ask.is_timeless(owner))
        launch = owner[timeless] = ask.launch(owner[timeless])
        found = self._at(np.where(owner >= 0, ask.start(owner), NULL), ask.track(owner))
        stated = np.where(launch >= 0, ask.stated_step(launch), NULL)
        found[timeless] = np.where(stated == NULL, found[timeless], stated)
        return found

    def _at(self, times: Ints, track: Ints) -> Ints:
        """Where steps run at once, one on the record's own track counts, or else the one that began last.

        If that has ended, it is the earlier one that ends last.
        """
        found = self._among(slice(None), times)
        if self._concurrent:
            for each in np.intersect1d(self._track, track).tolist():
                mine = np.flatnonzero(track == each)
                own = self._among(self._track == each, times[mine])
                found[mine] = np.where(own == NULL, found[mine], own)
        return found

    def _among(self, steps: np.ndarray | slice, times: Ints) -> Ints:
        latest = np.searchsorted(self._start[steps], times, "right") - 1
        end = np.append(self._end[steps], NULL)
        if self._concurrent:
            reach = np.maximum.accumulate(end[:-1])
            longest = np.append(np.searchsorted(reach, reach), -1)
            latest = np.where(times < end[latest], latest, longest[latest])
        return np.where(times < end[latest], np.append(self.numbers[steps], NULL)[latest], NULL)
