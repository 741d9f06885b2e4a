"""Keeps many profiles in one scratch file, in place of the buffers and files that each would hold."""

import copy
from collections.abc import Iterable, Iterator

from spanfold.model.columns import COMPACT
from spanfold.model.profile import Profile, inputs_of, is_stored, scan, schema_of
from spanfold.model.spool import Spool

# This many profiles are cheaper to hold than to copy.
HELD = 4


def spilled(profiles: Iterable[Profile]) -> Iterator[Profile]:
    """The same profiles. A stored one stays as it is, since its file can skip what a scan does not want."""
    spill = _Spill()
    for number, profile in enumerate(profiles):
        movable = isinstance(profile, Profile) and not is_stored(profile) and schema_of(profile) == COMPACT
        yield spill.put(profile) if movable and number >= HELD else profile


class _Spill(Spool):
    def put(self, profile: Profile) -> Profile:
        part = copy.copy(self)  # shares the scratch file
        part.rows, part._extents = 0, []
        for batch in scan(profile):
            part.append(batch)
        return Profile(profile.header, part.scan, rows=part.rows, inputs=inputs_of(profile), counted=True)
