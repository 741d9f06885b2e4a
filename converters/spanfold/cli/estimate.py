"""`spanfold estimate`."""

from collections.abc import Sequence

import click

from spanfold.cli import options


@click.command()
@click.argument("description", metavar="MODEL.toml")
@options.outputs
def estimate(description: str, outputs: Sequence[str]) -> None:
    """Predict the cost of each layer and op from a description of a model."""
    from spanfold import writers
    from spanfold.analysis import estimate as analysis

    writers.check(outputs, inputs=[description])
    writers.write(analysis.estimate(description), outputs)
