"""Labels: what a user says of a run, such as its commit."""

import json
from collections.abc import Mapping

import xxhash
from msgspec.structs import replace

from spanfold.edit.merge import with_sources
from spanfold.errors import SpanfoldError
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.producers.facts import labels_of

Labels = Mapping[str, str | int | float]


def labelled(profile: Profile, labels: Labels | None) -> Profile:
    """Each source with `labels` added to its own. Equal content under other labels has another id."""
    if not (added := as_text(labels)):
        return profile
    sources = {source.id: _relabelled(source, added) for source in profile.header.sources}
    if len({source.id for source in sources.values()}) < len(sources):
        raise SpanfoldError("two runs differ only in labels that would be replaced; choose one with --where")
    return with_sources(profile, sources)


def as_text(labels: Labels | None) -> dict[str, str]:
    if not isinstance(labels, Mapping | None):
        raise SpanfoldError(f"the labels {labels!r} are not a dict; give them as in {{'commit': 'abc123'}}")
    for key, value in (labels or {}).items():
        if not (key and isinstance(key, str) and isinstance(value, str | int | float)):
            raise SpanfoldError(f"the label {key!r} is {value!r}; give it a name, and a text or a number")
    return {_text(key): _text(value) for key, value in (labels or {}).items()}


def unlabelled_id(source: Source) -> str:
    return source.id.replace(_suffix(source.labels), "")


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()


def _relabelled(source: Source, added: dict[str, str]) -> Source:
    text = json.dumps(labels_of(source) | added, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return replace(source, id=unlabelled_id(source) + _suffix(text), labels=text)


def _suffix(labels: str) -> str:
    return f"-{xxhash.xxh3_64_hexdigest(labels.encode())}"
