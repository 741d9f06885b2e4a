"""Random traces and trees of totals."""

import json
from unittest import mock

import pyarrow.compute as pc

import spanfold
from spanfold.model.profile import derive, scan
from spanfold.model.tree import Node, TreeBuilder
from spanfold.writers import parquet


def span(name, ts, dur, cat="cpu_op", pid=10, tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def flow(phase, number, at, cat="ac2g"):
    place = {key: at[key] for key in ("pid", "tid", "ts")}
    return {"ph": phase, "id": number, "cat": cat, "name": cat, "bp": "e", **place}


def launch(number, ts, delay, dur=3):
    call = span("cudaLaunchKernel", ts, 2, "cuda_runtime", correlation=number)
    kernel = span(f"kernel {number}", ts + delay, dur, "kernel", 0, 7, correlation=number)
    return [call, flow("s", number, call), kernel, flow("f", number, kernel)]


def trace(path, events, rank=0):
    document = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 17 * 10**17, "traceEvents": events}
    path.write_text(json.dumps(document))
    return spanfold.read(path)


def random_events(random):
    events = [span(f"ProfilerStep#{n}", 100 * n, 100, "user_annotation") for n in range(4)]
    for number in range(1, 70):
        ts, tid = random.randrange(400), random.choice([1, 1, 2])
        dur = random.choice([0, random.randrange(10), random.randrange(60), random.randrange(400)])
        cat, name = random.choice(
            [("cpu_op", "op"), ("python_function", "f"), ("python_function", "nn.Module: M")]
        )
        events.append(span(name, ts, dur, cat, tid=tid, n=number))
        if number % 4 == 0:
            events += launch(number, ts, random.randrange(-2, 150), random.randrange(30))
        if number % 9 == 0:
            events.append(span("range", ts, dur, "gpu_user_annotation", 0, 7))
            events.append(
                {"ph": random.choice("iC"), "name": "p", "pid": 10, "tid": 1, "ts": ts, "args": {"v": 1}}
            )
        if number % 7 == 0:
            spans = sorted(random.sample([e for e in events if e["ph"] == "X"], 4), key=lambda e: e["ts"])
            events += [flow(phase, number, at, "chain") for phase, at in zip("sttf", spans, strict=True)]
        if number % 5 == 0:
            spans = random.sample([e for e in events if e["ph"] == "X"], 2)
            points = sorted(({**e, "ts": e["ts"] + e["dur"] // 3} for e in spans), key=lambda e: e["ts"])
            events += [flow(phase, number, at, "inner") for phase, at in zip("sf", points, strict=True)]
    return [
        *events,
        {"ph": "B", "cat": "cpu_op", "name": "unended", "pid": 10, "tid": 2, "ts": random.randrange(400)},
    ]


def random_totals(random):
    builder = TreeBuilder("totals")
    for step in range(3):
        nodes = [Node("root", 400_000, step=step, category="cpu_op", cycles=900)]
        for _ in range(25):
            node = Node(
                "stage",
                random.choice([None, random.randrange(9_000), random.randrange(90_000)]),
                cycles=random.choice([None, random.randrange(300)]),
                start_cycle=random.choice([None, None, random.randrange(300)]),
                relation=random.choice(["part"] * 8 + ["parallel", "alternative", "overlap"]),
                basis=random.choice(["wall"] * 4 + ["cpu"]),
                category=random.choice(["cpu_op", "kernel", "stage"]),
            )
            random.choice(nodes).children.append(node)
            nodes.append(node)
        builder.add(nodes[0], builder.track("totals", f"thread {step}"))
    return builder.finish("totals", "test", "")


def without_phases(profile):
    """As the timeline of a profiler that does not write Chrome's JSON."""

    def scanner(columns, within):
        for batch in scan(profile):
            phase = pc.if_else(pc.equal(batch["kind"], "flow"), batch["phase"], None)
            yield batch.set_column(batch.schema.get_field_index("phase"), "phase", phase)

    return derive(profile, scanner=scanner)


def in_batches(profile, rows):
    """The same profile in small batches."""

    def scanner(columns, within):
        for batch in scan(profile, columns):
            yield from (batch.slice(first, rows) for first in range(0, batch.num_rows, rows))

    return derive(profile, scanner=scanner)


def in_row_groups(profile, path, rows):
    """The same profile, read from a Parquet file with small row groups."""
    with mock.patch.object(parquet, "BATCH_ROWS", rows):
        in_batches(profile, rows).write(path)
    return spanfold.read(path)
