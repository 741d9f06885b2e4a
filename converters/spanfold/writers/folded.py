"""Folded stacks: a line for each stack, with its frames from the root down and the leaf's own amount."""

import functools
import re
from collections import Counter
from typing import BinaryIO

from spanfold.errors import warn
from spanfold.model.profile import Profile
from spanfold.support.text import printable
from spanfold.writers.measures import chosen
from spanfold.writers.stacks import Stacks

# flamegraph.pl would take the 3 of `layer 3` for a first amount.
_SPACE_BEFORE_NUMBER = re.compile(r"\s(?=\d+\.?\d*$)")


def write(profile: Profile, sink: BinaryIO, measure: str | None = None) -> None:
    stacks = Stacks(profile, tagged=False)
    wanted, by_leaf = chosen(stacks.measures, measure), Counter[int]()
    if wanted.unit != wanted.section.unit:
        warn(f"folded stacks hold whole numbers, so {wanted.name} is in units of {wanted.unit}")
    for sample, amount in zip(wanted.rows.tolist(), wanted.amounts.tolist(), strict=True):
        by_leaf[stacks.leaves[sample]] += amount
    text, lines = functools.cache(_frame_text), Counter[tuple[bytes, ...]]()
    for leaf, amount in by_leaf.items():
        lines[tuple(map(text, stacks.names(leaf)))[::-1]] += amount
    sink.writelines(b"%b %d\n" % (b";".join(frames), amount) for frames, amount in sorted((+lines).items()))


def _frame_text(name: str) -> bytes:
    """The format has no escapes."""
    return (_SPACE_BEFORE_NUMBER.sub("_", printable(name).replace(";", ":").strip()) or "(no name)").encode()
