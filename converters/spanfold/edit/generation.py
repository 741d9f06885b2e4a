"""Finds the prefill and decode steps in a PyTorch trace of Hugging Face's `generate`.

A step is a pass through the model and the choice of a token after it. Python frames show where a pass begins,
or else the lookup of its tokens does:

    embedding [2, 7] ... argmax [2, V]    embedding [2, 1] ... argmax [2, V]    embedding [2, 1] ...
    prefill, 14 tokens                    decode, 2 tokens                      decode, 2 tokens
"""

from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from math import prod

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.edit.marking import Stretches, marked, outermost
from spanfold.model.arrays import INT64_MAX, Ints, Mask, is_any, run_starts, valid
from spanfold.model.forest import nearest
from spanfold.model.profile import Profile, scan
from spanfold.producers import steps
from spanfold.producers.calls import Dims, lengths
from spanfold.trees.labels import split
from spanfold.trees.records import Records

# The first row, the end, the phase and the tokens.
_Step = tuple[int, int, str, int | None]


def with_generation_steps(profile: Profile) -> Profile:
    """`profile` with those steps, if it has them and no others."""
    if not any(each.producer in steps.TORCH_PRODUCERS for each in profile.header.sources):
        return profile
    generates = False
    for batch in scan(profile, ["step", "name", "shape"]):
        if valid(batch["step"]).any():
            return profile
        generates = generates or _may_generate(batch)
    return marked(profile, _stretches)[0] if generates else profile


def _may_generate(batch: pa.RecordBatch) -> bool:
    """A quick look for a frame of a pass, or for the lookup of one token."""
    shapes = batch["shape"].filter(is_any(batch["name"], steps.TOKEN_LOOKUP)).unique().to_pylist()
    frames = pc.match_substring_regex(batch["name"].dictionary, steps.GENERATE_FRAMES["pass"].pattern)
    return bool(pc.any(frames).as_py()) or any(_tensors(each)[1][1:] == [1] for each in shapes)


def _stretches(records: Records) -> Stretches:
    name, start = records.labels("name"), records.numbers("start_ns")
    frames = {each: name.where(rule.search) for each, rule in steps.GENERATE_FRAMES.items()}
    call = nearest(records.parent, frames["generate"])
    in_prefill = nearest(records.parent, frames["prefill"]) >= 0
    wanted = name.among(steps.TOKEN_LOOKUP, *steps.TOKEN_CHOICES) | (frames["pass"] & (call >= 0))
    rows = np.flatnonzero(wanted & (records.numbers("duration_ns", -1) >= 0) & ~frames["assisted"].any())
    rows = rows[np.argsort(start[rows], kind="stable")]
    found = []
    for own in map(rows.take, split(records.numbers("track_id", -1)[rows] + 1)):
        # A model's own frame may hold the general one.
        thread, passes = _Thread(records, own), outermost(records, own[frames["pass"][own]])
        found += thread.by_frames(passes, call, in_prefill) if len(passes) else thread.by_shapes()
    found.sort(key=lambda step: start[step[0]])
    first, end, phases, tokens = zip(*found, strict=True) if found else ((),) * 4
    origin = "the passes of generate"
    return Stretches(np.array(first, np.int64), np.array(end, np.int64), list(phases), list(tokens), origin)


class _Thread:
    """The lookups and choices on one thread, in order of start."""

    def __init__(self, records: Records, rows: Ints) -> None:
        self._start, self._length = records.numbers("start_ns"), records.numbers("duration_ns")
        name, shape = records.labels("name").take(rows), records.labels("shape").take(rows)
        self._shapes = dict(zip(rows.tolist(), map(_tensors, shape.tolist()), strict=True))
        # A choice is among a row of scores for each sequence, and a lookup is in a table of as many words.
        choices = rows[name.among(*steps.TOKEN_CHOICES)].tolist()
        self._choices = np.array([row for row in choices if len(self._shapes[row][0]) in (0, 2)], np.int64)
        words = {size for row in self._choices.tolist() for size in self._shapes[row][0][1:]}
        lookups = ((row, *self._shapes[row]) for row in rows[name.among(steps.TOKEN_LOOKUP)].tolist())
        self._lookups = np.array(
            [row for row, table, ids in lookups if len(ids) == 2 and words.intersection(table[:1])], np.int64
        )

    def by_frames(self, frames: Ints, call: Ints, in_prefill: Mask) -> list[_Step]:
        """`call` is the frame of `generate` that each row is in."""
        ends = np.minimum(self._end(call[frames]), np.append(self._start[frames[1:]], INT64_MAX))
        lookups, choices = self._first(self._lookups, frames, ends), self._first(self._choices, frames, ends)
        found: list[_Step] = []
        for place, is_first in enumerate(run_starts(call[frames]) | in_prefill[frames]):
            ids = self._shapes[lookups[place]][1] if lookups[place] >= 0 else ()
            scores = self._shapes[choices[place]][0] if choices[place] >= 0 else ()
            if is_first and (not ids or ids[1] > 1):
                found.append((frames[place], ends[place], steps.PREFILL, prod(ids) if ids else None))
            else:
                found.append((frames[place], ends[place], steps.DECODE, scores[0] if scores else None))
        return found

    def by_shapes(self) -> list[_Step]:
        """Only several tokens followed by one make a prefill: any other pass may be an evaluation's."""
        rows = self._lookups
        ids = [self._shapes[row][1] for row in rows.tolist()]
        continued = [a[0] == b[0] and b[1] == 1 for a, b in pairwise(ids)] + [False]
        following = np.append(self._start[rows[1:]], INT64_MAX)[: len(rows)]
        found: list[_Step] = []
        prompted = False
        for place, choice in enumerate(self._first(self._choices, rows, following)):
            is_prompt = ids[place][1] > 1
            prompted = continued[place] if is_prompt else prompted
            if prompted and choice >= 0:
                end = following[place] if continued[place] else self._end(choice)
                phase = steps.PREFILL if is_prompt else steps.DECODE
                found.append((int(rows[place]), int(end), phase, prod(ids[place])))
        return found

    def _end(self, rows: Ints | int) -> Ints:
        return np.asarray(self._start[rows] + self._length[rows])

    def _first(self, among: Ints, rows: Ints, ends: Ints) -> list[int]:
        """For each of `rows`, the first of `among` that starts between its start and its end, or -1."""
        found = np.append(among, -1)[np.searchsorted(self._start[among], self._start[rows])]
        return list(np.where(self._start[found] < ends, found, -1).tolist())


@lru_cache(1024)
def _tensors(shape: str | None) -> tuple[Dims, Dims]:
    """The shapes of an operator's first two inputs."""
    with suppress(LookupError, TypeError, ValueError):
        first, second = map(lengths, [*orjson.loads(shape or ""), []][:2])
        return first, second
    return (), ()
