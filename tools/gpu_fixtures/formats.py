"""A simulated rank as each profiler would have written it."""

import json
from collections import defaultdict

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from tests.readers.constructed import CUPTI, EPOCH_NS, database, global_id, plane
from tools.gpu_fixtures.training import COMPUTE_STREAM, GEMM, NCCL_STREAM

GPU = "NVIDIA A100-SXM4-80GB"
CONSTRUCTED = "simulated by tools/gpu_fixtures and not measured"


def _of(rank, *categories):
    return [event for event in rank.events if event.category in categories]


def _step(event):
    return int(event.name.partition("#")[2]) if event.name.startswith("ProfilerStep#") else None


def kineto(rank):
    def at(event, phase, **fields):
        pid = rank.number if event.on_device else rank.pid
        return {"ph": phase, **fields, "pid": pid, "tid": event.thread, "ts": event.start / 1000}

    def arrow(category, number, origin, target):
        fields = {"id": number, "cat": category, "name": category}
        return [at(origin, "s", **fields), at(target, "f", **fields) | {"bp": "e"}]

    def named(what, pid, tid, **args):
        return {"name": what, "ph": "M", "ts": 0, "pid": pid, "tid": tid, "args": args}

    events, calls = [], {event.args["correlation"]: event for event in _of(rank, "cuda_runtime")}
    for event in rank.events:
        phase, more = ("X", {"dur": (event.end - event.start) / 1000})
        if event.category == "cpu_instant_event":
            phase, more = ("i", {"s": "t"})
        events.append(at(event, phase, cat=event.category, name=event.name) | more | {"args": event.args})
        if event.on_device:
            events += arrow("ac2g", event.args["correlation"], calls[event.args["correlation"]], event)
    for number, pair in enumerate(rank.passes, 1):
        events += arrow("fwdbwd", number, *pair)
    for pid, label in ((rank.pid, "CPU"), (rank.number, f"GPU {rank.number}")):
        events += [
            named("process_name", pid, 0, name="python"),
            named("process_labels", pid, 0, labels=label),
        ]
    for tid, name in ((rank.pid, "python"), (rank.pid + 1, f"pt_autograd_{rank.number}")):
        events.append(named("thread_name", rank.pid, tid, name=f"thread {tid} ({name})"))
    for stream in (COMPUTE_STREAM, NCCL_STREAM):
        events.append(named("thread_name", rank.number, stream, name=f"stream {stream} "))

    ranks = list(range(rank.world_size))
    device = {"name": GPU, "totalGlobalMem": 80 << 30, "computeMajor": 8, "computeMinor": 0, "numSms": 108}
    group = {"pg_name": "0", "pg_desc": "default_pg", "pg_size": len(ranks), "ranks": ranks}
    world = {"backend": "nccl", "rank": rank.number, "world_size": len(ranks), "pg_config": [group]}
    document = {
        "schemaVersion": 1,
        "constructed": CONSTRUCTED,
        "deviceProperties": [{"id": number, **device} for number in ranks],
        "distributedInfo": world,
        **dict.fromkeys(("record_shapes", "with_stack", "profile_memory"), 1),
        "host_name": "node-1",
        "displayTimeUnit": "ms",
        "baseTimeNanoseconds": EPOCH_NS,
        "traceEvents": events,
        "traceName": f"/home/someone/runs/rank{rank.number}.json",
    }
    return json.dumps(document, indent=1).encode()


