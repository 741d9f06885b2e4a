"""What a plane's events are: their roles, columns and args."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import NULL, Ints, Mask, integers, is_any, is_true, labels, nullable, valid
from spanfold.readers.events.columns import json_members, json_objects, mapped, quoted
from spanfold.readers.xplane.lines import CONTROL_FLOW, OVERHEAD_LINE, holds_work, report_no_work
from spanfold.readers.xplane.plane import Events, Plane, extracted, first_of, number_in
from spanfold.timeline import TimelineBuilder

# Each role with its category, which is Kineto's where it has one.
_ROLES = {
    "annotation": "traceme",
    "function": "python_function",
    "operator": "cpu_op",
    "runtime": "runtime",
    "step": "traceme",
    "memory": "memory",
    "kernel": "kernel",
    "copy": "gpu_memcpy",
    "device": "device",
    "overlap": "gpu_user_annotation",
}
_CODES = {role: code for code, role in enumerate(_ROLES)}


class Meaning:
    def __init__(self, plane: Plane, number: int, timeline: TimelineBuilder) -> None:
        self._plane, self._timeline = plane, timeline
        titles: dict[int, str] = {}  # lines with one id are one track
        self._tracks: list[int] = []
        for line in plane.lines:
            title = titles.setdefault(line.id, line.title or line.name or f"line {line.id}")
            self._tracks.append(timeline.track(plane.title, title, pid=str(number), tid=str(line.id)))
        lines = zip(self._tracks, plane.lines, strict=True)
        self.overhead_tracks = {track for track, line in lines if line.name == OVERHEAD_LINE}
        self._is_work = np.array([holds_work(plane.device, line.name, line.id) for line in plane.lines])
        if plane.device and not self._is_work.any() and any(plane.batches()):
            report_no_work(timeline.notices, plane.name)
        names, shown = plane.metadata.names, plane.display_names
        self._shown = pc.if_else(pc.equal(shown, ""), None, shown)
        self._shared = plane.shared_stats.members()
        opcode = pc.match_substring_regex(names, rf"^%\S+ = .* ({'|'.join(CONTROL_FLOW)})\(")
        self._is_control_flow = np.append(is_true(opcode), False)
        if plane.device == "TPU":  # its names are whole HLO instructions
            is_long = pc.starts_with(names, "%")
            long_name = json_members({"long_name": quoted(pc.if_else(is_long, names, None))})
            self._shared = pc.binary_join_element_wise(self._shared, *long_name, "", null_handling="replace")
            short = pc.replace_substring_regex(names, r"(?s)^%(\S+) = .*", r"\1")
            is_async = pc.starts_with(shown, "async-")  # says less than the instruction's own name
            names = pc.if_else(is_async, short, pc.coalesce(self._shown, short))
        self._names = names
        self._shared_sizes = np.append(integers(pc.binary_length(self._shared), 0), 0)
        self._is_frame = np.append(is_true(pc.starts_with(names, "$")), False)

    def args_size(self, events: Events) -> int:
        return int(self._shared_sizes[events.metadata].sum() + events.stats.sizes().sum())

    def columns(self, events: Events) -> tuple[Ints, dict[str, Any]]:
        """Each event's role, and the fields of a chunk other than its type and times."""
        name, ids = labels(events.metadata, self._names), events.number("correlation_id")
        members = [self._shared.take(nullable(events.metadata, -1)), events.stats.members()]
        role, columns = self._on_device(events) if self._plane.device else self._on_host(events, name, ids)
        shape = first_of(events.text("shape"), events.text("shape_with_layout"))
        return role, dict(columns, name=name, correlation_id=ids, shape=shape, args=json_objects(members))

    def types(self, events: Events, role: Ints) -> Ints:
        return mapped(self._type, events.line, role, events.duration_ps == 0, events.calls != NULL)

    def _type(self, line: int, code: int, is_brief: int, is_total: int) -> int:
        role = list(_ROLES)[code]
        is_instant = is_brief and role not in ("kernel", "copy", "device", "runtime", "step")
        overlap = {"role": "annotation", "relation": "overlap", "basis": "device"}
        fields = overlap if role == "overlap" else {"role": role}
        kind: Any = "total" if is_total else "instant" if is_instant else "span"
        return self._timeline.event_type(kind, self._tracks[line], category=_ROLES[role], **fields)

    def _on_host(self, events: Events, name: pa.DictionaryArray, ids: Ints) -> tuple[Ints, dict[str, Any]]:
        hlo_op, shown = events.text("hlo_op"), labels(events.metadata, self._shown)
        # TensorFlow calls an operation `scope/name:Type`, and shows its type.
        is_tensorflow_op = valid(shown) & valid(extracted(name, r"[^:](?P<found>:)\w+$"))
        step = np.where(events.number("_r") != NULL, events.number("step_num"), NULL)
        allocates = is_any(name, "MemoryAllocation", "MemoryDeallocation")
        role = _first_role(
            "annotation",
            runtime=ids != NULL,
            step=step != NULL,
            function=self._is_frame[events.metadata],
            memory=allocates & (events.number("bytes_allocated") != NULL),
            operator=valid(hlo_op) | is_tensorflow_op,
        )
        op = _only(first_of(hlo_op, shown), role == _CODES["operator"])
        return role, {"step": step, "op": op}

    def _on_device(self, events: Events) -> tuple[Ints, dict[str, Any]]:
        category, hlo_op = events.text("hlo_category"), events.text("hlo_op")
        details = first_of(events.text("memcpy_details"), events.text("memset_details"))
        is_overlap = ~self._is_work[events.line] | is_any(category, *CONTROL_FLOW)
        is_overlap |= self._is_control_flow[events.metadata] & ~valid(category)
        is_kernel = valid(events.text("kernel_details")) | (self._plane.device == "TPU")
        role = _first_role("device", overlap=is_overlap, kernel=is_kernel, copy=valid(details))
        op, size = first_of(hlo_op, category), number_in(details, r"\b(?:size|num_bytes):")
        # Compiled work has no operator around its launch, but it knows the one that it was made from.
        scopes = (extracted(events.text(stat), r"^(?P<found>[^:]*/[^:]*)") for stat in ("name", "tf_op"))
        launch_op = _only(first_of(*scopes, hlo_op), valid(op) & ~is_overlap)
        size = np.where(size == NULL, events.number("bytes_accessed"), size)
        return role, {"op": op, "bytes": np.where(is_overlap, NULL, size), "launch_op": launch_op}


def _first_role(otherwise: str, **tests: Mask) -> Ints:
    return np.select(list(tests.values()), [_CODES[role] for role in tests], _CODES[otherwise])


def _only(column: pa.DictionaryArray, where: Mask) -> pa.DictionaryArray:
    return labels(np.where(where, integers(column.indices, -1), -1), column.dictionary)
