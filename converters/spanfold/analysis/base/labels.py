"""Text columns as small integers, so that work on text is done once for each distinct value."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spanfold.model.arrays import Ints, Mask, integers, nullable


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
        return Labels(recode.take(codes), list(known))

    @property
    def present(self) -> Mask:
        return np.asarray(self.codes != 0)

    def among(self, *wanted: str | None) -> Mask:
        hits = np.array([text in wanted for text in self.texts])
        return hits.take(self.codes) if hits.any() else np.zeros(len(self.codes), np.bool_)

    def where(self, test: Callable[[str], object]) -> Mask:
        """The rows whose text passes `test`, which a null never does."""
        return np.array([text is not None and bool(test(text)) for text in self.texts])[self.codes]

    def map(self, change: Callable[[str], str | None]) -> "Labels":
        return Labels.of(self.codes, (text and change(text) for text in self.texts))

    def change(self, where: Mask, change: Callable[[str], str]) -> "Labels":
        """`map` for some rows only."""
        used = set(self.codes[where].tolist())
        texts = [change(text) if text and code in used else text for code, text in enumerate(self.texts)]
        return self if texts == self.texts else self.replace(where, Labels(self.codes, texts))

    def take(self, rows: Ints) -> "Labels":
        """The labels at `rows`, and null where a row is -1."""
        return Labels(np.where(rows < 0, 0, self.codes[rows]), self.texts)

    def replace(self, where: Mask, other: "Labels | str | None") -> "Labels":
        if not where.any():
            return self
        codes, texts = (other.codes, other.texts) if isinstance(other, Labels) else (0, [other])
        return Labels.of(np.where(where, codes + len(self.texts), self.codes), self.texts + texts)

    def tolist(self) -> list[str | None]:
        return [self.texts[code] for code in self.codes.tolist()]

    def arrow(self) -> pa.Array:
        if len(self.codes) < len(self.texts):
            return pa.array(self.tolist(), pa.string())
        return pa.array(self.texts, pa.string()).take(nullable(self.codes))


def classes(*keys: Ints) -> tuple[Ints, Ints]:
    """A number for each distinct combination of non-negative `keys`: each row's, and a row of each."""
    joint = np.zeros(len(keys[0]), np.int64)
    span = 1
    for key in keys:
        width = 1 if (key == key[:1]).all() else int(key.max()) + 1
        if span * width >= 1 << 63:
            joint, span = classes(joint)[0].astype(np.int64), len(joint)
        if width > 1:
            joint *= width
            joint += key
            span *= width
    encoded = nullable(joint).dictionary_encode()
    numbers = integers(encoded.indices)
    example = np.empty(len(encoded.dictionary), np.int64)
    example[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return numbers, example
