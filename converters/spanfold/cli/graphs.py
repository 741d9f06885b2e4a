"""`--capture`, which several commands share."""

from collections.abc import Sequence
from typing import Any

import click

option = click.option(
    "--capture",
    metavar="FILE",
    multiple=True,
    help="The trace, or folder of traces, in which CUDA graphs were captured: it gives their kernels "
    "operators and modules. Repeatable.",
)


def scope(locations: Sequence[str], strict: bool) -> dict[str, Any]:
    """The value of `option` as arguments of `scoped`."""
    from spanfold import api

    return {"capture": api.read(locations, strict=strict), "strict": strict} if locations else {}
