"""`--capture`, which several commands share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from spanfold.model.profile import Profile

option = click.option(
    "--capture",
    metavar="FILE",
    multiple=True,
    help="The trace, or folder of traces, in which CUDA graphs were captured: it gives their kernels "
    "operators and modules. Repeatable.",
)


def read(locations: Sequence[str]) -> "Profile | None":
    """The value of `option` as one profile, for `join_capture`."""
    from spanfold import api

    return api.read(locations) if locations else None
