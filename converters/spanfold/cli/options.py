"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

_READING = "Reading"

Input = Annotated[
    str, Argument(metavar="IN", help="A file or URL, or - for standard input.", show_default=False)
]
Outputs = Annotated[
    list[str],
    Option(
        "--output",
        "-o",
        metavar="OUT",
        show_default=False,
        help="A .pftrace, .parquet, .json, .arrow or .spanfold file; .gz or .zst compresses it. Repeatable.",
    ),
]
From = Annotated[
    str | None,
    Option(
        "--from",
        metavar="FORMAT",
        rich_help_panel=_READING,
        help="chrome, kt, ggml, qnn, layerwise, estimate or stored. By default, told by content.",
    ),
]
Strict = Annotated[
    bool, Option("--strict", rich_help_panel=_READING, help="Refuse input that would be read with a warning.")
]
Cumulative = Annotated[
    bool,
    Option(
        "--cumulative",
        rich_help_panel=_READING,
        help="KTransformers snapshots or llama.cpp run summaries were not reset in between.",
    ),
]
Strategy = Annotated[
    int | None,
    Option(metavar="ROW", rich_help_panel=_READING, help="The row, from 1, of an estimator's CSV to read."),
]
Unit = Annotated[
    str | None,
    Option("--unit", metavar="UNIT", rich_help_panel=_READING, help="The unit of an estimator's CSV."),
]
ClockMhz = Annotated[float | None, Option(metavar="MHZ", help="The rate at which to draw cycles as time.")]
