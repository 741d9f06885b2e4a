"""Prefill and decode. A record says which it is by its name, and counts its tokens in `tokens`."""

import re
from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import NULL, Ints
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records
from spanfold.trees.walks import nearest

PREFILL, DECODE, MIXED = "prefill", "decode", "mixed"
ROLES = ("step", "stage", "annotation")

_ALIASES = {
    **dict.fromkeys(("prompt eval", "time-to-first-token"), PREFILL),
    **dict.fromkeys(("eval", "generation eval", "token-generation-time"), DECODE),
}
_OWN = re.compile(rf"({PREFILL}|{DECODE}|{MIXED})(?:_\d+|( .+))?", re.DOTALL)
_VLLM = re.compile(
    r"execute_(?:\d+_)?context_\d+\((?:sq)?(\d{1,12})\w*\)_generation_\d+\((?:sq)?(\d{1,12})\w*\)"
)
_SGLANG = re.compile(r"step\[([A-Z_]+) bs=(\d{1,12})(?: toks=(\d{1,12}))?[^]]*\]")


class Said(NamedTuple):
    """What a name says. Records of one `kind` do like work: it is the phase, and any detail after it."""

    phase: str | None = None
    kind: str | None = None
    tokens: int = int(NULL)


def said(name: str, is_total: bool) -> Said:
    if own := _OWN.fullmatch(name):
        return Said(own[1], own[1] + (own[2] or ""))
    if server := _VLLM.fullmatch(name):
        prompt, generated = int(server[1]), int(server[2])
        phase = MIXED if prompt and generated else PREFILL if prompt else DECODE
        return Said(phase, phase, prompt + generated)
    if server := _SGLANG.fullmatch(name):
        known = {"EXTEND": PREFILL, "DECODE": DECODE, "MIXED": MIXED}.get(server[1])
        tokens = int(server[3] or server[2]) if server[3] or known == DECODE else int(NULL)
        return Said(known, known or server[1].lower(), tokens)
    alias = _ALIASES.get(name) if is_total else None  # a range called `eval` is a validation pass
    return Said(alias, alias)


class Phases(NamedTuple):
    """For each record, what it says of itself; nothing is inherited."""

    phase: Labels
    kind: Labels
    tokens: Ints


def phases(records: Records) -> Phases:
    name, tokens = records.labels("name"), records.numbers("tokens")
    rows = np.flatnonzero(records.role.among(*ROLES, None))
    distinct, which = np.unique(
        name.codes[rows].astype(np.int64) * 2 + ~records.span[rows], return_inverse=True
    )
    found = [said(name.texts[each // 2] or "", each % 2 == 1) for each in distinct.tolist()]
    found += [Said(PREFILL, PREFILL), Said()]
    codes = np.full(len(records), -1, np.int32)
    codes[rows] = which
    # Format 1.0's recordings of llama.cpp call every step `decode`, after the function that runs it.
    called = rows[records.span[rows] & (tokens[rows] > 1) & name.take(rows).among(DECODE)]
    codes[called[records.take(called).producer.among("ggml")]] = -2
    stated = np.array([each.tokens for each in found])
    return Phases(
        Labels.of(codes, (each.phase for each in found)),
        Labels.of(codes, (each.kind for each in found)),
        np.where(tokens == NULL, stated[codes], tokens) if (stated != NULL).any() else tokens,
    )


def inherited(records: Records) -> Labels:
    """Each record's own phase or else its closest ancestor's; `mixed` for one that holds other phases."""
    phase = phases(records).phase
    holds = np.zeros(len(records) + 1, np.bool_)
    above = records.parent[phase.present]
    while len(above := above[(above >= 0) & ~holds[above]]):
        holds[above] = True
        above = records.parent[above]
    return phase.take(nearest(records.parent, phase.present)).replace(holds[:-1] & ~phase.present, MIXED)
