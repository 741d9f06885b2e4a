"""Gives totals and cycle-timed records the times and tracks that a trace viewer needs.

`needs_layout` finds out whether there is anything to do, `order` finds the trees of totals, `layout` places
them on `lanes` by their `scales`, and `drawing` is the result.
"""

from spanfold.model.profile import Profile, scan
from spanfold.writers.flame.needs_layout import COLUMNS, is_moved


def draw(profile: Profile, clock_mhz: float | None = None) -> Profile:
    """`profile` as spans that can be drawn. A timeline is returned as it is."""
    if not any(is_moved(batch).any() for batch in scan(profile, COLUMNS)):
        return profile
    from spanfold.writers.flame.drawing import Drawing

    return Drawing(profile, clock_mhz)