def nsys(rank):
    """With the ranges of `torch.autograd.profiler.emit_nvtx`."""

    def on_host(event):
        return {"start": event.start, "end": event.end, "globalTid": global_id(rank.pid, event.thread)}

    def on_device(event):
        place = {"globalPid": global_id(rank.pid), "deviceId": 0, "contextId": 1, "streamId": event.thread}
        return {"start": event.start, "end": event.end, "correlationId": event.args["correlation"], **place}

    def marked(event):
        sizes = f", sizes = {event.args['Input Dims']}" if "Input Dims" in event.args else ""
        return {"eventType": 59, "text": f"{event.name}, op_id = {event.args['External id']}{sizes}"}

    def direction(event):
        kinds = (1, 1, 2) if "HtoD" in event.name else (2, 2, 1)
        return dict(zip(("copyKind", "srcKind", "dstKind"), kinds, strict=True))

    grid = {"gridX": 108, "gridY": 1, "gridZ": 1, "blockX": 256, "blockY": 1, "blockZ": 1}
    tables = {
        "META_DATA_EXPORT": [{"name": "EXPORT_PRODUCT_NAME", "value": CONSTRUCTED}],
        "TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": EPOCH_NS}],
        "TARGET_INFO_GPU": [{"id": 0, "name": GPU}],
        "NVTX_EVENTS": [on_host(each) | marked(each) for each in _of(rank, "cpu_op", "user_annotation")],
        f"{CUPTI}RUNTIME": [
            on_host(each) | {"correlationId": each.args["correlation"], "nameId": f"{each.name}_v7000"}
            for each in _of(rank, "cuda_runtime")
        ],
        f"{CUPTI}KERNEL": [
            on_device(each) | {"demangledName": each.name, **grid} for each in _of(rank, "kernel")
        ],
        f"{CUPTI}MEMCPY": [
            on_device(each) | {"bytes": each.args["bytes"], **direction(each)}
            for each in _of(rank, "gpu_memcpy")
        ],
    }
    return database(**tables)


def rocprof(rank):
    """With a roctx range around each step."""
    cpu, gpu = {"handle": 40}, {"handle": 50}
    calls = sorted({event.name for event in _of(rank, "cuda_runtime")})
    kernels = sorted({event.name for event in _of(rank, "kernel")})
    steps = [event for event in rank.events if _step(event)]

    def record(event, kind, operation, **more):
        number = event.args.get("correlation", event.args["External id"])
        return {
            **{"size": 88, "kind": kind, "operation": operation, "correlation_id": {"internal": number}},
            **{"thread_id": rank.pid if event.on_device else event.thread},
            **{"start_timestamp": event.start, "end_timestamp": event.end, **more},
        }

    def dispatch(event):
        sizes = {"grid_size": {"x": 108 * 256, "y": 1, "z": 1}, "workgroup_size": {"x": 256, "y": 1, "z": 1}}
        place = {"agent_id": gpu, "queue_id": {"handle": 1}, "kernel_id": kernels.index(event.name)}
        return record(event, 3, 0, dispatch_info={"size": 72, **place, **sizes})

    def copy(event):
        is_back = "DtoH" in event.name
        origin, target = (gpu, cpu) if is_back else (cpu, gpu)
        return record(
            event, 2, int(is_back), bytes=event.args["bytes"], src_agent_id=origin, dst_agent_id=target
        )

    operations = (
        [name.replace("cuda", "hip") for name in calls],
        ["roctxThreadRangeA"],
        ["MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"],
    )
    process = {
        "metadata": {"pid": rank.pid, "command": ["python", "train.py"], "constructed": CONSTRUCTED},
        "agents": [
            {"id": cpu, "type": 1},
            {"id": gpu, "type": 2, "name": "gfx942", "product_name": "AMD Instinct MI300X"},
        ],
        "strings": {
            "buffer_records": [{"operations": each} for each in operations],
            "marker_api": [{"key": e.args["External id"], "value": f"step {_step(e)}"} for e in steps],
        },
        "kernel_symbols": [
            {
                "kernel_id": number,
                "formatted_kernel_name": name.replace(GEMM.format(""), "Cijk_BBS_MT256x128_"),
            }
            for number, name in enumerate(kernels)
        ],
        "buffer_records": {
            "kernel_dispatch": list(map(dispatch, _of(rank, "kernel"))),
            "hip_api": [record(each, 0, calls.index(each.name)) for each in _of(rank, "cuda_runtime")],
            "marker_api": [record(each, 1, 0) for each in steps],
            "memory_copy": list(map(copy, _of(rank, "gpu_memcpy"))),
        },
    }
    return json.dumps({"rocprofiler-sdk-tool": [process]}, separators=(",", ":")).encode()


