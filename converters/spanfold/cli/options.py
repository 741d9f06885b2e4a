"""Options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click

import spanfold
from spanfold.cli import values

FORMATS = ("table", "csv", "json")

Command = Callable[..., int | None]
Reading = dict[str, Any]

outputs = click.option(
    "--output",
    "-o",
    "outputs",
    metavar="OUT",
    multiple=True,
    required=True,
    help="A .pftrace, .parquet, .json, .arrow, .spanfold, .pb.gz (pprof) or .folded file; .gz or .zst "
    "compresses it. Repeatable.",
)
input_format = click.option(
    "--from",
    "input_format",
    metavar="FORMAT",
    help="kineto, chrome, nsys, xplane, rocprof, perfetto, kt, ggml, qnn, executorch, litert, trtexec, "
    "layerwise, estimate, stored, or a dialect of Chrome JSON such as xla. By default, told by content.",
)
clock_mhz = click.option(
    "--clock-mhz", type=float, metavar="MHZ", help="The rate at which to draw cycles as time."
)
redact = click.option(
    "--redact",
    is_flag=True,
    help="For a public attachment: leave out host and user names, paths, labels and free-text args.",
)
groups = click.option("--groups", metavar="FILE", help="Your own rules for --by group, as TOML, JSON or CSV.")
layer_token = click.option(
    "--layer-token", metavar="TEXT", help="The text that comes before the layer number in a name."
)
step_span = click.option(
    "--step-span", metavar="NAME", help="Take the spans of this name as steps 0, 1, 2 ...; * is any text."
)
step_start = click.option(
    "--step-start", metavar="NAME", help="Take steps from each start of this name to the next; * is any text."
)
capture = click.option(
    "--capture",
    metavar="FILE",
    multiple=True,
    help="The trace, or folder of traces, in which CUDA graphs were captured: it gives their kernels "
    "operators and modules. Repeatable.",
)


def captured(locations: Sequence[str], strict: bool) -> dict[str, Any]:
    """The value of `--capture` as arguments of `scoped`."""
    return {"capture": spanfold.read(locations, strict=strict), "strict": strict} if locations else {}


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


def table_or_data(rows: str) -> Callable[[Command], Command]:
    return click.option(
        "--format", type=one_of(*FORMATS), default="table", help=f"A table to read, or {rows} as data."
    )


def by(choices: Sequence[str], what: str) -> Callable[[Command], Command]:
    return click.option("--by", type=one_of(*choices), metavar="KEY", help=f"{what}: {', '.join(choices)}.")


class _ForOneProducer(click.Option):
    """An option that `Sectioned` lists apart."""


class Sectioned(click.Command):
    """A command whose help lists the options of single producers after the common ones."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for title, apart in (("Options", False), ("Options for one producer", True)):
            chosen = (each for each in listed if isinstance(each, _ForOneProducer) == apart)
            if lines := [line for each in chosen if (line := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(lines)


def reading(command: Command) -> Command:
    """Add the options of `spanfold.read`, which `command` gets together as `reading`."""
    special = functools.partial(click.option, cls=_ForOneProducer)

    @input_format
    @click.option(
        "--where",
        metavar="KEY=VALUE",
        multiple=True,
        help="Only the runs with this label, run, rank, device, model, build or host. Repeatable.",
    )
    @click.option("--strict", is_flag=True, help="Refuse input that would be read with a warning.")
    @special(
        "--cumulative/--no-cumulative",
        default=None,
        help="Whether KTransformers snapshots or llama.cpp run summaries hold the sums so far. By default, "
        "told by the counters.",
    )
    @special("--strategy", type=int, metavar="ROW", help="The row, from 1, of an estimator's CSV.")
    @special("--unit", metavar="UNIT", help="The unit of an estimator's CSV, or of an ETDump's ticks.")
    @functools.wraps(command)
    def gathering(input_format: str | None, where: Sequence[str], **given: Any) -> int | None:
        taken = {name: given.pop(name) for name in ("strict", "cumulative", "strategy", "unit")}
        return command(
            reading={"format": input_format, "where": values.pairs("--where", where), **taken}, **given
        )

    return gathering


class Loader(NamedTuple):
    """The arguments of `spanfold.read` and of `scoped`. Calling it applies both."""

    reading: Reading
    scope: dict[str, Any]

    def __call__(self, source: str) -> "spanfold.Profile":
        from spanfold.edit.scope import scoped

        return scoped(spanfold.read(source, **self.reading), **self.scope)


def loading(command: Command) -> Command:
    """Add the options of a `Loader`, which `command` gets as `load`."""

    @click.option(
        "--steps", metavar="N,N-M,N-", multiple=True, help="Only these steps and what they launched."
    )
    @click.option(
        "--tracks", metavar="NAMES", multiple=True, help="Only these processes or threads, as in 'GPU *'."
    )
    @step_span
    @step_start
    @capture
    @reading
    @functools.wraps(command)
    def gathering(reading: Reading, **given: Any) -> int | None:
        scope = {
            "steps": values.numbers("--steps", given.pop("steps")),
            "tracks": values.names(given.pop("tracks")),
            "step_span": given.pop("step_span"),
            "step_start": given.pop("step_start"),
            **captured(given.pop("capture"), reading["strict"]),
        }
        return command(load=Loader(reading, scope), **given)

    return gathering
