"""What the readers of tables of events share: args as JSON, lookups by key and sound times."""

from collections.abc import Callable, Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.arrays import Ints, Mask, booleans, combined, integers, joined_bytes, labels, valid
from spanfold.model.header import Notices

# Within this of zero, a time can be added to another without overflow. It is 146 years.
TIME_LIMIT = 1 << 62
# A time this large is Unix time, and not one since the start of a recording. It is three years.
EPOCH_NS = 10**17


def joined(*parts: pa.Array | str) -> pa.Array:
    """The parts of each row end to end, as text; null if any is."""
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else p.cast(pa.string()) for p in parts), "")


def joined_by_row(items: pa.Array, owner: Ints, rows: int, separator: str) -> pa.Array:
    """The items of each row end to end, or null if it has none. `owner`, the row of each item, ascends."""
    bounds = np.searchsorted(owner, np.arange(rows + 1)).astype(np.int32)
    lists = pa.ListArray.from_arrays(bounds, items, mask=booleans(np.diff(bounds) == 0))
    return pc.binary_join(lists, separator)


def quoted(texts: pa.Array) -> pa.Array:
    """Each text as a JSON string."""
    texts = texts.cast(pa.string())
    plain, data = joined('"', texts, '"'), np.frombuffer(joined_bytes(texts), np.uint8)
    if not ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():
        return plain
    special = pc.match_substring_regex(texts, r'["\\\x00-\x1f]').fill_null(False)
    escaped = pa.array(map(msgspec.json.encode, texts.filter(special).to_pylist()), pa.string())
    return pc.replace_with_mask(plain, special, escaped)


def json_list(*items: pa.Array) -> pa.Array:
    return joined("[", *[part for item in items for part in (",", item)][1:], "]")


def json_members(members: Mapping[str, pa.Array]) -> list[pa.Array]:
    """`,"key":value` for each row of each column. Values are integers or JSON text."""
    return [joined(f',"{key}":', each) for key, each in members.items() if each.null_count < len(each)]


def json_objects(members: list[pa.Array]) -> pa.Array | None:
    """An object of the members that are not null in a row, or null if all are.

    `,"a":1` and `,"b":2` make {"a":1,"b":2}, and null and `,"b":3` make {"b":3}.
    """
    if not members:
        return None
    text = pc.binary_join_element_wise(*members, "}", "", null_handling="replace")
    return pc.if_else(pc.equal(text, "}"), None, pc.binary_replace_slice(text, 0, 1, "{"))


def mapped(function: Callable[..., int], *keys: Ints | Mask) -> Ints:
    """`function(*key)` for each row. It is called once for each distinct key, in the order of the keys."""
    group = combined(*(key.astype(np.int64, copy=False) for key in keys))
    examples = np.empty(group.max(initial=-1) + 1, np.int64)
    examples[group] = np.arange(len(group))
    order, results = np.lexsort([key[examples] for key in reversed(keys)]), np.empty_like(examples)
    results[order] = list(map(function, *(key[examples[order]].tolist() for key in keys)))
    return results[group]


def named(name: Callable[..., str], *keys: Ints) -> pa.DictionaryArray:
    """As `mapped`, for a function that gives text."""
    names: dict[str, int] = {}
    return labels(mapped(lambda *key: names.setdefault(name(*key), len(names)), *keys), list(names))


def in_range(times: Ints) -> Mask:
    return (times > -TIME_LIMIT) & (times < TIME_LIMIT)


def report_unsound(sound: Mask, notices: Notices, place: str) -> None:
    cause = "an event has no usable time, or ends before it starts; left out"
    notices.add("unusable-time", cause, place, int((~sound).sum()))


def report_graph_runs(notices: Notices, count: int, option: str) -> None:
    cause = "a CUDA graph ran as one span, so kernel totals leave out its kernels"
    notices.add("nsys-graph-runs", f"{cause}; record with {option} to see them", count=count)


def with_sound_times(
    rows: pa.RecordBatch, notices: Notices, place: str, open_ended: bool = False
) -> pa.RecordBatch:
    """Without the rows whose `start` and `end` make no span."""
    start, end = integers(rows["start"]), integers(rows["end"])
    sound = in_range(start) & ((in_range(end) & (end >= start)) | (open_ended & ~valid(rows["end"])))
    report_unsound(sound, notices, place)
    return rows if sound.all() else rows.filter(booleans(sound))


def whole_numbers(texts: pa.Array, pattern: str = r"^(?P<n>-?\d{1,18})$") -> pa.Array:
    """The integer that the group `n` finds in each text, or null."""
    return pc.struct_field(pc.extract_regex(texts, pattern), "n").cast(pa.int64())
