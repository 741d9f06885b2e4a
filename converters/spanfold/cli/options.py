"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., int | None]
Reading = dict[str, Any]

outputs = click.option(
    "--output",
    "-o",
    "outputs",
    metavar="OUT",
    multiple=True,
    required=True,
    help="A .pftrace, .parquet, .json, .arrow or .spanfold file; .gz or .zst compresses it. Repeatable.",
)
input_format = click.option(
    "--from",
    "input_format",
    metavar="FORMAT",
    help="chrome, kt, ggml, qnn, layerwise, estimate or stored. By default, told by content.",
)
clock_mhz = click.option(
    "--clock-mhz", type=float, metavar="MHZ", help="The rate at which to draw cycles as time."
)
groups = click.option("--groups", metavar="FILE", help="Your own rules for --by group, as TOML, JSON or CSV.")
layer_token = click.option(
    "--layer-token", metavar="TEXT", help="The text that comes before the layer number in a name."
)


def limit(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--limit",
        type=click.IntRange(min=0),
        default=default,
        show_default=True,
        metavar="ROWS",
        help="Rows in each section of the table; 0 shows all of them.",
    )


def one_of(*choices: str) -> "click.Choice[str]":
    return click.Choice(choices, case_sensitive=False)


def reading(command: Command) -> Command:
    """Add the options of `spanfold.read`, which `command` gets together as `reading`."""

    @input_format
    @click.option("--strict", is_flag=True, help="Refuse input that would be read with a warning.")
    @click.option(
        "--cumulative",
        is_flag=True,
        help="KTransformers snapshots or llama.cpp run summaries were not reset in between.",
    )
    @click.option("--strategy", type=int, metavar="ROW", help="The row, from 1, of an estimator's CSV.")
    @click.option("--unit", metavar="UNIT", help="The unit of an estimator's CSV.")
    @functools.wraps(command)
    def gathering(input_format: str | None, **given: Any) -> int | None:
        taken = {name: given.pop(name) for name in ("strict", "cumulative", "strategy", "unit")}
        return command(reading={"format": input_format, **taken}, **given)

    return gathering
