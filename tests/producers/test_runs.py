"""Which sources are one run, and what a header says of it."""

import json
import shutil

import pytest

import spanfold
from spanfold.model.header import Source
from spanfold.producers.facts import facts
from spanfold.producers.runs import runs
from tests.support import shared
from tests.traces import kernel, read_quietly

HOUR = 3600


def write(root, name, rank=None, world=2, at=0):
    """A trace of one second that starts `at` seconds after a fixed time, or on no known clock."""
    start = 0 if at is None else (1_700_000_000 + at) * 10**6
    trace = {"traceEvents": [kernel(name, start, 5), kernel(name, start + 10**6, 5)], "schemaVersion": 1}
    if rank is not None:
        trace["distributedInfo"] = {"rank": rank, "world_size": world}
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(json.dumps(trace))


def grouped(root):
    profile = read_quietly(root)
    names, found = {source.id: source.name for source in profile.header.sources}, {}
    for source, run in runs(profile).items():
        found.setdefault(run, []).append(names[source].removesuffix(".json"))
    return {run: " ".join(sorted(files)) for run, files in found.items()}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": (0,), "b": (1,)}, ["a b"]),
        ({"a": (), "b": ()}, ["a", "b"]),
        ({"a": (0, 2), "b": (1, 8)}, ["a", "b"]),
        ({"a": (0, 2, HOUR), "b": (1, 2, 0)}, ["b", "a"]),
        ({"a": (0, 2, 0), "b": (1, 2, 20)}, ["a b"]),
        ({"a": (0, 2, 0), "b": (0, 2, 10), "c": (1, 2, 10)}, ["a", "b c"]),
        ({"x/a": (0,), "x/b": (1,), "y/a": (0,), "y/b": (1,)}, ["x/a x/b", "y/a y/b"]),
        ({"x/a": (0, 4), "x/b": (1, 4), "y/a": (2, 4)}, ["x/a x/b y/a"]),
        ({"x/a": (0, 2, 0), "y/b": (1, 2, 20)}, ["x/a", "y/b"]),
        ({"x/a": (0, 2, None), "y/b": (1, 2, None)}, ["x/a y/b"]),
        ({"x/a": (0, 8, None), "y/b": (1, 8, None)}, ["x/a", "y/b"]),
        ({"a": (0, 2, 0), "b": (1, 2, None)}, ["a b"]),
        ({f"{r}{n}": (r, 2, None) for r in (0, 1) for n in "ab"}, ["0a 1a", "0b 1b"]),
    ],
)
def test_ranks_are_one_run_only_on_evidence(tmp_path, files, expected):
    for name, described in files.items():
        write(tmp_path, f"{name}.json", *described)
    assert list(grouped(tmp_path).values()) == expected


def test_a_run_is_named_by_its_folder_if_it_is_alone_there(tmp_path):
    for name in ("base/0.json", "base/1.json"):
        write(tmp_path, name, int(name[5]))
    write(tmp_path, "other/a.json")
    write(tmp_path, "other/b.json")
    assert list(grouped(tmp_path)) == ["base", "other/a.json", "other/b.json"]


def test_each_export_is_one_run(tmp_path):
    for name in ("before", "after"):
        (tmp_path / name).mkdir()
        shutil.copy(shared(f"formats/nsys/samples/two-ranks-nccl-{name}.sqlite.gz"), tmp_path / name / "r.gz")
    assert sorted(runs(read_quietly(tmp_path)).values()) == ["after", "after", "before", "before"]


def test_real_ranks_are_one_run():
    assert len(set(runs(spanfold.read(shared("formats/kineto/traces/two-ranks"))).values())) == 1


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("kineto/traces/nccl-train.json.gz", {"rank": 0, "world_size": 2, "device": "NVIDIA A100-PG509-200"}),
        ("kineto/traces/triton.json.gz", {"rank": None, "world_size": None, "build": "CUDA 12.0"}),
        ("xplane/samples/jax-cpu-steps.xplane.pb.gz", {"host": "vm", "build": "JAX 0.10.2", "device": None}),
        ("nsys/samples/cuda-graph-2025.5.sqlite.gz", {"device": "NVIDIA GeForce RTX 3060"}),
        ("ggml/samples/vulkan_b9222_generated.log", {"build": "3c585b3"}),
        ("ggml/samples/perf_completion_b9222_generated.log", {"producer": "ggml", "settings": "threads=1"}),
    ],
)
def test_facts_of_samples(sample, expected):
    [source] = read_quietly(shared(f"formats/{sample}")).header.sources
    assert facts(source)._asdict().items() >= expected.items()


@pytest.mark.parametrize(
    "metadata", ["", "[]", "{", '{"distributedInfo":3,"deviceProperties":[4],"model":{}}']
)
def test_odd_metadata_has_no_facts(metadata):
    assert not any(facts(Source(metadata=metadata)))
