"""What many events share. A million events have a few hundred types, so rules are applied to the types."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Mask, is_any
from spanfold.model.columns import Basis, Kind, Relation, Role
from spanfold.model.devices import default_basis


class EventType(NamedTuple):
    """Fields are the columns of the same names. `relation` and `basis` follow from the role if left out."""

    kind: Kind
    track: int
    category: str | None = None
    role: Role | None = None
    relation: Relation | None = None
    basis: Basis | None = None
    # A flow point needs one: "s" (start), "t" (step) or "f" (end).
    phase: str | None = None
    extra: str | None = None
    # A "begin" is a span whose duration comes from an "end". An end is of kind `other`, in case it is stray.
    edge: Literal["begin", "end"] | None = None
    # A flow point that is at the next span of its track, and not at the one around it.
    binds_next: bool = False

    def settled(self) -> "EventType":
        if self.kind not in ("span", "total"):
            return self._replace(
                role=self.role if self.kind == "instant" else None, relation=None, basis=None
            )
        relation: Relation = "overlap" if self.role in ("sync", "recording") else "part"
        return self._replace(relation=self.relation or relation, basis=self.basis or default_basis(self.role))


class TypeTable:
    """The settled types as compact columns, to be indexed by an event's type code."""

    TEXTS = ("kind", "category", "role", "relation", "basis", "phase", "extra")

    def __init__(self, types: list[EventType]) -> None:
        self.all = [each.settled() for each in types]
        self.track = np.array([each.track for each in self.all], np.int32)
        self._columns = {
            name: pa.array([getattr(each, name) for each in self.all], pa.string()).dictionary_encode()
            for name in self.TEXTS
        }

    def __getitem__(self, column: str) -> pa.DictionaryArray:
        return self._columns[column]

    def where(self, column: str, *wanted: str) -> Mask:
        return is_any(self[column], *wanted)
