"""Stand-ins for a profiler that ran on a GPU, made from the events of Kineto's export."""

import json
import os
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

BASE_NS = 1_750_000_000 * 10**9
HOST = os.getpid()


def methods(**values):
    """An object whose methods return the values, as torch's bindings do."""
    return SimpleNamespace(**{name: lambda value=value: value for name, value in values.items()})


def event(category, name, start, duration, pid=HOST, tid=1, **args):
    """An event of the export. Times are in microseconds."""
    fields = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
    return fields | {"ts": start, "dur": duration, "args": args}


def activity(event, flow=None, base=BASE_NS, members=None):
    """What `trace_activities()` has for an event, and for the flow point that the export puts after it."""
    start, duration = (int(Decimal(str(event.get(key, 0))) * 1000) for key in ("ts", "dur"))
    if event["cat"] == "gpu_user_annotation":  # the export widens these
        start, duration = start + 1, duration - 2
    return methods(
        type=event["cat"],
        name=event["name"],
        device_id=event["pid"],
        resource_id=event["tid"],
        timestamp=base + start,
        duration=duration,
        metadata_json=members or json.dumps(event.get("args", {}), default=float)[1:-1],
        correlation_id=0,
        linked_correlation_id=0,
        linked_activity=None,
        flow_id=flow["id"] if flow else 0,
        flow_type=1 if flow and flow["cat"] == "fwdbwd" else 2,
        flow_start=bool(flow) and flow["ph"] == "s",
    )


class profile:
    """A finished `torch.profiler.profile`, which can export `exported` once."""

    __module__ = "torch.profiler.profiler"

    def __init__(self, activities=None, exported=None, device="cuda", **results):
        if activities is not None:
            results["trace_activities"] = activities
        found = methods(**{"trace_start_ns": BASE_NS, "experimental_event_tree": [], **results})
        self.use_device = device
        self.profiler = SimpleNamespace(kineto_results=found, use_device=device)
        self.exported = exported

    def export_chrome_trace(self, path):
        if self.exported is None:
            raise RuntimeError("Trace is already saved.")
        trace = {"schemaVersion": 1, "baseTimeNanoseconds": BASE_NS, "traceEvents": self.exported}
        Path(path).write_text(json.dumps(trace))
        self.exported = None
