"""The one check on a stored file, after which writers and analyses may rely on the specification."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from msgspec.structs import replace

from spanfold.model.arrays import NULL, integers, is_any, labels, run_starts
from spanfold.model.columns import LINKS, MEASURES, compact_batch
from spanfold.model.complete import complete, in_order
from spanfold.model.header import BEFORE_1_2, Header, Notice, Notices, Source
from spanfold.model.profile import Bounds, Profile, derive, known_rows, scan, schema_of
from spanfold.model.validation import InvalidProfileError, header_problems, is_object, problems
from spanfold.readers.stored.access import Stored

# What filtering, joining or renaming in another tool leaves behind, and what is done about it.
_MENDED = {
    "dangling-parent": "it becomes a root or goes under a span that encloses it; self times stay as stored",
    "dangling-launch": "the link is dropped",
    "dangling-origin": "the link is dropped",
    "dangling-source": "the source is added, without its metadata",
    "dangling-track": "tracks are made from process and thread",
    "track-names": "tracks are made from process and thread",
}
_HARMLESS = ("unknown-role",)
# A column of a wrong type reads as null, which is not a second problem.
_FOLLOWS = {"column kind": "no-kind", "column start_ns": "no-start", "column start_cycle": "no-start"}
_PLACING = ("track_id", "process", "thread")
# The columns that a table may leave for its reader to work out, and what it must have for each to matter.
_DERIVED = {
    **dict.fromkeys(("parent_id", "relation", "basis"), "spans or totals"),
    **{own: length for _, length, own in MEASURES},
    "calls": "spans",
}


def check_and_repair(stored: Stored, no_repair: bool) -> Profile:
    """The file's profile, completed and mended if it needs to be. Any other problem refuses it."""
    profile = _checked(stored, no_repair)
    if profile is stored.profile and stored.file.has_checksums and stored.counted:
        return profile
    header = _with_labels(profile.header, stored)
    return derive(profile, header=header, scanner=partial(scan, profile), rows=known_rows(profile))


def _with_labels(header: Header, stored: Stored) -> Header:
    """Older releases and other tools drop the header's labels, and keep the column."""
    # A scan of protobuf parses all of it.
    is_recent = header.format_version not in BEFORE_1_2
    has_column = is_recent if stored.columns is None else "labels" in stored.columns
    found: dict[str | None, str] = {}
    for batch in stored.scanner(["source_id", "labels"], {}) if has_column else ():
        codes = (integers(batch[name].indices, -1) for name in ("source_id", "labels"))
        for row in batch.filter(run_starts(*codes)).to_pylist():
            if row["labels"] and is_object(row["labels"]):
                found.setdefault(row["source_id"], row["labels"])
    sources = (replace(s, labels=s.labels or found.get(s.id) or found.get(None, "")) for s in header.sources)
    return replace(header, sources=tuple(sources))


