"""What a reader hands to the engine."""

from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from spanfold.model.arrays import Ints
from spanfold.timeline.sparse import Sparse

# A value for each event, with NULL or null for none.
Numbers: TypeAlias = Ints | pa.Array | Sparse

NUMBERS = ("correlation_id", "flow_id", "bytes", "step", "layer", "tokens", "calls")
TEXTS = ("op", "shape", "launch_op", "launch_shape", "extra")
# Each names another event, by its row in the order added.
LINKS = ("launch", "at")
SPARSE = (*NUMBERS, *TEXTS, *LINKS, "value", "operation")


@dataclass
class Chunk:
    """Some events, in any order. Most fields are the columns of the same names.

    Text is a plain or dictionary array. Times must be sound: no duration is negative, and no end passes 64
    bits. A span with no duration has no recorded end, and a total has no start.
    """

    type: int | Ints
    name: str | pa.Array
    start_ns: Ints | pa.Array
    duration_ns: Ints | pa.Array | None = None
    # In place of the track of the type.
    track: Ints | None = None
    args: pa.Array | None = None
    # Joins device work to the nearest `runtime` call of its source with the same id, other than 0.
    correlation_id: Numbers | None = None
    # Joins flow points of one category and name.
    flow_id: Numbers | None = None
    bytes: Numbers | None = None
    # A span of role `step` without one is numbered by start. Any other event without one gets that of the
    # step in which it starts, or of its launch.
    step: Numbers | None = None
    layer: Numbers | None = None
    tokens: Numbers | None = None
    calls: Numbers | None = None
    # A counter's number, as doubles. If its args hold a single number, that serves.
    value: pa.Array | None = None
    op: pa.Array | None = None
    shape: pa.Array | None = None
    # In place of those of the operator around the launch.
    launch_op: pa.Array | None = None
    launch_shape: pa.Array | None = None
    extra: pa.Array | None = None
    # For async events: those with one number pair and nest with each other, and not by track.
    operation: Numbers | None = None
    # The row of the host span that launched it, where no correlation id says so.
    launch: Numbers | None = None
    # For a flow point, the row of the span that it is at, where containment would not find it.
    at: Numbers | None = None
