"""Rule files, and the group that they give each record."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.summary import names
from spanfold.analysis.summary.labels import Labels
from spanfold.analysis.summary.records import Records
from spanfold.errors import SpanfoldError
from spanfold.model.arrays import Ints, Mask
from spanfold.readers.input import Input
from spanfold.readers.csv_table import find_table
from spanfold.support.files import open_input

Groups = str | os.PathLike[str] | Mapping[str, Sequence[str]]

_Patterns = dict[str, list[str]]
_LARGEST_FILE = 1 << 20
# These are named after files, classes and counters, which say little about the work inside them.
_UNMATCHED_ROLES = ("function", "module", "step", "layer")


@dataclass(frozen=True)
class Rules:
    """Patterns by group. With `predicted` it is a map, which has other patterns for predictions."""

    patterns: _Patterns
    predicted: _Patterns | None = None
    built_in: bool = False

    @property
    def rest(self) -> str:
        return "other" if "other" in self.patterns else "others"


@cache
def built_in() -> Rules:
    text = resources.files(__package__).joinpath("groups.toml").read_bytes()
    return Rules(msgspec.toml.decode(text, type=_Patterns), built_in=True)


def load(groups: Groups | None) -> Rules:
    if groups is None:
        return built_in()
    name = "groups" if isinstance(groups, Mapping) else os.fspath(groups)
    try:
        if isinstance(groups, Mapping):
            return Rules(msgspec.convert(groups, _Patterns))
        with open_input(name) as stream:
            source = Input(name, stream)
            text = source.text(_LARGEST_FILE).lstrip("\ufeff")
        if name.lower().endswith(".csv"):
            return _map(source, text)
        decode = msgspec.json.decode if text.lstrip().startswith("{") else msgspec.toml.decode
        return Rules(decode(text, type=_Patterns))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SpanfoldError(
            f'{name}: {error}; give each group a list of patterns, such as attention = ["*attn*"]'
        ) from error


def _map(source: Input, text: str) -> Rules:
    table = find_table(text, ("group", "predicted", "measured"))
    if table is None:
        raise source.error("a CSV map needs the columns group, predicted and measured; add that header")
    sides: dict[str, _Patterns] = {"measured": {}, "predicted": {}}
    for line, row in table.rows(text, source):
        if not row.get("group"):
            raise source.error("the row has no group; name one", f"line {line}")
        for side, patterns in sides.items():
            patterns.setdefault(row["group"], []).extend(filter(None, [row.get(side)]))
    return Rules(sides["measured"], sides["predicted"])


def matches(labels: Labels, patterns: Sequence[str]) -> Mask:
    """For each of the labels' texts, whether any pattern matches it."""
    import pyarrow.compute as pc

    found = np.zeros(len(labels.texts), np.bool_)
    texts = pa.array(labels.texts, pa.string())
    for first in range(0, len(patterns), 100):  # RE2 limits the size of an expression
        globs = (".*".join(map(_literal, each.split("*"))) for each in patterns[first : first + 100])
        hits = pc.match_substring_regex(texts, f"(?is)^(?:{'|'.join(globs)})$")
        found |= hits.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def _literal(text: str) -> str:
    return re.sub(r"[^\w]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)


def _first_match(spellings: Sequence[Labels], patterns: _Patterns, order: int = 1) -> Ints:
    """The position of the first group (or the last, with `order` -1) that matches each row, or -1."""
    best = np.full(len(spellings[0].codes), len(patterns), np.int32)
    for labels in spellings:
        first = np.full(len(labels.texts), len(patterns), np.int32)
        for position, each in reversed(list(enumerate(list(patterns.values())[::order]))):
            first[matches(labels, each)] = position
        best = np.minimum(best, first[labels.codes])
    return np.append(np.arange(len(patterns))[::order], -1)[best]


def group_names(records: Records, rules: Rules, token: str | None) -> Labels:
    bare = names.without_layers(records, token)
    spellings = [records.labels("name"), bare, records.labels("op")]
    patterns = rules.patterns
    if rules.predicted is not None and records.labels("basis").among("predicted").any():
        patterns = rules.predicted
    if not rules.built_in and any("/" in each for listed in patterns.values() for each in listed):
        spellings.append(names.path_names(records))
    group = _first_match(spellings, patterns)
    if rules.built_in:
        group[records.role.among(*_UNMATCHED_ROLES)] = -1
    owner = records.owner(group >= 0)
    found = Labels.of(np.where(owner < 0, -1, group[owner]), [*patterns, rules.rest])
    if rules.predicted is None:
        return found
    last = _first_match(spellings, patterns, -1)
    for row in np.flatnonzero(last != group)[:1].tolist():
        raise SpanfoldError(
            f"{bare.texts[bare.codes[row]]!r} is in both {list(patterns)[group[row]]!r} and "
            f"{list(patterns)[last[row]]!r} of the map; narrow a pattern so that it counts once"
        )
    return found.replace(owner < 0, bare)
