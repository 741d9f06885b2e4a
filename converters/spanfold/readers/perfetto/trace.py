"""What has been read of a trace so far."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import Ints
from spanfold.model.scratch_columns import Column
from spanfold.readers.binary.wire import Messages
from spanfold.readers.perfetto.interned import TABLES, Table
from spanfold.readers.perfetto.tracks import Tracks
from spanfold.timeline import TimelineBuilder


class Block(NamedTuple):
    """One kind of message from a block's packets, with what each inherits from its packet."""

    messages: Messages
    epoch: Ints
    time: Ints
    clock: Ints
    default_track: Ints


class Trace:
    """Until the end, an event's track is a number of `tracks`, and its time is on its own clock."""

    def __init__(self, name: str) -> None:
        self.timeline = TimelineBuilder(name)
        self.events, self.notices = self.timeline.events, self.timeline.notices
        self.tables, self.tracks = {field: Table(field) for field in TABLES}, Tracks()
        self.is_own = False
        self._kept: dict[str, list[Column]] = defaultdict(list)

    def keep(self, name: str, *columns: Ints) -> None:
        """Set rows aside for the end, when they are taken all together."""
        if len(columns[0]):
            kept = self._kept[name] = self._kept[name] or [Column(np.int64) for _ in columns]
            for column, values in zip(kept, columns, strict=True):
                column.append(np.broadcast_to(values, len(columns[0])))

    def take(self, name: str, width: int) -> list[Ints]:
        return [column.release() for column in self._kept.pop(name, [])] or [np.empty(0, np.int64)] * width
