"""Joins begin and end events (`B` and `E`, `b` and `e`) into spans."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.chrome.draft import Draft
from spanfold.readers.chrome.store import Sparse

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_LOOKED_BACK = 256


class _Begin(NamedTuple):
    row: int
    name: str | None
    pid: str


def members(text: str | None) -> dict[str, Any]:
    """A JSON object's members, as written. Any other value counts as one member."""
    if text is None:
        return {}
    return _MEMBERS.decode(text) if text.startswith("{") else {"value": msgspec.Raw(text)}


def join_pairs(draft: Draft) -> Sparse:
    """Give each begin its duration. Returns, for async spans, a number for the operation they belong to."""
    rows = draft.rows("phase", "B", "E", "b", "e")
    rows = rows[draft.start[rows] != NULL]
    rows = rows[np.argsort(draft.start[rows], kind="stable")]
    stacks: dict[Hashable, list[_Begin]] = defaultdict(list)
    operations: dict[Hashable, int] = {}
    in_operation: dict[int, int] = {}
    strays: list[int] = []
    for first in range(0, len(rows), BATCH_ROWS):
        batch = rows[first : first + BATCH_ROWS]
        pairs = []
        details = zip(
            draft.code[batch].tolist(),
            draft.events.names(batch).to_pylist(),
            _extras(draft, batch),
            strict=True,
        )
        for row, (code, name, extra) in zip(batch.tolist(), details, strict=True):
            event = draft.classes.written[code]
            is_async = event.phase in ("b", "e")
            key = (
                _operation(members(extra), event.category, event.pid)
                if is_async
                else draft.classes.track[code]
            )
            stack, pid = stacks[key], str(event.pid)
            if event.phase in ("B", "b"):
                stack.append(_Begin(row, name, pid))
                if is_async:
                    in_operation[row] = operations.setdefault((key, pid), len(operations))
            elif stack and (place := _ended(stack, name, pid) if is_async else -1):
                pairs.append((stack.pop(place).row, row))
            else:
                strays.append(row)
        if pairs:
            _join(draft, *np.array(pairs).T)
    draft.warn(np.array(strays), "end-without-begin", "an end event has no begin; kept as an `other` record")
    unended = np.sort([begin.row for stack in stacks.values() for begin in stack])
    draft.warn(unended, "begin-without-end", "a begin event has no end; kept as a span of unknown duration")
    return Sparse(np.array(list(in_operation), np.int64), np.array(list(in_operation.values()), np.int64))


def _ended(stack: list[_Begin], name: str | None, pid: str) -> int:
    """Which begin an async end closes, counted from the top (-1), or 0. Its own process's comes first."""
    named = [-1 - n for n, begin in enumerate(stack[:-_LOOKED_BACK:-1]) if name in (None, begin.name)]
    return next((place for place in named if stack[place].pid == pid), named[0] if named else 0)


def _operation(extra: dict[str, Any], category: str | None, pid: object) -> Hashable:
    """What async events of one operation share. Only an `id2.local` id is confined to its process."""
    written = [bytes(extra.get(key, b"")).strip(b'"') for key in ("id", "id2", "scope")]
    return category, *written, str(pid) if b'"local"' in written[1] else None


def _extras(draft: Draft, rows: Ints) -> Sequence[str | None]:
    return list(draft.events.texts.labels(draft.events.sparse["extra"].at(rows, -1)).to_pylist())


def _join(draft: Draft, begins: Ints, ends: Ints) -> None:
    """Fold each end into its begin, keeping whatever it says that the begin does not."""
    length = draft.start[ends] - draft.start[begins]
    draft.duration[begins] = np.where(length < 0, INT64_MAX, length)
    draft.dropped[ends] = True
    events, written = draft.events, draft.classes.written
    columns = [
        column
        for rows in (begins, ends)
        for column in (events.args(rows).to_pylist(), _extras(draft, rows), events.names(rows).to_pylist())
    ]
    for begin, end, args, extra, name, end_args, end_extra, end_name in zip(
        begins.tolist(), ends.tolist(), *columns, strict=True
    ):
        if end_args not in (None, "{}", args):
            known = members(args)
            for key, value in members(end_args).items():
                if known.get(key) != value:
                    draft.added["args"][begin][f"{key} (end)" if key in known else key] = value
        differing = {} if end_extra in (None, extra) else members(end_extra)
        opening, closing = written[draft.code[begin]], written[draft.code[end]]
        if opening is not closing or end_name != name:
            sides = zip(
                ("name", "cat", "pid", "tid"), (name, *opening[1:4]), (end_name, *closing[1:4]), strict=True
            )
            differing |= {key: last for key, first, last in sides if last not in (None, first)}
        if differing:
            draft.added["extra"][begin]["end"] = differing
