"""The options that choose what an analysis sees of a profile."""

from spanfold.edit.cut import Numbers, cut
from spanfold.model.profile import Profile


def scoped(
    profile: Profile,
    *,
    steps: Numbers | None = None,
    step_span: str | None = None,
    capture: Profile | None = None,
    strict: bool = False,
) -> Profile:
    """`profile` joined to `capture`, with the spans called `step_span` as steps, and only the `steps`."""
    if capture is not None:
        from spanfold.edit.graphs.join import join_capture

        profile = join_capture(profile, capture, strict=strict)
    if step_span is not None:
        from spanfold.edit.marking import with_steps

        profile = with_steps(profile, step_span)
    return profile if steps is None else cut(profile, steps=steps)
