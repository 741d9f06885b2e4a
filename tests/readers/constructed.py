"""Small inputs made from the formats' descriptions, for what no real sample shows and to seed the fuzzer."""

import contextlib
import json
import sqlite3
import struct

CUPTI = "CUPTI_ACTIVITY_KIND_"
EPOCH_NS = 1_700_000_000 * 10**9


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


def database(**tables):
    """An SQLite file with these lists of rows. Text in a `...Name` or `...Id` column becomes a string id."""
    strings = {}

    def stored(column, value):
        is_string_id = column.endswith(("Name", "Id")) and isinstance(value, str)
        return strings.setdefault(value, len(strings) + 1) if is_string_id else value

    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("pragma page_size = 512")
        for table, rows in tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            connection.execute(f"create table {table} ({', '.join(columns)})")
            values = [[stored(column, row.get(column)) for column in columns] for row in rows]
            connection.executemany(f"insert into {table} values ({','.join('?' * len(columns))})", values)
        connection.execute("create table StringIds (value, id)")
        connection.executemany("insert into StringIds values (?, ?)", strings.items())
        connection.commit()
        return connection.serialize()


def call(pid, start, correlation, name="cudaLaunchKernel_v7000"):
    thread = global_id(pid, pid)
    return {
        "start": start,
        "end": start + 5,
        "globalTid": thread,
        "correlationId": correlation,
        "nameId": name,
    }


def work(pid, start, correlation, **more):
    place = {"globalPid": global_id(pid), "deviceId": 0, "contextId": 1, "streamId": 7}
    return {"start": start, "end": start + 20, "correlationId": correlation, **place, **more}


def nvtx(start, end, text, kind=59, **more):
    return {"start": start, "end": end, "text": text, "eventType": kind, "globalTid": global_id(9, 9), **more}


def nsys(**changed):
    tables = {
        "TARGET_INFO_SESSION_START_TIME": [{"utcEpochNs": EPOCH_NS}],
        "TARGET_INFO_SYSTEM_ENV": [{"name": "DeviceEnvironment", "value": "TOKEN=hunter2"}],
        "META_DATA_EXPORT": [{"name": "EXPORT_PARAM_INPUT_FILE", "value": "hunter2"}],
        "NVTX_EVENTS": [
            nvtx(-5, None, "mine", 75, domainId=1),
            nvtx(0, 100, "ProfilerStep#4, op_id = 1"),
            nvtx(5, 50, "aten::mm, seq = 0, op_id = 2, sizes = [[2, 3], [3, 4]], input_op_ids = [(1,0)]"),
            nvtx(60, None, None, 34, textId='a "mark"', doubleValue=0.5, domainId=1),
            nvtx(40, 300, "load", 60),
        ],
        f"{CUPTI}RUNTIME": [
            call(9, 10, 1),
            call(9, 20, 2, "cudaMemcpy_v3020"),
            call(9, 70, 3, "cuCtxSynchronize"),
        ],
        f"{CUPTI}KERNEL": [work(9, 200, 1, demangledName="gemm", gridX=2, gridY=1, gridZ=1)],
        f"{CUPTI}MEMCPY": [work(9, 230, 2, bytes=64, copyKind=1, srcKind=1, dstKind=2)],
        f"{CUPTI}SYNCHRONIZATION": [work(9, 71, 3, deviceId=5, streamId=2**32 - 1, syncType=2)],
    }
    return database(**tables | changed)


def message(*fields):
    """Protobuf from pairs of a field's number and its integer, float, text or bytes."""

    def varint(value):
        value %= 2**64
        return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)

    def encoded(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 1) + struct.pack("<d", value)
        value = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(encoded(*field) for field in fields)


