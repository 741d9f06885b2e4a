"""Chooses sources by their labels, their facts or their run."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from spanfold.edit.merge import with_sources
from spanfold.errors import SpanfoldError
from spanfold.model.header import Source
from spanfold.model.profile import Profile
from spanfold.producers.facts import Facts, facts, labels_of
from spanfold.producers.runs import file_of, folder_of, runs
from spanfold.support.text import listed

# For each key, the value that a source must have, or several of which it must have one.
Where = Mapping[str, object]

# The end of a run's name that only the other sources can explain.
_AMONG_OTHERS = re.compile(r"( and \d+ more| \(\d+\))$")


class NothingChosenError(SpanfoldError):
    """No source is wanted."""


def chosen(profile: Profile, where: Where | None) -> Profile:
    """The profile of the sources that `where` describes. That there is none is an error."""
    if not where:
        return profile
    choice, sources = Choice(where), profile.header.sources
    names = runs(profile) if choice.needs_all else {}
    kept = {source.id: source for source in sources if choice.wants(source, names.get(source.id))}
    if not kept:
        raise choice.refusal()
    return profile if len(kept) == len(sources) else with_sources(profile, kept)


class Choice:
    """Judges sources, and remembers the values that it met, so that a refusal can list them."""

    def __init__(self, where: Where) -> None:
        if not isinstance(where, Mapping):
            raise SpanfoldError(f"where={where!r} is not a dict; give it as in {{'commit': 'abc123'}}")
        self._wanted = {key: _texts(value) for key, value in where.items()}
        self.needs_all = any(map(_AMONG_OTHERS.search, self._wanted.get("run", ())))
        self._met: dict[str, dict[str, None]] = {}

    def wants(self, source: Source, run: str | None = None, *, is_read: bool = True) -> bool:
        """A label is compared exactly, and comes before a fact of its name, for which `*` is any text.

        A source that is not read yet has only a name, and is wanted if its facts could make it so.
        """
        labels = labels_of(source)
        described = {"run": run or folder_of(source) or file_of(source)} | facts(source)._asdict()
        values = {key: str(value) for key, value in (described | labels).items() if value not in (None, "")}
        for key, value in values.items():
            self._met.setdefault(key, {})[value] = None

        def has(key: str, wanted: str) -> bool:
            if key in labels:
                return labels[key] == wanted
            if key == "run":
                return _is_like(wanted, [run, folder_of(source), file_of(source)])
            return _is_like(wanted, [values.get(key)]) or (not is_read and key in Facts._fields)

        return all(any(has(key, each) for each in wanted) for key, wanted in self._wanted.items())

    def refusal(self) -> NothingChosenError:
        asked = " and ".join(f"{key}={' or '.join(wanted)}" for key, wanted in self._wanted.items())
        known = [f"{key} is {listed(list(self._met[key]))}" for key in self._wanted if key in self._met]
        if unknown := [key for key in self._wanted if key not in self._met]:
            known = [f"none has a label or fact {unknown[0]!r}; they have {', '.join(self._met) or 'none'}"]
        return NothingChosenError(f"no run has {asked}; {'; '.join(known)}")


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
    return [str(each) for each in values]


def _is_like(wanted: str, values: Sequence[str | None]) -> bool:
    return any(value == wanted or fnmatchcase(value, wanted) for value in values if value)
