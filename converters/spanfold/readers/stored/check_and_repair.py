"""The one check on a stored file, after which writers and analyses may rely on the specification."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from msgspec.structs import replace

from spanfold.model.arrays import NULL, integers, labels
from spanfold.model.columns import compact_batch
from spanfold.model.complete import DERIVED, complete, in_order
from spanfold.model.header import Notice, Notices, Source
from spanfold.model.profile import Bounds, Profile, derive, known_rows, scan, schema_of
from spanfold.model.validation import LINKS, InvalidProfileError, header_problems, problems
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


def check_and_repair(stored: Stored, no_repair: bool) -> Profile:
    """The file's profile, completed and mended if it needs to be. Any other problem refuses it."""
    profile = _checked(stored, no_repair)
    if profile is stored.profile and stored.file.has_checksums and stored.counted:
        return profile
    return derive(profile, scanner=partial(scan, profile), rows=known_rows(profile))


def _checked(stored: Stored, no_repair: bool) -> Profile:
    header = stored.profile.header
    if stored.as_written and not no_repair and not header_problems(header):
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
    missing = [name for name in DERIVED if name not in (filled if bare else stored.columns)]
    placed = all(name in stored.columns for name in _PLACING) and filled.get("track_id", 0) == max(
        filled.get(name, 0) for name in _PLACING
    )
    if not (bare or missing or notices.all()) and placed and in_order(profile):
        return profile
    # Two tables with no header may be different parts of one source, which a merge tells by their metadata.
    table = _content_id(stored)
    like = Source(table, "table", metadata=msgspec.json.encode({"table": table}).decode())
    whole = complete(profile, missing, like, notices, ids_in_order=not bare)
    # A stored profile's warnings are old news, so one with new warnings does not count as stored.
    return Profile(
        whole.header, partial(scan, whole), schema=schema_of(whole), rows=rows, stored=not notices.all()
    )


def _census(profile: Profile) -> tuple[int, dict[str, int]]:
    """The number of rows, and of values in each column that has any, of those that may be left out."""
    rows, filled = 0, dict.fromkeys(("source_id", "id", *LINKS, *DERIVED, *_PLACING), 0)
    for batch in scan(profile, list(filled)):
        rows += batch.num_rows
        for name in filled:
            filled[name] += batch.num_rows - batch[name].null_count
    return rows, {name: count for name, count in filled.items() if count}


def _keyed(stored: Stored, filled: dict[str, int]) -> Profile:
    """With row numbers if it has no ids. With no source ids, it is one source, or one for each rank."""
    profile = stored.profile
    if "id" in filled and "source_id" in filled:
        return profile
    listed = profile.header.sources
    whole = listed[0].id if len(listed) == 1 else None if listed else _content_id(stored)

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        first, wanted = 0, pa.schema(map(schema_of(profile).field, columns))
        for batch in scan(profile, list(dict.fromkeys([*columns, "rank"]))):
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
