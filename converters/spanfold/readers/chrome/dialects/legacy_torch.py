"""`torch.autograd.profiler` without Kineto: two processes, and a flow from each operator to its GPU time."""

from spanfold.readers.chrome.dialects import kineto
from spanfold.readers.chrome.trace import Trace
from spanfold.readers.events.overlaps import mark_overlap, nested

_HOST, _DEVICES = "CPU functions", "CUDA functions"


def recognise(trace: Trace) -> bool:
    return any(lane.pid == _HOST for lane in trace.tracks.lanes)


def interpret(trace: Trace) -> None:
    events, tracks = trace.events, trace.tracks
    devices = {number for number, lane in enumerate(tracks.lanes) if lane.pid == _DEVICES}
    tracks.placed |= {number: (f"GPU {tracks.lanes[number].tid}", "operators") for number in devices}
    events.retype_all(lambda each: each._replace(role="device" if each.track in devices else "operator"))
    kineto.find_steps(events, lambda each: each.track not in devices)
    # An operator's time on the GPU includes that of the operators that it calls.
    work = trace.spans(devices)
    mark_overlap(events, nested(events, work, events.tracks(work))[0])
