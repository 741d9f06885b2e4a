"""What to call a record: without what changes from run to run, or by its operator or layer."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from spanfold.analysis import phases
from spanfold.edit.graphs.captured import captured
from spanfold.model.arrays import NULL, Ints, Mask
from spanfold.model.columns import DEVICE_WORK
from spanfold.producers.steps import without_number
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records
from spanfold.trees.walks import paths

NO_OPERATOR, BEFORE = "(no operator)", "(launched before the recording)"

_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}\b")
_NUMBER = re.compile(r"\d+")
_LAYER = re.compile(
    r"(?<![a-z])(?:layers?|blocks?|blk)[._/ ]\d{1,9}(?![a-z\d])[._/]?|-\d{1,9}(?= \(|$)", re.I
)
_SUFFIX = re.compile(r"(?<=-)\d{1,9}(?= \(|$)")
_SEPARATORS = "._/ "
_LONGEST_PATH = 600


def stable_names(records: Records, merge_layers: bool = False) -> Labels:
    """Names with `*` for addresses and step numbers, and if asked for the numbers of layers."""
    name = records.labels("name")
    if "0x" in "".join(filter(None, name.texts)):
        name = name.map(lambda text: _ADDRESS.sub("0x*", text) if "0x" in text else text)
    name = name.change(records.role.among("step", "annotation", None), without_number)
    if (called_decode := name.among(phases.DECODE)).any():
        name = name.replace(
            called_decode & phases.phases(records).phase.among(phases.PREFILL), phases.PREFILL
        )
    if merge_layers:
        name = name.change(records.role.among("layer"), partial(_NUMBER.sub, "*"))
    return name.replace(~name.present, "(no name)")


def _token(token: str) -> re.Pattern[str]:
    return re.compile(re.escape(token) + r"(\d{1,9})(?!\d)[._/]?")


def merged_layers(records: Records, token: str | None) -> Labels:
    """Stable names, with `*` for the number of a layer."""
    name = merged_suffixes(records, stable_names(records, merge_layers=True))
    return name.map(partial(re.compile(rf"(?<={re.escape(token)})\d+").sub, "*")) if token else name


def merged_suffixes(records: Records, name: Labels) -> Labels:
    """`Qcur-*` for `Qcur-3` in layer 3."""
    return name.change(records.numbers("layer") != NULL, partial(_SUFFIX.sub, "*"))


def no_layers(token: str | None) -> str:
    """The cause and the advice where no record has a layer."""
    if token:
        return f"no name has a number after {token!r}; check --layer-token"
    return "no record has a layer number; give the text before it with --layer-token"


def without_layers(records: Records, token: str | None) -> Labels:
    """`q_proj` for `_layer_3_q_proj`, and `Qcur` for `Qcur-3`."""

    def without(pattern: re.Pattern[str]) -> Labels:
        return name.map(
            lambda text: pattern.sub("", text, 1).strip(_SEPARATORS) if pattern.search(text) else None
        )

    name = stable_names(records, merge_layers=True)
    numbered = np.True_ if token else records.numbers("layer") != NULL
    if not numbered.any():
        return name
    bare = without(_token(token) if token else _LAYER)
    return name.replace(numbered & ~bare.among(None, ""), bare)


def layers(records: Records, token: str | None) -> Ints:
    """Each row's layer, or that of what encloses or launched it, or -1."""
    layer = np.maximum(records.numbers("layer"), -1)
    if token:
        name, pattern = records.labels("name"), _token(token)

        def number(*texts: str | None) -> int:
            return next((int(match[1]) for text in texts if (match := pattern.search(text or ""))), -1)

        named = np.array(list(map(number, name.texts)))[name.codes]
        rows, code, calls = captured(records)
        in_graph = np.array([number(*(each.name for each in call.modules[::-1])) for call in calls], np.int64)
        named[rows] = np.where(named[rows] >= 0, named[rows], in_graph[code])
        layer = np.where(named >= 0, named, layer)
    owner = records.owner(layer >= 0)
    return np.where(owner < 0, -1, layer[owner])


class Operators(NamedTuple):
    """The operator that each call path is charged to, and the path of its `owner`."""

    name: Labels
    owner: Ints
    # It is an operator's call, or work that makes one up.
    is_call: Mask
    is_operator: Mask
    # Work or a stage with no operator, which stands for itself.
    is_alone: Mask
    # An operator inside a graph has no record of its own, and the first work that it launched stands for it.
    in_graph: Mask


def operators(records: Records, token: str | None) -> Operators:
    """Where a cut has dropped the operator, `launch_op` still names it, but its calls are unknown."""
    op, rows = records.labels("op"), np.arange(records.count, dtype=np.int32)
    is_work, is_operator = records.role.among(*DEVICE_WORK), op.present | records.role.among("operator")
    owner = records.owner(is_operator)
    alone = (owner < 0) & (is_work | records.role.among("stage", None))
    owner[alone] = rows[alone]
    name = without_layers(records, token).replace(op.present, op).take(owner)
    calls, in_graph = (owner == rows) | (is_work & (records.parent < 0)), np.zeros(records.count, np.bool_)
    if is_work.any():
        stated, found = records.labels("launch_op"), records.labels("name").take(owner)
        differs = (found.replace(stated.present, stated).codes != found.codes) & ~op.take(owner).present
        replayed, first = captured(records).operator_rows(records)
        owner[replayed], in_graph[replayed] = first, True
        calls, differs = (calls & ~differs) | in_graph, differs | in_graph
        name = name.replace(differs, stated).replace(
            alone & ~differs & records.column("before_recording"), BEFORE
        )
    return Operators(name.replace(owner < 0, NO_OPERATOR), owner, calls, is_operator, alone, in_graph)


def shapes(records: Records, owner: Ints) -> Labels:
    """The shapes of each row's operator, given the `owner` from `operators`."""
    stated = records.labels("launch_shape")
    own = records.labels("op").present & records.labels("shape").present
    return records.labels("shape").take(owner).replace(stated.present & ~own, stated)


def path_names(records: Records) -> Labels:
    """Names joined by `/` from the root. The start of a very long path is replaced by its hash."""
    from xxhash import xxh3_64_hexdigest

    name = stable_names(records)
    merged = paths(records.parent, name.codes)
    texts: list[str] = []
    for above, last in zip(merged.parent.tolist(), name.take(merged.example).tolist(), strict=True):
        text = f"{texts[above]}/{last}" if above >= 0 else str(last)
        if len(text) > _LONGEST_PATH and above >= 0:
            text = f"{xxh3_64_hexdigest(text.encode())}…{text[-_LONGEST_PATH // 2 :]}"
        texts.append(text)
    return Labels.of(merged.of_row, texts)
