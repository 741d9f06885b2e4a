"""A cut done the slow and obvious way, on rows as dicts, from the words of the documentation."""

import math
from collections import defaultdict

RELATIONS = ["part", "parallel", "alternative", "overlap"]


def naive_cut(rows, **options):
    times = [row["start_ns"] for row in rows if row["start_ns"] is not None and row["kind"] != "other"]
    sources = defaultdict(list)
    for row in rows:
        if "ranks" not in options or row["rank"] in options["ranks"]:
            sources[row["source_id"]].append(dict(row))
    result = []
    first = min(times, default=0)
    whole = all(_passes(row, first, options) for mine in sources.values() for row in mine)
    for mine in sources.values():
        result += mine if whole else _cut_source(mine, first, options)
    for row in result:
        if options.get("drop_args") and row["kind"] != "counter" and row["role"] != "memory":
            row["args"] = None
    return result


def _passes(row, first, options):
    if "window_ns" in options and row["kind"] != "flow":
        low, high = (first + time for time in options["window_ns"])
        start, length = row["start_ns"], row["duration_ns"] if row["kind"] == "span" else None
        if start is None or not (low <= start < high or (length and start < low < start + length)):
            return False
    short = row["duration_ns"] is not None and row["duration_ns"] < options.get("min_duration_ns", 0)
    return (
        row["step"] in options.get("steps", [row["step"]])
        and any(name in options.get("tracks", [name]) for name in (row["process"], row["thread"]))
        and (row["kind"] == "flow" or row["category"] in options.get("categories", [row["category"]]))
        and not (options.get("drop_python") and row["role"] == "function")
        and not (short and row["kind"] in ("span", "total"))
    )


def _cut_source(rows, first, options):
    before = {row["id"]: dict(row) for row in rows}
    passing = [row for row in rows if _passes(row, first, options)]
    kept = {row["id"] for row in passing if row["kind"] != "flow"}
    points = _flow_points(
        [row for row in passing if row["kind"] == "flow" and row["parent_id"] in kept], kept
    )
    rows = [row for row in rows if row["id"] in kept or row["id"] in points]
    children = defaultdict(list)
    for row in rows:
        while row["parent_id"] is not None and row["parent_id"] not in kept:
            dropped = before[row["parent_id"]]
            row["parent_id"] = dropped["parent_id"]
            if not _is_drawn_over(dropped) and row["kind"] in ("span", "total"):
                row["relation"] = max(row["relation"], dropped["relation"], key=RELATIONS.index)
        for link in ("launch_id", "origin_id"):
            row[link] = row[link] if row[link] in kept else None
        if row["kind"] in ("span", "total"):
            children[row["parent_id"]].append(row)
    for row in rows:
        if row["kind"] in ("span", "total"):
            row["self_ns"] = _self(row, children[row["id"]], "duration_ns", "start_ns")
            row["self_cycles"] = _self(row, children[row["id"]], "cycles", "start_cycle")
    return rows


def _is_drawn_over(row):
    return (row["kind"], row["relation"]) == ("span", "overlap")


def _flow_points(points, kept):
    flows = defaultdict(list)
    for point in points:
        flows[point["flow_id"], point["category"], point["name"]].append(point)
    chosen = set()
    for flow in flows.values():
        starts = [point["id"] for point in flow if point["phase"] == "s"]
        arrivals = [point["id"] for point in flow if point["phase"] != "s" and point["origin_id"] in kept]
        if starts and arrivals and all(point["id"] in arrivals for point in flow if point["phase"] == "t"):
            chosen.update(starts + arrivals)
    return chosen


def _self(row, children, length, start):
    children = [
        c for c in children if c[length] is not None and (c["basis"] == "cpu") == (row["basis"] == "cpu")
    ]
    if row[length] is None or _is_drawn_over(row):
        return None
    if any(child["relation"] == "parallel" for child in children):
        return None
    parts = [child for child in children if child["relation"] == "part"]
    covered = sum(part[length] for part in parts if part[start] is None)
    low, high = (-math.inf, math.inf) if row[start] is None else (row[start], row[start] + row[length])
    edges = sorted(
        (min(max(time, low), high), change)
        for p in parts
        if p[start] is not None
        for time, change in ((p[start], 1), (p[start] + p[length], -1))
    )
    depth = previous = 0
    for time, change in edges:
        covered += time - previous if depth > 0 else 0
        depth, previous = depth + change, time
    return row[length] - covered if covered <= row[length] else None
