"""Markers are planted in the text of each input format, and looked for in the bytes of each output."""

import base64
import gzip
import json
import re
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

import spanfold
from spanfold import readers, writers
from spanfold.cli.main import main
from tests.readers import constructed
from tests.readers.stored.tables import HEADER, frozen_table
from tests.support import FIXTURES
from tests.traces import event, kernel, launch, profile_of, read_quietly, span

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")

# What no output holds, what only the stored forms hold, and what only redaction removes.
NEVER, HOST, TEXT = ("zzprivate", "10.9.8.7", "2001:db8::7"), ("zzhost",), ("zztext", "zzuser")
COMMAND = "python train.py --key zzprivate"
PLANTED = {
    "traceName": "/home/zzprivate/my zzprivate/zzhost_12.1700.pt.trace.json",
    "host_name": "zzhost.example",
    "username": "zzuser",
    "note": "zztext",
    "cmd": "zzprivate",
    "argv": ["train", "zzprivate"],
    "launched": COMMAND,
    "system": {"env": {"TOKEN": "zzprivate"}, "logDir": "zzprivate", "out": "/data/zzprivate"},
    "MASTER_ADDR": "zzprivate",
    "peer": "zzprivate:29500",
    "config": '{"cwd": "zzprivate"}',
    "log": "runs/zzprivate/out.log",
    "INFO": [
        r"wrote C:\Users\zzprivate zzprivate\t.json and /srv/zzprivate/t.json on zzhost",
        "dialled 10.9.8.7:50052, [2001:db8::7]:80, tcp://zzprivate/0 and zzprivate.example:80",
        "with HF_TOKEN=zzprivate",
    ],
}
ARGS = {"prompt": "zztext", "nested": {"a": ["zztext"]}, "dtype": "/home/zzuser/x", "/home/zzuser/key": 1}


def chrome():
    events = [
        span("/home/zzuser/zztext/train.py(3): main", 0, 90, cat="python_function"),
        span("/opt/zztext/lib/site-packages/torch/nn/x.py(4): f", 1, 80, cat="python_function"),
        span("zztext/model.py(5): forward", 2, 70, cat="python_function"),
        span("zzuser reads /home/zzuser/zztext/a.bin", 3, 60, cat="user_annotation", args="zztext"),
        span("aten::mm", 4, 50, cat="cpu_op", args=ARGS, comment="zztext"),
        launch("cudaLaunchKernel", 5, 5, 1),
        kernel("gemm", 20, 5, 1),
        span("/home/zzuser/zztext/a.py(1): bad", 9, -1),
        event("M", "process_name", 0, args={"name": f"/home/zzprivate/bin/{COMMAND}"}),
        event("M", "thread_name", 0, args={"name": "worker of zzhost for 10.9.8.7"}),
        event("M", "process_labels", 0, args={"labels": "zzuser"}),
        span("task", 0, 9, pid="10.9.8.7", tid="worker on zzhost"),
        event(
            "M", "thread_name", 0, pid="10.9.8.7", tid="worker on zzhost", args={"name": "a"}, cmd="zzprivate"
        ),
        event("M", "command_line", 0, args={"value": "zzprivate"}),
        event("M", "remark", 0, args={"value": "zztext"}),
    ]
    return json.dumps({"traceEvents": events, **PLANTED}).encode()


def nsys():
    said = "Loaded /home/zzprivate/lib.so from 10.9.8.7 for zztext"
    return constructed.nsys(
        TARGET_INFO_SYSTEM_ENV=[{"name": "DeviceEnvironment", "value": "TOKEN=zzprivate"}],
        META_DATA_CAPTURE=[{"name": "PROCESS_0:COMMAND", "value": COMMAND}],
        META_DATA_EXPORT=[{"name": "EXPORT_PARAM_INPUT_FILE", "value": "/home/zzprivate/a.nsys-rep"}],
        PROCESSES=[{"globalPid": constructed.global_id(9), "pid": 9, "name": "/home/zzprivate/bin/python"}],
        DIAGNOSTIC_EVENT=[{"severity": 2, "text": said}],
        NVTX_EVENTS=[constructed.nvtx(0, 100, "range", jsonText='{"a": "zztext"}')],
    )


def xplane():
    lines = {"main": [("$/home/zzuser/zztext/run.py:7 main", 0, 9000, {"source": "zztext"})]}
    stats = {key: value for key, value in PLANTED.items() if isinstance(value, str)}
    hosts = constructed.message(
        (4, "zzhost:6003"), (4, "10.9.8.7:6003"), (3, "zztext in /home/zzprivate/a.cc")
    )
    return constructed.plane("/host:CPU", lines) + constructed.plane("Task Environment", {}, **stats) + hosts


