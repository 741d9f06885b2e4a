"""A profile's steps, stages and totals, with what their ancestors say of them."""

import numpy as np
import pyarrow as pa

from spanfold.analysis import phases
from spanfold.model.arrays import NULL, Mask, is_any, nullable
from spanfold.model.forest import nearest
from spanfold.model.profile import Profile
from spanfold.model.tracks import DERIVED_STEPS
from spanfold.producers.steps import MIXED
from spanfold.trees.labels import classes
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records, load
from spanfold.trees.walks import at

_KEPT = (
    *("source_id", "rank", "id", "step", "name", "basis", "lane", "layer", "calls"),
    *("start_ns", "duration_ns", "cycles", "cost", "cost_unit", "counted_ns", "counted_cycles"),
)


def _wanted(batch: pa.RecordBatch) -> Mask:
    spans = is_any(batch["kind"], "span") & is_any(batch["role"], *phases.ROLES)
    return spans | is_any(batch["kind"], "total")


def outline(profile: Profile) -> pa.Table:
    """The stored columns in `_KEPT`, and:

    is_step        It is a step, and is in no other.
    step_id        The id of the step that it is or is in. Spans that share a number are one step.
    from_marker    It is a step that runs from one marker to the next.
    restates       Its time is counted elsewhere.
    phase, detail  What its name says, as `decode` and `decode tg128`.
    is_stage       It is the outermost record to have a phase, and is no step.
    is_mixed       It holds records of several phases.
    counts_tokens  It is the outermost record that has `tokens`.
    """
    records = load(
        profile, (*_KEPT, "parent_id", "relation", "tokens", "thread"), Rows(_wanted, ("kind", "role"))
    )
    named, restates = phases.phases(records), records.uncounted.present
    is_mixed = phases.inherited(records).among(MIXED)
    is_step = records.role.among("step")
    source = records.labels("source_id").codes
    # Steps that restate others are left out, but for a request that overlaps timed graphs and holds stages.
    has_own = np.isin(source, source[is_step & ~restates])
    is_step = _outermost(records, is_step & ~(has_own & restates & (records.span | ~is_mixed)))

    restates &= ~(is_step & records.span)  # steps that were derived are drawn over the rest

    step = nearest(records.parent, is_step)
    numbered = np.flatnonzero(records.has("step") & records.has("start_ns") & records.has("duration_ns"))
    numbered = numbered[np.argsort(~is_step[numbered], kind="stable")]
    number, first = classes(source[numbered], records.numbers("step")[numbered])
    step[numbered] = np.where(is_step[numbered[first]], numbered[first], -1)[number]

    return pa.table(
        {name: records.arrow(name) for name in _KEPT}
        | {
            "is_span": records.span,
            "is_step": is_step,
            "step_id": nullable(at(records.numbers("id"), step, NULL)),
            "from_marker": records.labels("thread").among(DERIVED_STEPS) & ~named.phase.present,
            "restates": restates,
            "phase": named.phase.arrow(),
            "detail": named.kind.arrow(),
            "tokens": nullable(np.where(named.tokens > 0, named.tokens, NULL)),
            "is_stage": _outermost(records, named.phase.present) & ~is_step & ~(records.span & restates),
            "is_mixed": is_mixed,
            "counts_tokens": _outermost(records, (records.numbers("tokens") > 0) & ~restates),
        }
    )


def _outermost(records: Records, wanted: Mask) -> Mask:
    return np.asarray(wanted & (at(nearest(records.parent, wanted), records.parent) < 0))
