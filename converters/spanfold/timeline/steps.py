"""The step that a time falls in."""

import numpy as np

from spanfold.model.arrays import NULL, Ints


class Steps:
    """The step spans of one source, in order of start. A host record is in the step during which it starts.

    Steps with no number are counted from 0, or on from the highest that is given.
    """

    def __init__(self, numbers: Ints, start: Ints, end: Ints, track: Ints) -> None:
        counted = np.cumsum(numbers == NULL) + numbers.max(initial=-1)
        self.numbers = np.where(numbers == NULL, counted, numbers)
        self._start, self._end, self._track = start, end, track
        self._concurrent = bool((np.maximum.accumulate(end)[:-1] > start[1:]).any())

    def at(self, times: Ints, track: Ints) -> Ints:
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
