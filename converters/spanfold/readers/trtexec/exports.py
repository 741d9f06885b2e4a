"""The JSON files that trtexec exports. Their times are in milliseconds."""

from typing import Annotated

import msgspec
import numpy as np

from spanfold.model.arrays import Ints
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.model.tree import TreeBuilder
from spanfold.readers.input import Input
from spanfold.readers.text import documents
from spanfold.readers.text.numbers import MS, nanoseconds
from spanfold.readers.trtexec.layers import PRODUCER, layer, profiled
from spanfold.timeline.builder import TimelineBuilder
from spanfold.timeline.chunk import Chunk

_Ms = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Count(msgspec.Struct):
    count: Annotated[int, msgspec.Meta(ge=1)]


class _Layer(msgspec.Struct, rename="camel"):
    name: str
    time_ms: _Ms
    median_ms: _Ms | None = None


def read_profile(source: Input) -> Profile:
    first, *rest = documents.load(source)
    count = documents.convert(first, _Count, source, "trtexec's profile").count
    layers = []
    for each in documents.convert(rest, list[_Layer], source, "trtexec's profile"):
        median_ns = nanoseconds(each.median_ms, MS) if each.median_ms else None
        layers.append(layer(each.name, nanoseconds(each.time_ms, MS), count, median_ns))
    builder = TreeBuilder(source.name)
    step = profiled(layers, source, builder.notices)
    step.step = 0
    builder.add(step, builder.track("trtexec", "layers"))
    return builder.finish(source.source_id, PRODUCER, "profile")


def read_times(source: Input) -> Profile:
    rows = documents.convert(documents.load(source), list[dict[str, _Ms]], source, "trtexec's times")

    def column(key: str) -> Ints:
        try:
            return np.asarray(np.rint(np.array([row[key] for row in rows]) * MS), np.int64)
        except KeyError as error:
            raise source.error(f"an inference has no {key}; export the times again") from error

    timeline = TimelineBuilder(source.name)
    step, start = np.arange(len(rows)), column("startEnqMs")
    if len(backward := np.flatnonzero((length := column("endEnqMs") - start) < 0)):
        raise source.error("it ends before it starts; export the times again", f"inference {backward[0]}")
    host = timeline.track("trtexec", "enqueue")
    timeline.add(Chunk(timeline.event_type("span", host, role="step"), "inference", start, length, step=step))
    launches = timeline.add(
        Chunk(timeline.event_type("span", host, role="runtime"), "enqueue", start, length, step=step)
    )
    # Starts have six digits, so lengths are taken as given. TensorRT 7 has other words for the transfers.
    for work in ("In", "Compute", "Out") if "inMs" in rows[0] else ("H2d", "Compute", "D2h"):
        start, length = column(f"start{work}Ms"), column(f"{work.lower()}Ms")
        role, name = ("device", "GPU compute") if work == "Compute" else ("copy", f"{work.upper()} copy")
        if len(ran := np.flatnonzero(length)):
            kind = timeline.event_type("span", timeline.track("GPU", name), role=role)
            timeline.add(Chunk(kind, name, start[ran], length[ran], launch=launches + ran))
    return timeline.finish(Source(id=source.source_id, producer=PRODUCER, dialect="times"))
