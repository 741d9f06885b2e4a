"""rocprofv3's CSV statistics: the calls and the total time of each name."""

import re
from collections.abc import Collection
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import NULL, booleans, integers
from spanfold.model.columns import Role
from spanfold.readers import NotAProfileError
from spanfold.readers.events.columns import report_unsound
from spanfold.readers.input import Input
from spanfold.readers.rocprof.records import MARKERS, Columns, Process
from spanfold.timeline import Chunk, TimelineBuilder

_DOMAINS = "domain"
# All files have one header. So the category is told by the file's name, or else by that of its first row.
_CATEGORIES = {
    _DOMAINS: r"domain_stats|^(KERNEL_DISPATCH|MEMORY_COPY|[A-Z]+_API)$",
    "kernel": r"kernel_stats",
    "gpu_memcpy": r"copy_stats|^MEMORY_COPY_",
    "hip_api": r"hip_(api_)?stats|^(__)?hip[A-Z]\w+$",
    "hsa_api": r"hsa_(api_)?stats|^hsa_\w+$",
    "rccl_api": r"rccl_(api_)?stats|^nccl(?!Dev|Kernel)[A-Z]\w+$",
    MARKERS: r"marker_(api_)?stats",
    "other_api": r"(_api|allocation|memory)_stats",
}
_ROLES: dict[str, Role] = {"kernel": "kernel", "gpu_memcpy": "copy", MARKERS: "annotation"}


def add_totals(
    timeline: TimelineBuilder, process: Process, source: Input, columns: Columns, had: Collection[str | None]
) -> None:
    """`had` are the categories that the process has records of, which their statistics only restate."""
    rows, file = pa.record_batch(columns), PurePath(source.name).name
    texts = file.lower(), rows["name"][0].as_py()
    found = (each for text in texts for each, pattern in _CATEGORIES.items() if re.search(pattern, text))
    if (category := next(found, None)) is None:
        category, cause = "kernel", "only the file's name tells kernels from markers; read as kernels"
        timeline.notices.add("rocprof-statistics-kind", cause)
    if category == _DOMAINS:
        raise NotAProfileError(f"{source.name}: this only adds up rocprofv3's other files; give their folder")
    if category in had:
        return
    sound = (integers(rows["calls"]) != NULL) & (integers(rows["total"]) != NULL)
    report_unsound(sound, timeline.notices, file)
    rows, role = rows.filter(booleans(sound)), _ROLES.get(category, "runtime")
    on_host = category.endswith("_api")
    # Ranges hold each other, and one library's calls hold another's, by amounts that are not stated.
    repeats = category == MARKERS or (on_host and any(each and each.endswith("_api") for each in had))
    track, relation = process.whole("host" if on_host else "GPU"), "overlap" if repeats else "part"
    code = timeline.event_type("total", track, category=category, role=role, relation=relation)
    timeline.add(Chunk(code, rows["name"], np.full(rows.num_rows, NULL), rows["total"], calls=rows["calls"]))