def xplane(rank):
    """As JAX writes it, where one thread runs a compiled step."""
    host, device = [], []
    for event in rank.events:
        times = (1000 * event.start, 1000 * (event.end - event.start))
        link = {"correlation_id": event.args.get("correlation")}
        if _step(event):
            host.append(("train", *times, {"_r": 1, "step_num": _step(event)}))
        elif event.category == "cuda_runtime":
            host.append((event.name, *times, link))
        elif event.category == "gpu_memcpy":
            name = "MemcpyH2D" if "HtoD" in event.name else "MemcpyD2H"
            device.append((name, *times, link | {"memcpy_details": f"size:{event.args['bytes']} async:1"}))
        elif event.category == "kernel":
            is_product = event.name.startswith(GEMM.format(""))
            op, scope = ("custom-call", "dot_general") if is_product else ("loop_fusion", "add")
            stats = {
                "kernel_details": "grid:108,1,1 block:256,1,1",
                "hlo_op": op,
                "name": f"jit(step)/{scope}",
            }
            device.append((event.name if is_product else op, *times, link | stats))
    return (
        plane("/host:CPU", {"python": host})
        + plane("/device:GPU:0", {f"Stream #{COMPUTE_STREAM}(Compute)": device})
        + plane("Task Environment", {}, profile_start_time=EPOCH_NS, constructed=CONSTRUCTED)
    )


def perfetto(rank):
    """As PyTorch's own exporter writes it, with device work in GPU packets."""
    stages = {"kernel": 1, "gpu_memcpy": 2}
    names = {name: number for number, name in enumerate(dict.fromkeys(e.name for e in rank.events), 1)}
    lanes = {1: "Kernel", 2: "Memcpy", 100: f"[{COMPUTE_STREAM}] stream {COMPUTE_STREAM}"}
    interned = {
        "event_names": [{"iid": number, "name": name} for name, number in names.items()],
        "gpu_specifications": [{"iid": number, "name": name} for number, name in lanes.items()],
    }
    clocks = [{"clock_id": clock, "timestamp": EPOCH_NS} for clock in (6, 1)]
    packets = [
        {"clock_snapshot": {"clocks": clocks}, "interned_data": interned, "sequence_flags": 1},
        {"track_descriptor": {"uuid": 1, "process": {"pid": rank.pid, "process_name": "python"}}},
    ]
    for tid in (rank.pid, rank.pid + 1):
        thread = {"pid": rank.pid, "tid": tid, "thread_name": f"thread {tid} (python)"}
        packets.append({"track_descriptor": {"uuid": tid, "parent_uuid": 1, "thread": thread}})

    def annotation(value):
        if isinstance(value, list):
            return {"array_values": list(map(annotation, value))}
        return {"int_value" if isinstance(value, int) else "string_value": value}

    timed = defaultdict(list)
    for event in _of(rank, "user_annotation", "cpu_op", "cuda_runtime"):
        begin = {"type": TrackEvent.TYPE_SLICE_BEGIN, "name_iid": names[event.name]}
        begin["categories"] = [event.category]
        begin["debug_annotations"] = [{"name": key, **annotation(v)} for key, v in event.args.items()]
        for time, fields in ((event.start, begin), (event.end, {"type": TrackEvent.TYPE_SLICE_END})):
            timed[time].append({"track_event": fields | {"track_uuid": event.thread}})
    for event in _of(rank, *stages):
        extra = [
            {"name": key, "value": str(event.args[key])}
            for key in ("correlation", "bytes")
            if key in event.args
        ]
        work = {"duration": event.end - event.start, "name_iid": names[event.name], "extra_data": extra}
        work |= {"gpu_id": 0, "hw_queue_iid": 100, "stage_iid": stages[event.category]}
        timed[event.start].append({"gpu_render_stage_event": work})
    packets += [{"timestamp": EPOCH_NS + time, **each} for time in sorted(timed) for each in timed[time]]
    return Trace(packet=[{"trusted_packet_sequence_id": 1, **each} for each in packets]).SerializeToString()
