"""Joins begin and end events (`B` and `E`, `b` and `e`) into spans."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec
import numpy as np

from spanfold.model.arrays import INT64_MAX, NULL, Ints
from spanfold.model.columns import BATCH_ROWS
from spanfold.readers.chrome.draft import Draft
from spanfold.readers.chrome.store import Sparse

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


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
    stacks: dict[Hashable, list[int]] = defaultdict(list)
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
            key: Hashable = draft.classes.track[code]
            if event.phase in ("b", "e"):
                operation = _operation(members(extra), event.category, event.pid)
                in_operation[row] = operations.setdefault(operation, len(operations))
                key = operation, name
            if event.phase in ("B", "b"):
                stacks[key].append(row)
            elif stacks[key]:
                pairs.append((stacks[key].pop(), row))
            else:
                strays.append(row)
        if pairs:
            _join(draft, *np.array(pairs).T)
    draft.warn(np.array(strays), "end-without-begin", "an end event has no begin; kept as an `other` record")
    unended = np.sort([row for stack in stacks.values() for row in stack])
    draft.warn(unended, "begin-without-end", "a begin event has no end; kept as a span of unknown duration")
    return Sparse(np.array(list(in_operation), np.int64), np.array(list(in_operation.values()), np.int64))


def _operation(extra: dict[str, Any], category: str | None, pid: object) -> Hashable:
    """What async events of one operation share. Only an `id2.local` id is confined to its process."""
    written = [bytes(extra.get(key, b"")) for key in ("id", "id2", "scope")]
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
            candidates = (("name", name, end_name), ("cat", opening.category, closing.category))
            candidates += (("pid", opening.pid, closing.pid), ("tid", opening.tid, closing.tid))  # type: ignore[assignment]
            differing |= {key: last for key, first, last in candidates if last not in (None, first)}
        if differing:
            draft.added["extra"][begin]["end"] = differing
