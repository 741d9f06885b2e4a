"""The slow path, for text that does not decode as a run of whole events."""

import re

import numpy as np

from spanfold.readers.chrome.decode import Piece, decode_piece


class Damaged(Exception):
    def __init__(self, cause: str, offset: int) -> None:
        super().__init__(cause)
        self.offset = offset


def salvage(text: bytes) -> tuple[Piece, int, bool]:
    """The whole events at the start of `text`, the bytes they take, and whether `]` comes next."""
    data = np.frombuffer(text.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    outside = ~np.logical_xor.accumulate(data == ord('"'))
    folded = data | 0x20
    marks = np.flatnonzero(outside & ((folded == ord("{")) | (folded == ord("}"))))
    depth = np.cumsum(np.where(folded[marks] == ord("{"), 1, -1))
    closing = marks[depth < 0][:1]
    ends = marks[(depth == 0) & (marks < (closing[0] if len(closing) else len(text)))]
    end = int(ends[-1]) + 1 if len(ends) else 0
    piece = decode_piece(b"[%b]" % text[:end].lstrip(b", \t\r\n"))
    if piece is None:
        raise Damaged("the JSON is damaged after this place", 0)
    if len(closing):
        return piece, int(closing[0]), True
    gap = re.compile(rb"\s*,?").match(text, end)
    return piece, gap.end() if gap else end, False
