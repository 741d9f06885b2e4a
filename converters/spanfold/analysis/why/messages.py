"""What each communication kernel is: which collective, of which group, and how large."""

import re
from math import prod
from typing import Any, NamedTuple

import numpy as np

from spanfold.analysis.why import arguments
from spanfold.model.arrays import Ints
from spanfold.model.columns import DEVICE_WORK
from spanfold.producers.dtypes import width
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Floats, Records

ALL_REDUCE, ALL_GATHER, ALL_TO_ALL, REDUCE_SCATTER = (
    "all-reduce",
    "all-gather",
    "all-to-all",
    "reduce-scatter",
)
SEND_RECV, UNNAMED = "send-recv", "(unnamed)"
# Every rank needs something from every other, so none can end before the last has begun.
MUTUAL = (ALL_REDUCE, ALL_GATHER, ALL_TO_ALL, REDUCE_SCATTER)

# The first that a name has, without its case and punctuation.
_KINDS = {
    REDUCE_SCATTER: "reducescatter",
    ALL_REDUCE: "allreduce|crossdevicereduce",
    ALL_GATHER: "allgather",
    ALL_TO_ALL: "alltoall|deepep",
    SEND_RECV: "send|recv|permute",
    **{name: name for name in ("broadcast", "barrier", "reduce", "gather", "scatter")},
}
_PUNCTUATION = re.compile(r"[(<].*|[^a-z]")
# The host spans that name a collective. A user's own annotation may hold several kinds.
_CALL = re.compile(r"[nrx]ccl(?::|[A-Z])|c10d::|_c10d_functional::")
_SPAN, _PARAMETERS = re.compile(r"[nrx]ccl:"), "record_param_comms"
_KEYS = (
    *("Collective name", "In msg nelems", "Out msg nelems", "dtype", "Group size"),
    *("Process Group Name", "Process Group Ranks"),
)


class Messages(NamedTuple):
    """`group` is null, and `size` and `group_size` are NaN, where they were not recorded.

    `content` is what all ranks must agree on: the type of the elements and, in an all-reduce, the size.
    """

    kind: Labels
    group: Labels
    content: Labels
    size: Floats
    group_size: Floats


def kind_of(name: object) -> str | None:
    letters = _PUNCTUATION.sub("", str(name).lower().replace("(anonymous namespace)", ""))
    return next((kind for kind, words in _KINDS.items() if re.search(words, letters)), None)


def messages(records: Records, kernels: Ints, world_size: int | None) -> Messages:
    """A kernel's own name is the last resort: one NCCL kernel serves several kinds of collective."""
    name = records.labels("name")
    names_kind = name.where(lambda text: _CALL.match(text) and kind_of(text))
    call = records.owner(names_kind & ~records.role.among(*DEVICE_WORK))[kernels]
    parameters = records.owner(name.among(_PARAMETERS))[kernels]
    span = records.owner(name.where(_SPAN.match))[kernels]
    rows = np.concatenate([kernels, *(np.where(each < 0, kernels, each) for each in (parameters, span))])
    args, count = records.args(rows), len(kernels)

    facts = {}
    for key in _KEYS:
        found = arguments.texts(args[: 2 * count], key)
        own, launched = (found.take(np.arange(count) + first) for first in (0, count))
        facts[key] = own.replace(~own.present, launched)
    facts |= {key: arguments.texts(args[2 * count :], key) for key in ("Input Dims", "Input type")}
    names = [name.take(call), records.labels("op").take(kernels), name.take(kernels)]
    numbers, example = classes(*(each.codes for each in (*facts.values(), *names)))
    given = {key: list(map(arguments.decoded, each.take(example).tolist())) for key, each in facts.items()}
    distinct = [
        _message({key: values[place] for key, values in given.items()}, called, world_size)
        for place, called in enumerate(zip(*(each.take(example).tolist() for each in names), strict=True))
    ]
    kind, group, content, size, group_size = zip(*distinct, strict=True)
    sizes = (np.array(each, np.float64)[numbers] for each in (size, group_size))
    return Messages(Labels.of(numbers, kind), Labels.of(numbers, group), Labels.of(numbers, content), *sizes)


def _message(
    facts: dict[str, Any], names: tuple[str | None, ...], world_size: int | None
) -> tuple[str, str | None, str, float | None, int | None]:
    kind = next(filter(None, map(kind_of, filter(None, (facts["Collective name"], *names)))), UNNAMED)
    group = facts["Process Group Name"], facts["Process Group Ranks"]
    members = facts["Group size"] if isinstance(facts["Group size"], int) else None
    try:
        size = float(_size(facts, kind, members or world_size))
    except (OverflowError, TypeError, ValueError):  # some part of it was not recorded
        size = None
    content = facts["dtype"] or facts["Input type"], size if kind == ALL_REDUCE else None
    # A rank may send one type and receive another.
    agreed = "" if kind == SEND_RECV else str(content)
    return kind, None if group == (None, None) else str(group), agreed, size, members


def _size(facts: dict[str, Any], kind: str, members: Any) -> Any:
    """In bytes. As in nccl-tests, that of an all-gather is the whole that every rank ends up with."""
    if facts["In msg nelems"] is not None:
        sent, received = int(facts["In msg nelems"]), int(facts["Out msg nelems"] or 0)
        element: Any = width(str(facts["dtype"]))
        return (sent if kind == ALL_TO_ALL else max(sent, received)) * element
    tensors: list[tuple[Any, Any]] = list(
        zip(facts["Input Dims"], map(width, map(str, facts["Input type"])), strict=True)
    )
    size: Any = sum(prod(map(int, dims)) * element for dims, element in tensors) if tensors else None
    return size * (members if kind == ALL_GATHER else 1)
