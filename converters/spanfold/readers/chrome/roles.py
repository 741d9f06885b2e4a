"""Kineto's categories, old and new, in spanfold's words."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanfold.model.columns import Role

STEP = re.compile(r"ProfilerStep#(\d{1,18})")
DEVICE_ANNOTATIONS = ("gpu_user_annotation", "user")

_ROLES: dict[str, "Role"] = {
    "cpu_op": "operator",
    "operator": "operator",
    "user_annotation": "annotation",
    **dict.fromkeys(DEVICE_ANNOTATIONS, "annotation"),
    "python_function": "function",
    "runtime": "runtime",
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "gpu_memset": "copy",
    "memcpy": "copy",
    "memset": "copy",
    "cuda_sync": "sync",
    "overhead": "overhead",
    "trace": "recording",
}


def role_of(category: str | None, name: str | None) -> "Role | None":
    category, name = (category or "").lower(), name or ""
    role = _ROLES.get(category)
    if role == "function":
        return "module" if name.startswith("nn.Module: ") else role
    if name == "[memory]":
        return "memory"
    if STEP.fullmatch(name) and category not in DEVICE_ANNOTATIONS:
        return "step"
    return "runtime" if category.endswith(("_runtime", "_driver")) else role
