"""Timestamps on the trace's own clock, through the simultaneous readings of clock snapshots."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from spanfold.model.arrays import NULL, Ints, run_starts
from spanfold.model.nesting import by_group
from spanfold.readers.binary.wire import NESTED, Messages
from spanfold.readers.events.columns import TIME_LIMIT
from spanfold.readers.perfetto.sequences import State
from spanfold.support.perfetto_fields import Clock, Descriptor, Event, Packet

_OF_SEQUENCES = range(Clock.OF_SEQUENCE, 2 * Clock.OF_SEQUENCE)


@dataclass
class _SequenceClock:
    """It read `reading` when the global clock `base` read `base_ns`."""

    reading: int
    unit: int
    base: int
    base_ns: int
    # For an incremental clock, the sum of the timestamps since.
    elapsed: int | None


class Clocks:
    def __init__(self) -> None:
        self.primary: int = Clock.BOOT
        self._of_sequences: dict[tuple[int, int], _SequenceClock] = {}
        self._last_us: dict[int, int] = {}
        # For two global clocks, the readings that they had together.
        self._readings: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def times(self, packets: Messages, state: State) -> tuple[Ints, Ints]:
        """Each packet's nanoseconds, or NULL, and the global clock that they are on, or 0 for the trace's."""
        time = np.where(packets.has(Packet.TIMESTAMP), packets.number(Packet.TIMESTAMP), NULL)
        clock, has_snapshot = state.clock.copy(), packets.has(Packet.CLOCK_SNAPSHOT, NESTED)
        snapshots = _snapshots(packets, np.flatnonzero(has_snapshot))
        for primary, readings in snapshots.values():
            self._note(primary, readings)
        relative = (clock >= _OF_SEQUENCES.start) & (clock < _OF_SEQUENCES.stop) & (time != NULL)
        rows = np.flatnonzero(relative | has_snapshot)
        rows = rows[by_group(state.sequence[rows])]
        stretches = np.flatnonzero(run_starts(state.sequence[rows]) | has_snapshot[rows])
        for stretch in np.split(rows, stretches)[1:]:
            sequence = int(state.sequence[stretch[0]])
            if has_snapshot[stretch[0]]:
                self._set(sequence, snapshots[stretch[0]][1])
            stretch = stretch[relative[stretch]]
            for number in np.unique(state.clock[stretch]).tolist():
                mine = stretch[state.clock[stretch] == number]
                time[mine], clock[mine] = self._from_sequence(sequence, number, time[mine])
        if (
            packets.has(Packet.OLD_THREAD, NESTED) | (packets.has(Packet.EVENT, NESTED) & (time == NULL))
        ).any():
            time = np.where(time == NULL, self._event_times(packets, state.sequence), time)
        return time, clock

    def _event_times(self, packets: Messages, sequence: Ints) -> Ints:
        """Old events have microseconds of their own: whole, or on from their thread's descriptor."""
        event, thread = (Messages(packets.nested(field)) for field in (Packet.EVENT, Packet.OLD_THREAD))
        time = np.where(event.has(Event.TIME_US), event.number(Event.TIME_US), NULL)
        restarts, reference = thread.has(Descriptor.TIME_US), thread.number(Descriptor.TIME_US)
        rows = np.flatnonzero(restarts | event.has(Event.DELTA_US))
        rows, delta = rows[by_group(sequence[rows])], event.number(Event.DELTA_US)
        for run in np.split(rows, np.flatnonzero(run_starts(sequence[rows]) | restarts[rows]))[1:]:
            if (
                start := reference[run[0]] if restarts[run[0]] else self._last_us.get(sequence[run[0]])
            ) is not None:
                time[run] = start + np.cumsum(delta[run])
                self._last_us[sequence[run[0]]] = time[run[-1]]
        return np.where((time >= 0) & (time < TIME_LIMIT // 1000), time * 1000, NULL)

    def _note(self, primary: int, readings: dict[int, tuple[int, int, bool]]) -> None:
        self.primary = primary or self.primary
        now = {
            clock: reading * unit
            for clock, (reading, unit, _) in readings.items()
            if clock not in _OF_SEQUENCES
        }
        for clock, ns in now.items():
            for other in now.keys() - {clock}:
                self._readings[clock][other].append((_wrapped(ns), _wrapped(now[other])))

    def _set(self, sequence: int, readings: dict[int, tuple[int, int, bool]]) -> None:
        bases = [
            clock for clock in (self.primary, *readings) if clock in readings and clock not in _OF_SEQUENCES
        ]
        for clock, (reading, unit, incremental) in readings.items():
            if clock in _OF_SEQUENCES and bases:
                base_ns = _wrapped(readings[bases[0]][0] * readings[bases[0]][1])
                elapsed = 0 if incremental else None
                self._of_sequences[sequence, clock] = _SequenceClock(
                    reading, unit, bases[0], base_ns, elapsed
                )

    def _from_sequence(self, sequence: int, number: int, stamps: Ints) -> tuple[Ints | int, int]:
        if (clock := self._of_sequences.get((sequence, number))) is None:
            return NULL, 0
        if clock.elapsed is None:
            return (stamps - clock.reading) * clock.unit + clock.base_ns, clock.base
        elapsed = np.cumsum(stamps) + clock.elapsed
        clock.elapsed = int(elapsed[-1])
        return elapsed * clock.unit + clock.base_ns, clock.base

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


def _snapshots(packets: Messages, rows: Ints) -> dict[int, tuple[int, dict[int, tuple[int, int, bool]]]]:
    """For each of `rows`: the clock that it calls primary, and each clock's reading, unit and kind."""
    snapshots = Messages(packets.nested(Packet.CLOCK_SNAPSHOT).take(rows))
    found: dict[int, tuple[int, dict[int, tuple[int, int, bool]]]] = {
        row: (primary, {})
        for row, primary in zip(rows.tolist(), snapshots.number(Clock.PRIMARY).tolist(), strict=True)
    }
    owner, listed = snapshots.repeated(Clock.CLOCKS)
    clocks = Messages(listed)
    columns = (
        clocks.number(each).tolist() for each in (Clock.ID, Clock.TIMESTAMP, Clock.UNIT, Clock.INCREMENTAL)
    )
    for row, number, reading, unit, incremental in zip(rows[owner].tolist(), *columns, strict=True):
        if len(found[row][1]) < _OF_SEQUENCES.start:  # real ones have about ten, and every pair is kept
            found[row][1][number] = reading, unit or 1, bool(incremental)
    return found


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
