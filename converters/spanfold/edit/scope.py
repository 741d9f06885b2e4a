"""The options that choose what an analysis sees of a profile."""

from spanfold.edit.cut import Names, Numbers, cut
from spanfold.edit.generation import with_generation_steps
from spanfold.edit.marking import with_steps, with_steps_from
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile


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
    return profile if steps is None and tracks is None else cut(profile, steps=steps, tracks=tracks)
