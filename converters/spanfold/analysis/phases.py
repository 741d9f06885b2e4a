"""Prefill and decode. A record says which it is by its name, and counts its tokens in `tokens`."""

from typing import NamedTuple

import numpy as np

from spanfold.model.arrays import NULL, Ints
from spanfold.model.forest import nearest
from spanfold.producers.steps import DECODE as DECODE
from spanfold.producers.steps import MIXED as MIXED
from spanfold.producers.steps import PREFILL as PREFILL
from spanfold.producers.steps import StepName, meaning
from spanfold.trees.labels import Labels
from spanfold.trees.records import Records

ROLES = ("step", "stage", "annotation")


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
    found = [meaning(name.texts[each // 2] or "", each % 2 == 1) for each in distinct.tolist()]
    found += [StepName(PREFILL, PREFILL), StepName()]
    codes = np.full(len(records), -1, np.int32)
    codes[rows] = which
    # Format 1.0's recordings of llama.cpp call every step `decode`, after the function that runs it.
    called = rows[records.span[rows] & (tokens[rows] > 1) & name.take(rows).among(DECODE)]
    codes[called[records.take(called).producer.among("ggml")]] = -2
    stated = np.array([NULL if each.tokens is None else each.tokens for each in found])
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
