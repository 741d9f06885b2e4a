"""From a trace's packets to its profile."""

import itertools
import re
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from spanfold.model.arrays import Ints
from spanfold.model.header import Source, header_from_json
from spanfold.model.profile import Profile
from spanfold.readers import read_stream
from spanfold.readers.binary.wire import NESTED, Messages, WireError
from spanfold.readers.events.columns import in_range, report_unsound
from spanfold.readers.events.read_back import read_back, register_tracks
from spanfold.readers.input import Input, Options
from spanfold.readers.perfetto import gpu, grouped, is_own, producers, slices
from spanfold.readers.perfetto.clocks import Clocks
from spanfold.readers.perfetto.events import add_events
from spanfold.readers.perfetto.interned import LimitError
from spanfold.readers.perfetto.packets import Packets
from spanfold.readers.perfetto.rows import register
from spanfold.readers.perfetto.sequences import Sequences
from spanfold.readers.perfetto.trace import Block, Trace
from spanfold.support.perfetto_fields import OWN, OWN_RECORDS, Packet
from spanfold.support.scratch import Scratch
from spanfold.support.viewers import TOTALS

_READ = (
    *(Packet.CLOCK_SNAPSHOT, Packet.EVENT, Packet.INTERNED, Packet.DEFAULTS, Packet.TRACK),
    *(Packet.GPU_WORK, Packet.GPU_COUNTERS, Packet.OLD_THREAD, OWN),
)
_DRAWN = re.compile(rf"(?:{re.escape(TOTALS)}|\((?:1 cycle as 1 ns|cycles at \S+ MHz)\))$")
_JOINED = "it is several of spanfold's traces joined end to end; give them as separate files"
_YEAR_2001_NS = 10**18


class _Description(msgspec.Struct, rename="camel"):
    shift_ns: int
    header: msgspec.Raw


def read_trace(source: Input, options: Options) -> Profile:
    reader = _Reader(source)
    try:
        blocks = reader.packets.blocks()
        for packets in blocks:
            if packets.has(OWN_RECORDS, NESTED).any():
                return reader.drawn_records(itertools.chain([packets], blocks), options)
            reader.add(packets)
        return reader.own_timeline() if reader.trace.is_own else reader.timeline()
    except WireError as error:
        raise reader.packets.damaged() from error
    except msgspec.DecodeError as error:
        raise reader.packets.damaged(f"what spanfold wrote in it does not read back ({error})") from error
    except LimitError as error:
        raise source.error(f"{error}; check that the file is not damaged") from error