def _checked(stored: Stored, no_repair: bool) -> Profile:
    header = stored.profile.header
    if stored.file.has_checksums and not no_repair and not header_problems(header):
        return stored.profile
    stored.file.verify()
    rows, filled = _census(stored.profile)
    if not rows and stored.rows_written == 0 and not header_problems(header):
        return stored.profile
    profile = _keyed(stored, filled)
    found = [*stored.wrong_types, *problems(profile)]
    explained = {_FOLLOWS.get(problem.place) for problem in stored.wrong_types}
    found = [problem for problem in found if problem.code not in explained]
    if "id" not in filled and (links := [name for name in LINKS if filled.get(name)]):
        found = [each for each in found if each.code.partition("-")[2] not in LINKS.values()]
        found.append(Notice("no-id", "it names records, and the table has no ids", f"column {links[0]}", 1))
    if fatal := [each for each in found if no_repair or each.code not in (*_MENDED, *_HARMLESS)]:
        raise InvalidProfileError(stored.file.name, fatal)

    notices = Notices()
    for each in found:
        if each.code in _MENDED:
            notices.add(each.code, f"{each.message}; {_MENDED[each.code]}", each.place, each.count)
    if stored.rows_written not in (None, rows):  # so that a merge does not take two such parts for one
        cut = f"rows chosen by another tool ({_content_id(stored)})"
        sources = tuple(replace(each, cuts=(*each.cuts, cut)) for each in header.sources)
        profile = derive(profile, header=replace(header, sources=sources))

    bare = not header.sources or (rows > 0 and "id" not in filled)
    columns = _in_protobuf(filled) if stored.columns is None else stored.columns
    wanted = (name for name, need in _DERIVED.items() if need in filled)
    missing = [name for name in wanted if name not in (filled if bare else columns)]
    placed = all(name in columns and filled[name] <= filled["track_id"] for name in _PLACING)
    if not (bare or missing or notices.all()) and placed and in_order(profile):
        return profile
    # Two tables with no header may be different parts of one source, which a merge tells by their metadata.
    table = _content_id(stored)
    like = Source(table, "table", metadata=msgspec.json.encode({"table": table}).decode())
    whole = complete(profile, missing, like, notices, ids_in_order=not bare)
    # A stored profile's warnings are old news, so one with new warnings does not count as stored.
    schema, is_stored = schema_of(whole), not notices.all()
    return Profile(
        whole.header, partial(scan, whole), schema=schema, rows=rows, stored=is_stored, counted=True
    )


def _census(profile: Profile) -> tuple[int, Counter[str]]:
    """The number of rows, and of values in each column that may be left out, and of some kinds of row."""
    names = ["source_id", "id", *LINKS, *_DERIVED, *_PLACING, "kind", "duration_ns", "cycles"]
    filled = Counter[str]()
    for batch in scan(profile, names):
        filled.update({name: len(batch) - batch[name].null_count for name in batch.schema.names})
        filled["rows"] += len(batch)
        filled["spans"] += int(is_any(batch["kind"], "span").sum())
        filled["spans or totals"] += int(is_any(batch["kind"], "span", "total").sum())
        for _, whole, own in MEASURES:
            filled["holders"] += pc.greater(batch[whole], batch[own]).true_count
    return filled["rows"], +filled


def _in_protobuf(filled: Counter[str]) -> frozenset[str]:
    """A column that is all null counts as absent, unless the self times show that no row has a parent."""
    is_flat = filled.keys() & {"self_ns", "self_cycles"} and not filled["holders"]
    return frozenset([*filled, *["parent_id"] * bool(is_flat)])


def _keyed(stored: Stored, filled: Counter[str]) -> Profile:
    """With row numbers if it has no ids. With no source ids, it is one source, or one for each rank."""
    profile = stored.profile
    if "id" in filled and "source_id" in filled:
        return profile
    listed = profile.header.sources
    whole = listed[0].id if len(listed) == 1 else None if listed else _content_id(stored)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        first, wanted = 0, pa.schema(map(schema_of(profile).field, columns))
        for batch in scan(profile, [*columns, "rank"]):
            made = dict(zip(batch.schema.names, batch.columns, strict=True))
            if "id" not in filled:
                made["id"] = pa.array(np.arange(first, first + batch.num_rows, dtype=np.int64))
            if "source_id" not in filled:
                ranks, codes = np.unique(integers(batch["rank"]), return_inverse=True)
                names = [whole if listed or rank == NULL else f"{whole}-{rank}" for rank in ranks.tolist()]
                made["source_id"] = labels(codes, names)
            first += batch.num_rows
            yield compact_batch(made, batch.num_rows, wanted)

    return derive(profile, scanner=scanner, counted=True)


def _content_id(stored: Stored) -> str:
    digest = xxhash.xxh3_64()
    for chunk in stored.file.chunks():
        digest.update(chunk)
    return digest.hexdigest()
