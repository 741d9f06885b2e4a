"""`spanfold estimate`."""

import json
from collections.abc import Sequence
from typing import Any

import click

from spanfold.support.figures import amount, percent
from spanfold.support.text import counted


@click.command()
@click.argument("description", metavar="MODEL.toml")
@click.option(
    "--output",
    "-o",
    "outputs",
    metavar="OUT",
    multiple=True,
    help="Also save each layer's and op's cost, as `convert` would. Repeatable.",
)
def estimate(description: str, outputs: Sequence[str]) -> None:
    """Predict a step's time and its pipeline bubble from a description of a model."""
    from spanfold import writers
    from spanfold.readers.estimate import cost_model

    writers.check(outputs, inputs=[description])
    profile = cost_model.estimate(description)
    writers.write(profile, outputs)
    _print_step(json.loads(profile.header.sources[0].metadata))


def _print_step(pipeline: dict[str, Any]) -> None:
    from spanfold.cli.output import print_heading, print_table
    from spanfold.readers.estimate.units import time_scale

    unit, step, stages, batches = (pipeline[key] for key in ("unit", "step", "stages", "micro_batches"))
    scale = time_scale(unit)

    def shown(cost: float) -> str:
        return amount(cost * scale) if scale else amount(cost, "cost")

    def row(name: str, cost: float, each: float | None = None) -> list[str]:
        return [
            name,
            shown(cost),
            percent(cost / step if step else None),
            "" if each is None else shown(each),
        ]

    micro_batches = f"{batches:,} micro-batch{'' if batches == 1 else 'es'}"
    print_heading(f"Predicted step: {micro_batches} on {counted(len(stages), 'pipeline stage')}")
    print_table(
        ["", "time" if scale else unit, "share", "per micro-batch"],
        [
            row("step", step),
            row("bubble", pipeline["bubble"]),
            *(row(f"stage {number}", cost * batches, cost) for number, cost in enumerate(stages)),
        ],
    )
