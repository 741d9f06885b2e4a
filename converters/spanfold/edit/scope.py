"""The options that choose what an analysis sees of a profile."""

from msgspec.structs import replace

from spanfold.edit.cut import Names, Numbers, cut
from spanfold.edit.generation import with_generation_steps
from spanfold.edit.marking import with_steps, with_steps_from
from spanfold.errors import SpanfoldError
from spanfold.model.arrays import is_any, valid
from spanfold.model.header import Notice
from spanfold.model.profile import Profile, derive, scan
from spanfold.producers.damage import DROPPED_BENCHMARK
from spanfold.producers.steps import without_number
from spanfold.support.text import listed


def scoped(
    profile: Profile,
    *,
    steps: Numbers | None = None,
    tracks: Names | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
    capture: Profile | None = None,
    strict: bool = False,
) -> Profile:
    """`profile` joined to `capture`, with the steps that `step_span` or `step_start` marks, and then cut.

    With neither, a trace of Hugging Face's `generate` that has no steps gets its prefill and decode steps.
    """
    if step_span is not None and step_start is not None:
        raise SpanfoldError("--step-span and --step-start both say what a step is; give only one")
    if capture is not None:
        from spanfold.edit.graphs.join import join_capture

        profile = join_capture(profile, capture, strict=strict)
    if step_span is not None:
        profile = with_steps(profile, step_span)
    elif step_start is not None:
        profile = with_steps_from(profile, step_start)
    else:
        profile = with_generation_steps(profile)
    if steps is None and tracks is None:
        return profile
    kept = cut(profile, steps=steps, tracks=tracks)
    if not (dropped := sorted(_benchmarks(profile) - _benchmarks(kept))):
        return kept
    notice = Notice(DROPPED_BENCHMARK, f"the steps chosen leave out all of {listed(dropped, 4)}")
    first, *rest = kept.header.sources
    sources = replace(first, warnings=(*first.warnings, notice)), *rest
    return derive(kept, header=replace(kept.header, sources=sources))


def _benchmarks(profile: Profile) -> set[str]:
    """A table of benchmarks numbers its rows as steps, so a cut that was meant for a warm-up can drop one."""
    found = set[str]()
    has_tables = any(not source.clock for source in profile.header.sources)
    for batch in scan(profile, ["kind", "role", "name", "calls"]) if has_tables else ():
        rows = batch.filter(
            is_any(batch["kind"], "total") & is_any(batch["role"], "step") & valid(batch["calls"])
        )
        found.update(map(without_number, rows["name"].unique().drop_null().to_pylist()))
    return found
