"""`spanfold estimate`."""

from typing import Annotated

import typer

from spanfold.cli.options import Outputs


def estimate(
    description: Annotated[str, typer.Argument(metavar="MODEL.toml", help="The model's layers and ops.")],
    outputs: Outputs,
) -> None:
    """Predict the cost of each layer and op from a description of a model."""
    from spanfold import writers
    from spanfold.analysis import estimate as analysis

    writers.check(outputs, inputs=[description])
    writers.write(analysis.estimate(description), outputs)
