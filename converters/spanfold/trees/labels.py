"""Text columns as small integers, so that work on text is done once for each distinct value."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from spanfold.model.arrays import Ints, Mask, first_rows, integers, nullable, numbered, packed
from spanfold.model.nesting import by_group

_T = TypeVar("_T", bound=np.generic)
_BLOCK = 1 << 17


@dataclass(frozen=True)
class Labels:
    """The column `texts[codes]`. No text is listed twice, and code 0 is null."""

    codes: Ints
    texts: list[str | None]

    @staticmethod
    def of(codes: Ints, texts: Iterable[str | None]) -> "Labels":
        """The column `texts[codes]`, from texts that may repeat."""
        known: dict[str | None, int] = {None: 0}
        recode = np.array([known.setdefault(text, len(known)) for text in texts], np.int32)
        return Labels(gathered(recode, codes, shared=True), list(known))

    @staticmethod
    def from_arrow(column: pa.Array | pa.ChunkedArray) -> "Labels":
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        encoded = whole.dictionary_encode()
        return Labels.of(integers(encoded.indices, -1), [*encoded.dictionary.to_pylist(), None])

    @property
    def present(self) -> Mask:
        return np.asarray(self.codes != 0)

    def among(self, *wanted: str | None) -> Mask:
        hits = np.zeros(len(self.texts), np.bool_)
        hits[[self.texts.index(text) for text in wanted if text in self.texts]] = True
        return gathered(hits, self.codes) if hits.any() else np.zeros(len(self.codes), np.bool_)

    def where(self, test: Callable[[str], object]) -> Mask:
        """The rows whose text passes `test`, which a null never does."""
        return gathered(np.array([text is not None and bool(test(text)) for text in self.texts]), self.codes)

    def map(self, change: Callable[[str], str | None]) -> "Labels":
        texts = [text and change(text) for text in self.texts]
        return self if texts == self.texts else Labels.of(self.codes, texts)

    def change(self, where: Mask, change: Callable[[str], str]) -> "Labels":
        """`map` for some rows only."""
        used = np.zeros(len(self.texts), np.bool_)
        used[self.codes[where]] = True
        texts = self.texts.copy()
        for code in np.flatnonzero(used).tolist():
            texts[code] = (text := texts[code]) and change(text)
        return self if texts == self.texts else self.replace(where, Labels(self.codes, texts))

    def take(self, rows: Ints) -> "Labels":
        """The labels at `rows`, and null where a row is -1."""
        if len(self.texts) == 1 or not len(self.codes):
            return Labels(np.broadcast_to(np.int32(0), len(rows)), self.texts)
        codes = gathered(self.codes, rows)
        codes *= rows >= 0
        return Labels(codes, self.texts)

    def replace(self, where: Mask, other: "Labels | str | None") -> "Labels":
        """With the labels of `other` in the rows of `where`. The codes of this column's texts stay."""
        if not where.any():
            return self
        theirs = other.codes[where] if isinstance(other, Labels) else np.zeros(1, np.int32)
        known = dict(zip(self.texts, range(len(self.texts)), strict=True))
        texts = other.texts if isinstance(other, Labels) else [other]
        recode = np.array([known.setdefault(text, len(known)) for text in texts], np.int32)
        codes = self.codes.astype(np.int32)
        codes[where] = recode[theirs]
        return Labels(codes, list(known))

    def tolist(self) -> list[str | None]:
        return [self.texts[code] for code in self.codes.tolist()]

    def dictionary(self) -> pa.DictionaryArray:
        """As `arrow`, with each text held once."""
        indices = nullable(self.codes.astype(np.int32), 0)
        return pa.DictionaryArray.from_arrays(
            indices, pa.array(["", *self.texts[1:]], pa.string()), safe=False
        )

    def arrow(self) -> pa.Array:
        if len(self.codes) * 4 < len(self.texts):
            return pa.array(self.tolist(), pa.string())
        return pa.array(self.texts, pa.string()).take(nullable(self.codes.astype(np.int32)))


def blocks(count: int) -> Iterator[slice]:
    """Rows in runs that are short enough for a temporary array of them to cost no memory worth counting."""
    return (slice(first, first + _BLOCK) for first in range(0, count, _BLOCK))


def gathered(values: npt.NDArray[_T], rows: Ints, shared: bool = False) -> npt.NDArray[_T]:
    """`values[rows]`, without first widening all of `rows` to 64 bits. If `shared`, it may be read-only."""
    if len(rows) and (values.strides == (0,) or rows.strides == (0,)):
        return np.broadcast_to(values[rows[0]], len(rows)) if shared else np.full(len(rows), values[rows[0]])
    found = np.empty(len(rows), values.dtype)
    for block in blocks(len(rows)):
        values.take(rows[block], out=found[block], mode="wrap")
    return found


def split(codes: Ints) -> list[Ints]:
    """The rows that have each of some small numbers."""
    return list(filter(len, np.split(by_group(codes), np.cumsum(np.bincount(codes))[:-1])))


def classes(*keys: Ints | Mask) -> tuple[Ints, Ints]:
    """A number for each distinct combination of `keys`: each row's, and the first row of each.

    Keys [7, 3, 7, 7] and [0, 0, 0, 1] give the numbers [0, 1, 0, 2] and the rows [0, 1, 3].
    """
    numbers = numbered(packed(*keys))
    return numbers, first_rows(numbers)