class _Reader:
    def __init__(self, source: Input) -> None:
        self._source, self.trace = source, Trace(source.name)
        self.packets = Packets(source, self.trace.notices)
        self._sequences, self._clocks = Sequences(self.trace.notices), Clocks()
        self._gpu_counters, self._description = gpu.Counters(), list[bytes]()

    def add(self, packets: Messages) -> None:
        trace, state = self.trace, self._sequences.follow(packets)
        time, clock = self._clocks.times(packets, state)
        self._description += packets.repeated(OWN)[1].binary().to_pylist()
        trace.is_own = bool(self._description)
        trace.tracks.describe(packets)
        rows, interned = packets.children(Packet.INTERNED)
        for table in trace.tables.values():
            table.add(state.epoch[rows], interned)
        self._gpu_counters.describe(state.epoch[rows], interned)
        rows, fields = packets.fields()
        read = np.zeros(packets.rows, np.bool_)
        read[rows[np.isin(fields, _READ)]] = True
        message = "a packet is of a kind that holds no track or GPU event; skipped"
        trace.notices.add("skipped-packet", message, count=int((~read).sum()))

        for field, add in (
            (Packet.EVENT, add_events),
            (Packet.GPU_WORK, gpu.add_work),
            (Packet.GPU_COUNTERS, self._gpu_counters.add),
        ):
            present = packets.has(field, NESTED)
            message = "an event needs earlier packets that were lost; left out"
            trace.notices.add("state-lost", message, count=int((present & state.lost).sum()))
            present &= ~state.lost
            report_unsound(in_range(time[present]), trace.notices, "")
            if len(rows := np.flatnonzero(present & in_range(time))):
                inherited = (each[rows] for each in (state.epoch, time, clock, state.default_track))
                add(trace, Block(packets.child(field, rows), *inherited))
        for table in trace.tables.values():
            table.keep(self._sequences.open_epochs)

    def _join(self) -> None:
        trace = self.trace
        message = "an event names a text that no packet defines; kept without it"
        trace.notices.add("unknown-text", message, count=sum(each.unknown for each in trace.tables.values()))
        slices.link_flows(trace, slices.join_slices(trace, self._clocks))
        slices.finish_counters(trace)

    def _move_to(self, tracks: Ints) -> None:
        self.trace.events.retype_all(lambda each: each._replace(track=int(tracks[each.track])))

    def timeline(self) -> Profile:
        source, trace = self._source, self.trace
        if any(map(_DRAWN.search, trace.tracks.names())):
            raise source.error(
                "it is a drawing of totals or cycles, without their records; give what it was made from"
            )
        if not trace.events.count:
            cut = any(notice.code == "cut-short" for notice in trace.notices.all())
            raise source.error(
                "the file is cut short before its first event; copy it again"
                if cut
                else "the trace has no track events or GPU packets, and only those are read; record with "
                "the track_event data source"
            )
        self._join()
        if is_own(source.head):
            places, first_lanes, sources = grouped.layout(trace.tracks)
            self._move_to(first_lanes)
        else:
            places, sources = list(map(trace.tracks.place, trace.tracks.keys)), [Source()]
        producer = producers.interpret(trace, places)
        self._move_to(register(trace, places))
        offset = self._clocks.unix_offset()
        is_unix = offset == 0 or trace.events.start[0] >= _YEAR_2001_NS
        described = Source(
            source.source_id,
            producer,
            dialect="perfetto",
            clock="unix" if is_unix else "monotonic" if offset or producer == "rocprofv3" else "",
            metadata=f'{{"unixOffsetNs":{offset}}}' if offset and not is_unix else "",
        )
        for number, each in enumerate(sources):
            id = f"{described.id}-{number}" if number else described.id
            sources[number] = replace(described, id=id, rank=each.rank, name=each.name)
        return trace.timeline.finish(*sources)

    def own_timeline(self) -> Profile:
        trace = self.trace
        if sum(part.startswith(b'{"shiftNs":') for part in self._description) > 1:
            raise self._source.error(_JOINED)
        described = msgspec.json.decode(b"".join(self._description), type=_Description)
        header = header_from_json(bytes(described.header), self._source.name)
        places = [trace.tracks.described(key).get("own", -1) - 1 for key in trace.tracks.keys]
        if not header.sources or not all(-1 <= place <= len(header.tracks) for place in places):
            raise self.packets.damaged("it has tracks that spanfold did not write")
        self._join()
        trace.events.start[:] -= min(described.shift_ns, 2**62)
        self._move_to(register_tracks(trace.timeline, header)[places])
        notices = [each for each in trace.notices.all() if each.code != "begin-without-end"]
        return read_back(trace.timeline.finish(*header.sources), header.sources, notices)

    def drawn_records(self, blocks: Iterator[Messages], options: Options) -> Profile:
        """A drawing of totals starts with its records as Parquet. The rest of it is only the picture."""
        stored, files = Scratch(), len(self._description)
        for packets in blocks:
            files += int(packets.has(OWN, NESTED).sum())
            for part in packets.repeated(OWN_RECORDS)[1].binary().to_pylist():
                files += part.startswith(b"PAR1\x15")  # the magic number, and a page
                stored.append(part)
        if files > 1:
            raise self._source.error(_JOINED)
        content = stored.view()
        if self.trace.events.count or bytes(content[-4:]) != b"PAR1":
            raise self._source.error(
                "the records of the totals drawn in it are not whole; copy the file again"
            )
        return read_stream(self._source.name, pa.BufferReader(content), "stored", options)
