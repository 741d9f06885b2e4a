"""Gives totals and cycle-timed records the times and tracks that a trace viewer needs.

`needs_layout` finds out whether there is anything to do, `order` makes sure that trees come depth first,
`layout` places each record on one of `lanes` by its `scales`, and `drawing` is the result.
"""

from spanfold.model.profile import Profile
from spanfold.writers.flame.needs_layout import survey


def draw(profile: Profile, clock_mhz: float | None = None) -> Profile:
    """`profile` as spans that can be drawn. One that came wholly from Chrome traces is returned as it is."""
    found = survey(profile)
    if not found.has_own_rows:
        return profile
    from spanfold.writers.flame.layout import lay_out
    from spanfold.writers.flame.order import depth_first
    from spanfold.writers.flame.scales import Scales

    ordered = depth_first(profile) if found.has_totals else profile
    return lay_out(ordered, Scales(profile, clock_mhz), found.origin)
