"""The state that a packet inherits from earlier packets of its sequence."""

from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import NULL, Ints, Mask, run_starts
from spanfold.model.header import Notices
from spanfold.model.nesting import by_group
from spanfold.readers.binary.wire import Messages
from spanfold.readers.events.columns import mapped
from spanfold.readers.perfetto.tracks import old_threads
from spanfold.support.perfetto_fields import Defaults, Packet

_EPOCH, _INTACT, _CLOCK, _TRACK = range(4)


class State(NamedTuple):
    """For each packet of a block."""

    sequence: Ints
    # A number for the stretch of its sequence since the state was last cleared.
    epoch: Ints
    # Whether it needs state that was lost.
    lost: Mask
    # 0 for the trace's own clock.
    clock: Ints
    default_track: Ints


class Sequences:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._numbers: dict[int, int] = {}
        self._state = np.empty((4, 0), np.int64)
        self._epochs = 0

    @property
    def open_epochs(self) -> Ints:
        epochs: Ints = self._state[_EPOCH]
        return epochs

    def _new_epochs(self, count: int) -> Ints:
        self._epochs += count
        return np.arange(self._epochs - count, self._epochs)

    def follow(self, packets: Messages) -> State:
        known = len(self._numbers)
        sequence = mapped(
            lambda each: self._numbers.setdefault(each, len(self._numbers)), packets.number(Packet.SEQUENCE)
        )
        fresh = np.zeros((4, len(self._numbers) - known), np.int64)
        fresh[_EPOCH] = self._new_epochs(fresh.shape[1])
        self._state = np.concatenate([self._state, fresh], axis=1)

        flags = packets.number(Packet.FLAGS)
        cleared = (flags & Packet.STATE_CLEARED | packets.number(Packet.OLD_STATE_CLEARED)) != 0
        dropped = packets.number(Packet.DROPPED) != 0
        opens = np.zeros(packets.rows, np.bool_)
        if dropped.any():  # it is also set on a sequence's first packet
            numbers, firsts = np.unique(sequence, return_index=True)
            opens[firsts[numbers >= known]] = True
        count = int((dropped & ~opens & (packets.number(Packet.FIRST) == 0)).sum())
        message = "the recorder lost packets; slices may be missing or end late"
        self._notices.add("packets-lost", message, count=count)

        changes = np.full((4, packets.rows), NULL)
        changes[_INTACT, dropped] = 0
        changes[_EPOCH, cleared] = self._new_epochs(int(cleared.sum()))
        changes[_INTACT, cleared], changes[_CLOCK:, cleared] = 1, 0
        rows, uuids, _ = old_threads(packets)
        changes[_TRACK, rows] = uuids
        rows, defaults = packets.children(Packet.DEFAULTS)
        changes[_CLOCK, rows] = defaults.number(Defaults.CLOCK)
        changes[_TRACK, rows] = defaults.child(Defaults.EVENT).number(Defaults.TRACK)
        epoch, intact, clock, track = self._carried(sequence, changes)
        lost = (flags & Packet.NEEDS_STATE != 0) & (intact == 0)
        named = packets.number(Packet.CLOCK)
        return State(sequence, epoch, lost, np.where(named != 0, named, clock), track)

    def _carried(self, sequence: Ints, changes: Ints) -> Ints:
        """Each value as of each packet: its last change in the packet's sequence, in this block or before.

        sequence  0  1  0  1
        changes   -  7  5  -      with 3 carried for sequence 0, these are 3 7 5 7
        """
        values = self._state[:, sequence]
        if (changes != NULL).any():
            order = by_group(sequence)
            first = run_starts(sequence[order])
            for value, changed in zip(values, changes[:, order], strict=True):
                latest = changed[np.maximum.accumulate(np.arange(len(order)) * (first | (changed != NULL)))]
                value[order] = np.where(latest == NULL, value[order], latest)
            last = order[np.roll(first, -1)]
            self._state[:, sequence[last]] = values[:, last]
        return values
