"""The timeline engine: chunks of columns in any order go in, and a profile comes out. It knows no producer.

    timeline = TimelineBuilder(name)
    kernel = timeline.event_type("span", timeline.track("GPU 0", "stream 7"), role="kernel")
    timeline.add(Chunk(kernel, names, start_ns, duration_ns, correlation_id=ids, args=args))
    profile = timeline.finish(Source(id=..., producer=...))

`events` holds what was added. `pairs` joins begins with ends, `ordered` sorts and nests, `links` finds flows
and launches, `steps` finds steps, and `records` makes the batches.
"""

from spanfold.timeline.builder import TimelineBuilder
from spanfold.timeline.chunk import Chunk
from spanfold.timeline.events import Events
from spanfold.timeline.sparse import Sparse
from spanfold.timeline.types import EventType

__all__ = ["Chunk", "EventType", "Events", "Sparse", "TimelineBuilder"]
