"""Chrome traces for tests: small ones made on the spot, and real ones as the standard library reads them."""

import gzip
import json
import warnings
from decimal import Decimal

import spanfold
from tests.support import samples

REAL_TRACES = samples("formats/kineto/traces/**/*.json.gz")


def span(name, ts, dur, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur, **more}


def event(ph, name, ts, **more):
    return {"ph": ph, "name": name, "pid": 1, "tid": 1, "ts": ts, **more}


def launch(name, ts, dur, correlation, **more):
    return span(name, ts, dur, cat="cuda_runtime", args={"correlation": correlation}, **more)


def kernel(name, ts, dur, correlation=None, **more):
    args = {} if correlation is None else {"correlation": correlation}
    return span(name, ts, dur, **{"cat": "kernel", "pid": 0, "tid": 7, "args": args, **more})


def read_quietly(source, **options):
    with warnings.catch_warnings(action="ignore", category=spanfold.SpanfoldWarning):
        return spanfold.read(source, **options)


def profile_of(folder, events, **metadata):
    path = folder / "trace.json"
    path.write_text(json.dumps({"traceEvents": events, **metadata}))
    return read_quietly(path)


def by_name(profile, kind="span"):
    """The records of one kind by name, with the names of the records that they refer to."""
    rows = profile.table.to_pylist()
    names = {row["id"]: row["name"] for row in rows}
    links = ("parent", "launch", "origin")
    return {
        r["name"]: r | {link: names.get(r[f"{link}_id"]) for link in links} for r in rows if r["kind"] == kind
    }


def warning_counts(profile):
    return {notice.code: notice.count for notice in profile.header.sources[0].warnings}


def load_exactly(path):
    """A trace's events and the rest of it, with `ts` (base included) and `dur` in integer nanoseconds."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        document = json.load(stream, parse_float=Decimal)
    base, events = document.pop("baseTimeNanoseconds", 0), document.pop("traceEvents")
    for each in events:
        for key, origin in (("ts", base), ("dur", 0)):
            if key in each:
                each[key] = origin + int(each[key] * 1000)
    return events, document