def rocprof():
    document = json.loads(constructed.rocprof())
    document["rocprofiler-sdk-tool"][0]["metadata"] |= PLANTED | {"node": {"hostname": "zzhost"}}
    return json.dumps(document).encode()


def perfetto():
    process = {"pid": 1, "process_name": f"/home/zzprivate/{COMMAND}", "cmdline": COMMAND.split()}
    begin = {"type": 1, "name": "a", "debug_annotations": [{"name": "url", "string_value": "zztext"}]}
    packets = [
        {"track_descriptor": {"uuid": 1, "process": process}},
        {"timestamp": 1, "track_event": {**begin, "track_uuid": 1}},
        {"timestamp": 9, "track_event": {"type": 2, "track_uuid": 1}},
    ]
    return Trace(packet=[{"trusted_packet_sequence_id": 1} | each for each in packets]).SerializeToString()


def llama_bench():
    rows = json.loads((FIXTURES / "ggml/bench/b9222.json").read_bytes())
    common = {"model_filename": "/home/zzprivate/m.gguf", "lora": "/home/zzprivate/a.gguf", "tag": "zztext"}
    tests = [row | common | {"rpc_servers": f"10.9.8.7:5005{number}"} for number, row in enumerate(rows)]
    return json.dumps(tests).encode()


def with_members(fixture, *keys):
    def made():
        document = inner = json.loads((FIXTURES / fixture).read_bytes())
        for key in keys:
            inner = inner[key]
        inner |= PLANTED
        return json.dumps(document).encode()

    return made


def with_lines(fixture, *lines):
    return lambda: "\n".join([*lines, (FIXTURES / fixture).read_text("utf-8")]).encode()


def stored_by_1_1():
    sources = [each | {"metadata": json.dumps(PLANTED)} for each in HEADER["sources"]]
    table = frozen_table({0: {"args": json.dumps(ARGS)}}, sources=sources, formatVersion="1.1")
    pq.write_table(
        table.append_column("mine", pa.repeat("zztext", len(table))), sink := pa.BufferOutputStream()
    )
    return sink.getvalue().to_pybytes()


INPUTS = {
    "chrome": chrome,
    "nsys": nsys,
    "xplane": xplane,
    "rocprof": rocprof,
    "perfetto": perfetto,
    "ggml": llama_bench,
    "ggml log": with_lines("ggml/server.log", "main: loading model '/home/zzprivate/m.gguf'", COMMAND),
    "ggml over RPC": with_lines(
        "ggml/backend_ops.log",
        "| model | dev | test | t/s |\n|---|---|---|---|",
        *(f"| m | RPC[zzprivate{number}:50052] | pp512 | 9.0 |" for number in (1, 2)),
        "\nBackend 1/2: RPC[zzprivate:50052]\n  Device description: zzprivate:50052",
        "  ADD(type=f32): 10 runs - 2.5 us/run",
    ),
    "qnn": with_members("qnn/optrace.json", "header"),
    "qnn layers": with_members("qnn/layers.json"),
    "qnn text": with_lines("qnn/viewer.txt", "Input Log File Location: zzprivate/out.log"),
    "layerwise": with_members("layerwise/vllm.json", "context", "engine_args"),
    "kt": with_lines("kt/lora.table.txt", f"$ {COMMAND}"),
    "estimate": with_lines("estimate/measured.csv", f"# {COMMAND}"),
    "litert": with_lines("litert/benchmark.log", "INFO: Graph: [/home/zzprivate/m.tflite]"),
    "trtexec": with_lines(
        "trtexec/profile.log", "&&&& RUNNING TensorRT.trtexec # trtexec --onnx=/zzprivate/m"
    ),
    "executorch": (FIXTURES / "executorch/run.etdp").read_bytes,  # it has no text but names
    "stored": stored_by_1_1,
}
STORED = (".parquet", ".arrow", ".spanfold")


def searchable(path):
    """A file's bytes, with all that is compressed in them unpacked."""
    data = path.read_bytes()
    if path.suffix == ".gz":
        data = gzip.decompress(data)
    elif path.suffix == ".html":
        data += b"".join(
            zlib.decompress(base64.b64decode(text)) for text in re.findall(rb">(eJ[\w+/=]+)<", data)
        )
    elif path.suffix == ".pftrace":
        packed = [packet.compressed_packets for packet in Trace.FromString(data).packet]
        data += b"".join(map(zlib.decompress, filter(None, packed)))
    if path.suffix in (*STORED, ".pftrace"):
        profile = read_quietly(path)
        data += repr((profile.header, profile.table.to_pydict())).encode()
    return data.decode("latin-1")


