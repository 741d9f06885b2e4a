"""Runs of decimal digits to integers, eight digits at a time in a 64-bit word."""

import numpy as np
import numpy.typing as npt

from spanfold.model.arrays import Ints

# By how many of a word's last bytes are digits: the bits that hold their values.
_DIGIT_BITS = np.array([0x0F0F0F0F0F0F0F0F >> spare << spare for spare in range(64, -1, -8)], np.uint64)
# Each step joins neighbours: digits into pairs, pairs into fours, and fours into eights.
_STEPS = ((10, 8, 0x00FF00FF00FF00FF), (100, 16, 0x0000FFFF0000FFFF), (10_000, 32, 0xFFFFFFFF))


def parse_digits(text: npt.NDArray[np.uint8], ends: Ints, lengths: Ints, codes: Ints) -> Ints:
    """The numbers of `lengths[codes]` digits, at most 18, that end at `ends`. None starts before byte 7."""
    values = np.zeros(len(ends), np.uint64)
    words = np.ndarray(len(text) - 7, "<u8", text, strides=1)
    for done in range(0, int(lengths.max()), 8):
        word = words[ends - np.intp(done + 8)]
        word &= _DIGIT_BITS[np.minimum(np.maximum(lengths - done, 0), 8)].take(codes)
        for scale, bits, kept in _STEPS:
            word *= scale << bits | 1
            word >>= bits
            word &= kept
        values += word * 10**done if done else word
    return values.view(np.int64)
