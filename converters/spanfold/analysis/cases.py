"""What tells the cases of one source from those of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow as pa

from spanfold.model.header import Source
from spanfold.producers.facts import Facts, facts, labels_of
from spanfold.producers.steps import TORCH_PRODUCERS

_SETTING = re.compile(r"(\w+)=(.*?)(?= \w+=|$)")
_VARIANTS = pa.schema([("source_id", pa.string()), ("variant", pa.string())])


def family(producer: str) -> str:
    """PyTorch's profiler is one producer, whether its trace was a file or live."""
    return TORCH_PRODUCERS[0] if producer in TORCH_PRODUCERS else producer


def settings(found: Facts) -> dict[str, str]:
    return dict(_SETTING.findall(found.settings or ""))


def _traits(source: Source, labels: Sequence[str]) -> dict[str, str | None]:
    """What ran, on what and how. Its build is no trait: that is what a comparison is about."""
    found = facts(source)
    size = f"world size {found.world_size}" if found.world_size else None
    own = {key: f"{key}={value}" for key, value in settings(found).items()}
    own |= {f"label {key}": f"{key}={value}" for key, value in labels_of(source).items() if key in labels}
    return {"model": found.model, "device": found.device, "world size": size, **own}


def naming_labels(*sides: Sequence[Source]) -> list[str]:
    """The labels that say what ran, as `bench=bert` or `batch=32` do, and not where or for which time."""
    stated = [[labels_of(each) for each in side] for side in sides]
    found, counts = [], Counter(key for side in stated for each in side for key in each)
    for key in {key for key in counts if counts[key] == sum(map(len, sides))} - {"host", "rank"}:
        fewer, more = sorted(({each[key] for each in side} for side in stated), key=len)
        numbers = sorted(int(re.sub(r"\D", "", value)[-18:] or -1) for value in more)
        are_repeats = numbers[0] >= 0 and numbers == list(range(numbers[0], numbers[0] + len(more)))
        # A side with only some of the dates or commits is no side that lacks a benchmark.
        if len(more) > 1 and not are_repeats and (fewer == more or (fewer <= more and numbers[0] < 0)):
            found.append(key)
    return found


def variants(*sides: Sequence[Source], labels: Sequence[str] = ()) -> list[pa.Table]:
    """For each side, each source's `variant`: those of its traits in which the sources of some side differ.

    What differs only between the sides, as when a setting is tried, leaves their cases the same.
    The `labels` of these keys are traits too.
    """
    known = [{each.id: (family(each.producer), _traits(each, labels)) for each in side} for side in sides]
    telling = set[tuple[str, str]]()
    for side in known:
        by_producer = defaultdict(list)
        for producer, own in side.values():
            by_producer[producer].append(own)
        for producer, peers in by_producer.items():
            keys = {key for own in peers for key in own}
            telling |= {(producer, key) for key in keys if len({own.get(key) for own in peers}) > 1}
    several = any(len({producer for producer, _ in side.values()}) > 1 for side in known)

    def variant(producer: str, own: dict[str, str | None]) -> str | None:
        words = [producer * several, *(text for key, text in own.items() if (producer, key) in telling)]
        return ", ".join(filter(None, words)) or None

    rows = ([{"source_id": id, "variant": variant(*each)} for id, each in side.items()] for side in known)
    return [pa.Table.from_pylist(each, _VARIANTS) for each in rows]
