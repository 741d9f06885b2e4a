"""What an event's name says."""

import re

from spanfold.model.columns import Role
from spanfold.model.tree import Node

PRODUCER = "executorch"
LOAD, INIT, RUN = "Program::load_method", "Method::init", "Method::execute"
OPERATOR_CALL, DELEGATE_CALL, NATIVE_CALL = "OPERATOR_CALL", "DELEGATE_CALL", "native_call_"

_ROLES: dict[str, Role] = {LOAD: "stage", INIT: "stage", RUN: "step", DELEGATE_CALL: "stage"}
_QNN_UNIT = re.compile(r"\((cycles|us|bytes|count)\)$")
_INSTANCE = re.compile(r" #\d+$|:OpId_.*")


def event(name: str, is_delegated: bool) -> Node:
    """A record with no figures. QNN's events are on its device, and all but its nodes restate those."""
    if not is_delegated:
        op = name.removeprefix(NATIVE_CALL) if name.startswith(NATIVE_CALL) else None
        return Node(name, role="operator" if op else _ROLES.get(name), op=op)
    if qnn_unit(name) and "OpId" not in name:
        return Node(name, basis="device", relation="alternative")
    if name.startswith("ETVK_"):  # a range of Vulkan's host code
        return Node(name)
    return Node(
        name, role="operator", op=_INSTANCE.sub("", name), basis="device" if qnn_unit(name) else "wall"
    )


def qnn_unit(name: str) -> str:
    """QNN's delegate events are no spans: each is a value, whose unit ends its name."""
    return found[1] if (found := _QNN_UNIT.search(name)) else ""
