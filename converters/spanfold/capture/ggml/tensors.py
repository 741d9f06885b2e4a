"""Describes a graph's nodes while they are in memory: their operands, and the bytes that they touch."""

import ctypes
import itertools
import math
import struct
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from spanfold.capture.ggml.library import TENSOR_HEAD, Library

_NO_WORK = frozenset({"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"})
# Of these operators, the operand that holds every expert. The third operand says which are used.
_EXPERTS = {b"MUL_MAT_ID": 0, b"ADD_ID": 1}


class Tensor(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...]
    bytes_each: float

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> float:
        """Of the elements alone. `ggml_nbytes` also counts what a view strides over."""
        return self.elements * self.bytes_each


class Operation(NamedTuple):
    op: str
    result: Tensor
    operands: tuple[Tensor, ...]
    # For an operator that picks experts, how many different ones it picked.
    experts: int | None = None

    @property
    def bytes(self) -> int | None:
        """What is read and written. Operators that index a tensor touch only what they pick of it."""
        result, operands = self.result, self.operands
        if self.op in _NO_WORK:
            return None
        if not result.elements:  # ggml skips the node, as it does the head in a batch that wants no logits
            return 0
        read, written = [operand.bytes for operand in operands], result.bytes
        if self.op == "GET_ROWS":
            read[0] = result.elements * operands[0].bytes_each
        elif self.op == "SET_ROWS":  # the result is a view of the whole cache, which may also be an operand
            read, written = read[:2], operands[0].elements * result.bytes_each
        elif self.op == "CPY":  # the second operand is the destination
            read = read[:1]
        elif self.experts is not None:
            table = _EXPERTS[self.op.encode()]
            read[table] *= self.experts / operands[table].shape[2 - table]
        return round(sum(read) + written)


class Operations(list[Operation]):
    """The different nodes seen. One that recurs in a later graph is described once."""

    def __init__(self, library: Library) -> None:
        self._layout = library.tensor_layout
        self._memory = (ctypes.c_char * self._layout.description.size).from_address
        self._op = library.function("ggml_op_desc", c_char_p, c_void_p, quick=True)
        self._type = library.function("ggml_type_name", c_char_p, c_int)
        self._block_bytes = library.function("ggml_type_size", c_size_t, c_int)
        self._block_elements = library.function("ggml_blck_size", c_int64, c_int)
        self._fetch = library.function("ggml_backend_tensor_get", None, *[c_void_p] * 2, *[c_size_t] * 2)
        self._known: dict[tuple[Any, ...], int] = {}

    def number(self, node: int) -> int:
        """The position in this list of the node at an address, which has just been computed."""
        memory, read = self._memory, self._layout.description.unpack_from
        operands = self._layout.operands.unpack_from(tensor := memory(node))
        op = self._op(node)
        experts = self._distinct(operands[2]) if op in _EXPERTS else None
        described = (read(tensor), *map(read, map(memory, filter(None, operands))))
        if (number := self._known.get((op, experts, described))) is None:
            result, *inputs = itertools.starmap(self._tensor, described)
            self.append(Operation(op.decode(errors="replace"), result, tuple(inputs), experts))
            number = self._known[op, experts, described] = len(self) - 1
        return number

    def _tensor(self, kind: int, shape: bytes, name: bytes) -> Tensor:
        text = name.partition(b"\0")[0].decode(errors="replace")
        each = self._block_bytes(kind) / self._block_elements(kind)
        return Tensor(text, self._type(kind).decode(), struct.unpack("=4q", shape), each)

    def _distinct(self, address: int) -> int:
        """How many different values a matrix of int32 holds, on whichever device it is."""
        _, columns, rows, _, _, _, row_bytes, _, _ = TENSOR_HEAD.unpack_from(self._memory(address))
        if not rows:
            return 0
        data = ctypes.create_string_buffer((rows - 1) * row_bytes + 4 * columns)
        self._fetch(address, data, 0, len(data))
        return len(np.unique(np.ndarray((rows, columns), np.int32, data.raw, strides=(row_bytes, 4))))