def plane(name, lines, timestamp_ns=0, **stats):
    """`lines` has a list for each line's name, of (name, offset_ps, duration_ps, stats).

    A stat's value is as for `message`, or a field and its value. With no offset an event is 3 occurrences.
    """
    names, keys = {}, {}

    def encoded(field, stats):
        for key, value in stats.items():
            typed = {int: 4, float: 2, str: 5, bytes: 6}.get(type(value))
            yield field, message((1, keys.setdefault(key, len(keys) + 1)), (typed, value) if typed else value)

    def event(name, offset, duration, stats):
        start = (5, 3) if offset is None else (2, offset)
        return message((1, names.setdefault(name, len(names) + 1)), start, (3, duration), *encoded(4, stats))

    fields = [(2, name), *encoded(6, stats)]
    for number, (title, events) in enumerate(lines.items(), 1):
        fields.append(
            (3, message((1, number), (2, title), (3, timestamp_ns), *((4, event(*e)) for e in events)))
        )
    for field, table in ((4, names), (5, keys)):
        fields += [(field, message((1, n), (2, message((1, n), (2, text))))) for text, n in table.items()]
    return message((1, message(*fields)))


def xplane():
    host = {
        "main": [
            ("train", 0, 100_000, {"_r": 1, "step_num": 7, "group_id": 0}),
            ("launch", 10_000, 5_000, {"correlation_id": 1, "_pt": 5, "_p": -1}),
            ("DoEnqueueProgram", 20_000, 5_000, {"_pt": 12, "_p": 8}),
            ("MemoryAllocation", 30_000, 0, {"bytes_allocated": 64, "allocator_name": "GPU_2_bfc"}),
        ],
        "pool": [
            ("run", start, 9_000, {"_ct": 5, "_c": (3, 2**64 - 1), "group_id": 0})
            for start in (150_000, 170_000)
        ],
    }
    gpu = {
        "Stream #1": [("fill", 200_000, 9_000, {"correlation_id": 1, "memset_details": "num_bytes:32"})],
        "XLA Ops": [("fill", 200_000, 9_000, {})],
    }
    tpu = {
        "XLA Modules": [("jit_f", 300_000, 50_000, {"_ct": 12, "_c": 8})],
        "XLA Ops": [
            ("%while.1 = while()", 300_400, 20_200, {"hlo_category": "while"}),
            ("%add.2 = add()", 300_400, 1_200, {"hlo_category": "fusion", "tf_op": "jit(f)/add:"}),
        ],
    }
    planes = {"/host:CPU": host, "/device:GPU:0": gpu, "/device:TPU:0": tpu}
    return b"".join(map(plane, planes, planes.values())) + plane(
        "Task Environment", {}, profile_start_time=EPOCH_NS
    )


def rocprof(processes=1):
    def record(kind, operation, start, end, correlation, **more):
        times = {"start_timestamp": start, "end_timestamp": end, "correlation_id": {"internal": correlation}}
        return {"size": 88, "kind": kind, "operation": operation, "thread_id": 9, **times, **more}

    sizes = {"grid_size": {"x": 1000, "y": 1, "z": 1}, "workgroup_size": {"x": 256, "y": 1, "z": 1}}
    dispatch = {"size": 72, "agent_id": {"handle": 50}, "queue_id": {"handle": 3}, "kernel_id": 4, **sizes}
    agents = {"src_agent_id": {"handle": 50}, "dst_agent_id": {"handle": 40}}
    operations = (["hipLaunchKernel", "hipMemcpy"], ["roctxMarkA", "roctxThreadRangeA"], ["DEVICE_TO_HOST"])
    process = {
        "metadata": {"pid": 9, "command": ["train", "--token=hunter2"]},
        "agents": [
            {"id": {"handle": 40}, "type": 1},
            {"id": {"handle": 50}, "type": 2, "logical_node_type_id": 1},
        ],
        "strings": {
            "buffer_records": [{"operations": each} for each in operations],
            "marker_api": [{"key": 1, "value": "step 2"}, {"key": 4, "value": "done"}],
        },
        "kernel_symbols": [{"kernel_id": 4, "formatted_kernel_name": "gemm"}],
        "buffer_records": {
            "kernel_dispatch": [record(3, 0, 200, 260, 2, dispatch_info=dispatch)],
            "hip_api": [record(0, 0, 110, 120, 2), record(0, 1, 130, 140, 3)],
            "marker_api": [record(1, 1, 100, 150, 1), record(1, 0, 160, 161, 4)],
            "memory_copy": [record(2, 0, 270, 280, 3, bytes=64, **agents)],
            "scratch_memory": [],
        },
    }
    return json.dumps({"rocprofiler-sdk-tool": [process] * processes}, separators=(",", ":")).encode()
