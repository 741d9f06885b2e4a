"""pprof: call stacks with a sample type for each measure, labelled by rank, step, process and thread."""

import functools
from typing import BinaryIO

import numpy as np

from spanfold.model.profile import Profile
from spanfold.writers import pprof_pb2
from spanfold.writers.measures import chosen
from spanfold.writers.stacks import TAGS, Stacks

_UNITS = {"ns": "nanoseconds", "calls": "count"}
_RULES = (
    "Written by spanfold. Sample types are never added to each other, and calls are meaningful only flat.",
    "Records that restate or overlap others are left out.",
)
_SAMPLES_AT_ONCE = 1 << 12


class _Numbers(dict[str, int]):
    """Numbers each text on first use."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


def write(profile: Profile, sink: BinaryIO, measure: str | None = None) -> None:
    """Messages that follow one another are read as one, so the samples are never all in memory."""
    stacks = Stacks(profile, tagged=True)
    main = chosen(stacks.measures, measure)
    # A viewer that ignores the default shows the last.
    measures = [*(each for each in stacks.measures if each is not main), main]
    strings, functions = _Numbers({"": 0}), _Numbers({"": 0})
    opening = pprof_pb2.Profile(comments=[strings[each] for each in _RULES], strings=list(strings))
    sink.write(opening.SerializeToString())

    @functools.cache
    def labels(tags: tuple[str | None, ...]) -> list[pprof_pb2.Label]:
        pairs = zip(TAGS, tags, strict=True)
        return [pprof_pb2.Label(key=strings[key], text=strings[text]) for key, text in pairs if text]

    for first in range(0, len(stacks.leaves), _SAMPLES_AT_ONCE):
        stop, message = first + _SAMPLES_AT_ONCE, pprof_pb2.Profile()
        values = np.zeros((_SAMPLES_AT_ONCE, len(measures)), np.int64)
        for column, each in enumerate(measures):
            part = slice(*np.searchsorted(each.rows, [first, stop]))
            values[each.rows[part] - first, column] = each.amounts[part]
        for sample, amounts in enumerate(values.tolist(), first):
            if any(amounts):
                ids = map(functions.__getitem__, stacks.names(stacks.leaves[sample]))
                message.samples.add(location_ids=ids, values=amounts, labels=labels(stacks.tags[sample]))
        sink.write(message.SerializeToString())

    ending = pprof_pb2.Profile(default_sample_type=strings[main.name])
    for each in measures:
        ending.sample_types.add(name=strings[each.name], unit=strings[_UNITS.get(each.unit, each.unit)])
    for name, number in list(functions.items())[1:]:
        ending.functions.add(id=number, name=strings[name])
        ending.locations.add(id=number).lines.add(function_id=number)
    ending.strings.extend(list(strings)[len(opening.strings) :])
    sink.write(ending.SerializeToString())
