"""Timestamps on the trace's own clock, through the simultaneous readings of clock snapshots."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.nesting import by_group
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.readers.events.columns import TIME_LIMIT
from spanfold.readers.perfetto.sequences import State
from spanfold.support.perfetto_fields import Clock, Descriptor, Event, Packet

_OF_SEQUENCES = range(Clock.OF_SEQUENCE, 2 * Clock.OF_SEQUENCE)
# Real snapshots have about ten, and every pair is kept.
_MOST_CLOCKS = 64


@dataclass
class _SequenceClock:
    """Its 0 is `zero_ns` on the global clock `base`. An incremental one is at 0 after each timestamp."""

    base: int
    zero_ns: int
    unit: int
    is_incremental: bool

    def on_base(self, stamps: Ints) -> Ints:
        ns = (np.cumsum(stamps) if self.is_incremental else stamps) * self.unit + self.zero_ns
        if self.is_incremental:
            self.zero_ns = int(ns[-1])
        return ns


class Clocks:
    def __init__(self) -> None:
        self.primary: int = Clock.BOOT
        self._of_sequences: dict[int, dict[int, _SequenceClock]] = defaultdict(dict)
        self._last_us: dict[int, int] = {}
        # For two global clocks, the readings that they had together.
        self._readings: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def times(self, packets: Messages, state: State) -> tuple[Ints, Ints]:
        """Each packet's nanoseconds, or NULL, and the global clock that they are on, or 0 for the trace's."""
        time, clock = packets.number(Packet.TIMESTAMP, absent=NULL), state.clock.copy()
        relative = (clock >= _OF_SEQUENCES.start) & (clock < _OF_SEQUENCES.stop) & (time != NULL)
        started = self._note_snapshots(packets)
        for rows in _stretches(relative, state.sequence, packets.has(Packet.CLOCK_SNAPSHOT, NESTED)):
            own = self._of_sequences[state.sequence[rows[0]]]
            own |= started[rows[0]]
            for number in np.unique(state.clock[rows[relative[rows]]]).tolist():
                mine, found = rows[relative[rows] & (state.clock[rows] == number)], own.get(number)
                time[mine], clock[mine] = (found.on_base(time[mine]), found.base) if found else (NULL, 0)
        untimed = packets.has(Packet.EVENT, NESTED) & (time == NULL)
        if untimed.any() or packets.has(Packet.OLD_THREAD, NESTED).any():
            time = np.where(time == NULL, self._event_times(packets, state.sequence), time)
        return time, clock

    def _event_times(self, packets: Messages, sequence: Ints) -> Ints:
        """Old events have microseconds of their own: whole, or on from their thread's descriptor."""
        event, thread = packets.child(Packet.EVENT), packets.child(Packet.OLD_THREAD)
        time, delta = event.number(Event.TIME_US, absent=NULL), event.number(Event.DELTA_US)
        restarts, reference = thread.has(Descriptor.TIME_US), thread.number(Descriptor.TIME_US)
        for rows in _stretches(event.has(Event.DELTA_US), sequence, restarts):
            start = reference[rows[0]] if restarts[rows[0]] else self._last_us.get(sequence[rows[0]])
            if start is not None:
                time[rows] = start + np.cumsum(delta[rows])
                self._last_us[sequence[rows[0]]] = time[rows[-1]]
        return np.where((time >= 0) & (time < TIME_LIMIT // 1000), time * 1000, NULL)

    def _note_snapshots(self, packets: Messages) -> dict[int, dict[int, _SequenceClock]]:
        """Keep the readings of global clocks. Returns the clocks that each packet starts for its sequence."""
        rows, snapshots = packets.children(Packet.CLOCK_SNAPSHOT)
        self.primary = next(filter(None, snapshots.number(Clock.PRIMARY).tolist()[::-1]), self.primary)
        owner, clocks = snapshots.children(Clock.CLOCKS)
        columns = map(clocks.number, (Clock.ID, Clock.TIMESTAMP, Clock.UNIT, Clock.INCREMENTAL))
        by_snapshot = np.split(np.column_stack([*columns]), np.searchsorted(owner, range(snapshots.rows)))[1:]
        started: dict[int, dict[int, _SequenceClock]] = defaultdict(dict)
        for row, listed in zip(rows.tolist(), by_snapshot, strict=True):
            readings = listed[:_MOST_CLOCKS].tolist()
            now = {id: _wrapped(n * (unit or 1)) for id, n, unit, _ in readings if id not in _OF_SEQUENCES}
            for one, other in itertools.permutations(now, 2):
                self._readings[one][other].append((now[one], now[other]))
            for id, reading, unit, incremental in readings:
                if id in _OF_SEQUENCES and now:
                    base = self.primary if self.primary in now else next(iter(now))
                    zero_ns = now[base] if incremental else _wrapped(now[base] - reading * (unit or 1))
                    started[row][id] = _SequenceClock(base, zero_ns, unit or 1, bool(incremental))
        return started

    def on_primary(self, clock: int, times: Ints) -> Ints | None:
        """By the latest snapshot before each time. None if no chain of snapshots joins the two clocks."""
        paths = [[clock or self.primary]]
        seen = {paths[0][0]}
        for path in paths:
            if path[-1] == self.primary:
                for here, there in itertools.pairwise(path):
                    ours, theirs = np.array(sorted(self._readings[here][there])).T
                    times = times + (theirs - ours)[np.maximum(np.searchsorted(ours, times, "right") - 1, 0)]
                return times
            onward = self._readings[path[-1]].keys() - seen
            paths += [[*path, each] for each in sorted(onward)]
            seen |= onward
        return None

    def unix_offset(self) -> int | None:
        """What to add to a time to make it Unix time, if a snapshot says."""
        pairs = self._readings[self.primary].get(Clock.REAL)
        return 0 if self.primary == Clock.REAL else pairs[0][1] - pairs[0][0] if pairs else None


def _stretches(chosen: Mask, sequence: Ints, restarts: Mask) -> list[Ints]:
    """The chosen packets of each sequence, from each of `restarts` to the next."""
    rows = np.flatnonzero(chosen | restarts)
    rows = rows[by_group(sequence[rows])]
    return np.split(rows, np.flatnonzero(run_starts(sequence[rows]) | restarts[rows]))[1:]


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
