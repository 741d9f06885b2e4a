"""Joins begin and end events into spans."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc

from spanfold.model.arrays import INT64_MAX, NULL, Ints, Mask, combined, integers, is_true, run_starts
from spanfold.model.columns import BATCH_ROWS
from spanfold.model.header import Track
from spanfold.timeline.chunk import NUMBERS
from spanfold.timeline.events import Events, members


def join_pairs(events: Events, tracks: Sequence[Track]) -> None:
    """An end closes the latest open begin of its track or, if it has an `operation`, of that."""
    rows = events.rows(lambda each: each.edge)
    rows = rows[events.start[rows] != NULL]
    if not len(rows):
        return
    rows = rows[np.argsort(events.start[rows], kind="stable")]
    opens = events.where(lambda each: each.edge == "begin")[events.code[rows]]
    track, operation = events.tracks(rows), events.sparse("operation").at(rows)
    partner = np.full(len(rows), -1)

    def pair(eligible: Mask, *keys: Ints) -> None:
        left = np.flatnonzero(eligible & (partner < 0))
        begins, ends = matched(combined(*(key[left] for key in keys)), opens[left])
        partner[left[begins]], partner[left[ends]] = left[ends], left[begins]

    pair(operation == NULL, track)
    if (is_async := operation != NULL).any():
        # An end looks in its own process first. If it has a name, that is its begin's.
        process = np.array([each.id if each.parent_id is None else each.parent_id for each in tracks])[track]
        name = integers(events.names(rows).indices, -1)
        for scope in ((operation, process), (operation,)):
            pair(is_async, *scope, name)
            pair(is_async & (opens | (name < 0)), *scope)

    stray, unended = rows[~opens & (partner < 0)], np.sort(rows[opens & (partner < 0)])
    events.warn(stray, "end-without-begin", "an end event has no begin; kept as an `other` record")
    events.warn(unended, "begin-without-end", "a begin event has no end; kept as a span of unknown duration")
    closed = np.flatnonzero(opens & (partner >= 0))
    _fold(events, tracks, rows[closed], rows[partner[closed]])


def matched(group: Ints, opens: Mask) -> tuple[Ints, Ints]:
    """The begins and ends that match as brackets do, within each group. Rows are in order of time.

    edge     )   (   (   )   )   (
    depth   -1   0   1   0  -1   0     a running sum; an end that makes a new low is stray
    level    -  -1   0   0  -1  -1     by level and then by time, each end comes right after its begin
    """
    order = np.argsort(group, kind="stable")
    first, step = run_starts(group[order]), np.where(opens[order], 1, -1)
    # Each group starts far below the last, so that one running minimum serves them all.
    after = np.cumsum(step) - np.cumsum(first) * 2 * len(order)
    before = after - step
    kept = np.flatnonzero(after >= np.minimum.accumulate(before))
    order = order[kept[np.argsort(-np.minimum(before, after)[kept], kind="stable")]]
    ends = np.flatnonzero(~opens[order])
    return order[ends - 1], order[ends]


def _fold(events: Events, tracks: Sequence[Track], begins: Ints, ends: Ints) -> None:
    """Fold each end into its begin, keeping whatever it says that the begin does not."""
    length = events.start[ends] - events.start[begins]
    events.duration[begins] = np.where(length < 0, INT64_MAX, length)
    events.drop(ends)
    for column in NUMBERS:
        if len(known := events.sparse(column)):
            events.put(column, begins, np.where(known.at(begins) == NULL, known.at(ends), NULL))
    for first in range(0, len(begins), BATCH_ROWS):
        fold_args(events, begins[first : first + BATCH_ROWS], ends[first : first + BATCH_ROWS])

    owners = [(each.category, *_ids(tracks[each.track])) for each in events.types]
    numbers = {owner: number for number, owner in enumerate(owners)}
    owner, name = np.array([numbers[each] for each in owners]), events.dense["name"].view()
    extra, end_extra = (events.sparse("extra").at(rows, -1) for rows in (begins, ends))
    differs = owner[events.code[begins]] != owner[events.code[ends]]
    differs |= ((name[ends] >= 0) & (name[ends] != name[begins])) | ((end_extra >= 0) & (end_extra != extra))
    added = dict(_own_keys(events, owners, begins[differs], ends[differs]))
    events.edit(
        "extra", np.array(list(added), np.int64), (partial(dict.update, end=each) for each in added.values())
    )


def _own_keys(
    events: Events, owners: list[tuple[Any, ...]], begins: Ints, ends: Ints
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each begin whose end has another name, category, pid, tid or extra, with what that has."""

    def described(rows: Ints) -> Iterator[tuple[Any, ...]]:
        for first in range(0, len(rows), BATCH_ROWS):
            batch = rows[first : first + BATCH_ROWS]
            texts = (events.strings(column, batch).to_pylist() for column in ("extra", "name"))
            for extra, name, code in zip(*texts, events.code[batch].tolist(), strict=True):
                yield extra, name, *owners[code]

    for row, begin, end in zip(begins.tolist(), described(begins), described(ends), strict=True):
        sides = zip(("name", "cat", "pid", "tid"), begin[1:], end[1:], strict=True)
        own = {} if end[0] == begin[0] else members(end[0])
        if own := own | {key: last for key, known, last in sides if last not in (None, known)}:
            yield row, own


def _ids(track: Track) -> tuple[Any, Any]:
    return msgspec.json.decode(track.pid or "null"), msgspec.json.decode(track.tid or "null")


def fold_args(events: Events, begins: Ints, ends: Ints) -> None:
    """Add each end's args to its begin's. A key whose value differs becomes `key (end)`."""
    known, last = (events.args(rows).fill_null("{}") for rows in (begins, ends))
    adds = is_true(pc.not_equal(last, known)) & is_true(pc.not_equal(last, "{}"))
    alone = adds & is_true(pc.equal(known, "{}")) & is_true(pc.starts_with(last, "{"))
    events.put("args", begins[alone], last.filter(alone))
    both = adds & ~alone
    events.edit(
        "args", begins[both], (partial(_add_end_args, text) for text in last.filter(both).to_pylist())
    )


def _add_end_args(text: str, args: dict[str, Any]) -> None:
    for key, value in members(text).items():
        if args.get(key) != value:
            args[f"{key} (end)" if key in args else key] = value
