"""What NCCL, its kin and PyTorch call collectives, and what they record of each message."""

import re
from math import prod
from typing import Any, NamedTuple

from spanfold.producers.dtypes import width

UNNAMED = "(unnamed)"
# The host span whose args describe a collective, for kernels whose own args do not.
PARAMETERS = "record_param_comms"
# The keys of `args` that `message` reads.
KEYS = (
    *("Collective name", "In msg nelems", "Out msg nelems", "dtype", "Group size"),
    *("Process Group Name", "Process Group Ranks", "Input Dims", "Input type"),
)

# The first that a name has, without its case and punctuation.
_KINDS = {
    "reduce-scatter": "reducescatter",
    "all-reduce": "allreduce|crossdevicereduce",
    "all-gather": "allgather",
    "all-to-all": "alltoall|deepep",
    "send-recv": "send|recv|permute",
    **{name: name for name in ("broadcast", "barrier", "reduce", "gather", "scatter")},
}
_PUNCTUATION = re.compile(r"[(<].*|[^a-z]")
_CALL = re.compile(r"[nrx]ccl(?::|[A-Z])|c10d::|_c10d_functional::")


class Message(NamedTuple):
    kind: str
    process_group: str | None
    group_size: int | None
    # In bytes. As in nccl-tests, that of an all-gather is the whole that every rank ends up with.
    size: float | None
    # What all ranks must agree on: the type of the elements and, in an all-reduce, the size.
    content: str


def kind_of(name: object) -> str | None:
    letters = _PUNCTUATION.sub("", str(name).lower().replace("(anonymous namespace)", ""))
    return next((kind for kind, words in _KINDS.items() if re.search(words, letters)), None)


def kind_of_call(name: str) -> str | None:
    """For a span on the host. A user's own annotation may hold several kinds, and so names none."""
    return kind_of(name) if _CALL.match(name) else None


def has_inputs(name: str) -> bool:
    """Whether a span's inputs are the tensors of a collective."""
    return bool(re.match("[nrx]ccl:", name))


def message(
    names: list[str | None], own: list[Any], parameters: list[Any], inputs: list[Any], world_size: int | None
) -> Message:
    """From the values of `KEYS` in a kernel, its `PARAMETERS` and its span that `has_inputs`.

    Of the `names`, the kernel's own is the last resort: one NCCL kernel serves several kinds of collective.
    """
    values = (theirs if ours is None else ours for ours, theirs in zip(own, parameters, strict=True))
    name, sent, received, dtype, members, *group, _, _ = values
    *_, dims, types = inputs
    kind = next(filter(None, map(kind_of, filter(None, (name, *names)))), UNNAMED)
    members = members if isinstance(members, int) and 0 < members < 2**31 else None
    try:
        if sent is not None:
            elements = int(sent) if kind == "all-to-all" else max(int(sent), int(received or 0))
            size = _bytes([[elements]], [dtype])
        else:
            size = _bytes(dims, types, (members or world_size) if kind == "all-gather" else 1)
    except (OverflowError, TypeError, ValueError):  # some part of it was not recorded
        size = None
    # A rank may send one type and receive another.
    content = "" if kind == "send-recv" else str((dtype or types, size if kind == "all-reduce" else None))
    return Message(kind, None if group == [None, None] else str(group), members, size, content)


def _bytes(dims: Any, types: Any, copies: Any = 1) -> float | None:
    widths: list[Any] = [width(str(each)) for each in types]
    sizes = [prod(map(int, shape)) * each for shape, each in zip(dims, widths, strict=True)]
    return float(sum(sizes) * copies) if sizes else None