def found(markers, path):
    text = searchable(path)
    return [text[max(at - 60, 0) : at + 30] for marker in markers if (at := text.find(marker)) >= 0]


def outputs(source, *options, with_dataset=False):
    paths = [source.parent.parent / f"out{suffixes[0]}" for suffixes in writers.FORMATS.values()]
    lake, page = source.parent.parent / "lake", source.parent.parent / "out.html"
    assert main(["convert", str(source), *(f"--output={path}" for path in paths), *options]) == 0
    if with_dataset:  # its files are written as any Parquet file is, but by a process that is slow to start
        assert main(["convert", str(source), "-o", f"{lake}/", *options]) == 0
    assert main(["report", str(source), "-o", str(page), *options]) == 0
    return [*paths, page, *lake.rglob("*.parquet")]


def saved(folder, name, content):
    (path := folder / name).parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("format", INPUTS)
def test_by_default_only_the_stored_forms_hold_hosts_and_none_holds_the_rest(format, tmp_path):
    source = saved(tmp_path, "zzprivate/runs/input", INPUTS[format]())
    for path in outputs(source, with_dataset=format in ("chrome", "stored")):
        assert found(NEVER if path.suffix in STORED else NEVER + HOST, path) == [], path.name


@pytest.mark.parametrize("format", INPUTS)
def test_a_redacted_output_holds_no_marker(format, tmp_path):
    source = saved(tmp_path, "zztext/zzhost.zzuser", INPUTS[format]())
    for path in outputs(source, "--redact", with_dataset=format in ("chrome", "stored")):
        assert found(NEVER + HOST + TEXT, path) == [], path.name
        assert "zz" not in str(path.relative_to(tmp_path))


def test_redaction_removes_the_names_of_the_files_that_are_read_together(tmp_path):
    (folder := tmp_path / "runs/zzhost").mkdir(parents=True)
    for prefix in ("zztext1", "zztext2"):
        rows = "Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk,1,20,30\ncut,1\n"
        (folder / f"{prefix}_kernel_trace.csv").write_text(rows)
    for path in outputs(folder, "--redact"):
        assert found(HOST + TEXT, path) == [], path.name


def test_the_search_finds_what_each_output_does_hold(tmp_path):
    for path in outputs(saved(tmp_path, "runs/input", chrome())):
        assert found(["gemm"], path), path.name
        assert bool(found(HOST, path)) == (path.suffix in STORED), path.name


def test_every_format_is_planted():
    assert set(readers.FORMATS.values()) <= INPUTS.keys()


def test_info_shows_all_that_the_header_keeps(tmp_path, capsys):
    assert main(["info", str(saved(tmp_path, "runs/input", chrome()))]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "host      zzhost.example" in lines
    assert [line.removeprefix("metadata  ") for line in lines if line.startswith("metadata")] == [
        "traceName: zzhost_12.1700.pt.trace.json",
        "host_name: zzhost.example",
        "username: zzuser",
        "note: zztext",
        "system: out (folder)",
        "log: out.log",
        "INFO: wrote t.json and t.json on zzhost, "
        "dialled (address), [(address)]:80, (address) and (address), with (variable)",
        "process_labels: labels zzuser",
        "remark: value zztext",
    ]


def test_a_stored_file_opens_whole_and_merges_with_its_cleaned_copy(tmp_path):
    old = read_quietly(saved(tmp_path, "runs/input", stored_by_1_1()))
    assert json.loads(old.header.sources[0].metadata) == PLANTED
    old.write(tmp_path / "new.parquet")
    assert len(spanfold.merge([old, read_quietly(tmp_path / "new.parquet")]).table) == len(old.table)


def test_harmless_metadata_stays_as_it_was_written(tmp_path):
    metadata = {
        "model": "Qwen/Qwen1.5-0.5B",
        "nccl_version": "2.21.5.1",
        "max_token": 2**70,
        "device": "/job:worker/replica:0/task:0/device:GPU:0",
        "INFO": ["INFO:2024-05-22 17:15:22 2910:2910 Profiler.cpp:1030] c10::add took 1/2 of N/A", None],
    }
    [source] = profile_of(tmp_path, [span("a", 0, 1)], **metadata).header.sources
    assert source.metadata == json.dumps(metadata, separators=(",", ":"))


def test_benchmarks_on_different_servers_stay_apart(tmp_path):
    profile = read_quietly(saved(tmp_path, "runs/input", llama_bench()))
    assert len(set(profile.table["name"].to_pylist())) == len(json.loads(llama_bench()))
