"""`spanfold convert`."""

from collections.abc import Sequence
from typing import Any

import click

import spanfold
from spanfold.cli import dataset, options, values
from spanfold.errors import SpanfoldError


@click.command(cls=options.Sectioned)
@click.argument("sources", metavar="IN...", nargs=-1, required=True)
@options.outputs
@click.option(
    "--to",
    metavar="FORMAT",
    help="perfetto, chrome, parquet, arrow, protobuf, pprof or folded. By default, told by suffix.",
)
@click.option(
    "--measure",
    metavar="NAME",
    help="What .folded holds and .pb.gz shows first: device, wall, cpu, predicted, cycles or calls.",
)
@click.option(
    "--group-tracks",
    is_flag=True,
    help="In Perfetto output, put all tracks in one ordered group, by rank, not in processes and threads.",
)
@click.option(
    "--label",
    metavar="KEY=VALUE",
    multiple=True,
    help="Say this of each run, as in commit=abc123. Repeatable.",
)
@click.option(
    "--force", is_flag=True, help="Replace an output even if it is a recording that spanfold did not write."
)
@options.clock_mhz
@click.option(
    "--offset",
    metavar="WHICH=TIME",
    multiple=True,
    help="Shift a rank's or an input's clock, as in 3=-120us. Repeatable.",
)
@options.capture
@options.step_span
@options.step_start
@click.option("--scheduler", metavar="ADDRESS", help="Write a dataset on this Dask scheduler's workers.")
@click.option("--window", metavar="FROM..TO", help="Keep this time from the start, as in 10ms..25ms.")
@click.option("--steps", metavar="N,N-M,N-", multiple=True, help="Keep these steps and what they launched.")
@click.option("--ranks", metavar="N,N-M", multiple=True, help="Keep these ranks.")
@click.option(
    "--tracks", metavar="NAMES", multiple=True, help="Keep these processes or threads, as in 'GPU *'."
)
@click.option(
    "--categories", metavar="NAMES", multiple=True, help="Keep these categories, as in kernel,cpu_op."
)
@click.option("--drop-python", is_flag=True, help="Drop Python frames. Module calls stay.")
@click.option("--drop-args", is_flag=True, help="Drop args, but for counters and memory.")
@click.option("--min-duration", metavar="TIME", help="Drop spans and totals that are shorter, as in 10us.")
@options.redact
@options.reading
def convert(
    sources: Sequence[str],
    outputs: Sequence[str],
    to: str | None,
    measure: str | None,
    group_tracks: bool,
    label: Sequence[str],
    force: bool,
    clock_mhz: float | None,
    offset: Sequence[str],
    capture: Sequence[str],
    step_span: str | None,
    step_start: str | None,
    scheduler: str | None,
    redact: bool,
    reading: options.Reading,
    **cutting: Any,
) -> None:
    """Convert profiles to Perfetto, Parquet, Chrome trace, pprof and more, merging and cutting them.

    IN is a file, a directory, a glob, a URL, or - for standard input. Several inputs are merged.
    An output that ends in / is a Parquet dataset, with a file for each input.
    """
    from spanfold import writers
    from spanfold.api import read_files
    from spanfold.edit.labels import labelled
    from spanfold.readers.input import Options
    from spanfold.readers.input.locate import expand
    from spanfold.support.files import identity

    offsets, labels, cuts = values.offsets_ns(offset), values.labels(label), _cuts(**cutting)
    given = {"--capture": capture or None, "--step-span": step_span, "--step-start": step_start}
    scope = [option for option, value in given.items() if value is not None]
    if dataset.is_wanted(outputs, to, bool(offsets), scheduler):
        if scope:
            raise SpanfoldError(
                f"{scope[0]} does not apply to a dataset; convert to a .parquet file and add that"
            )
        dataset.write(
            sources, outputs[0], scheduler=scheduler, labels=labels, redact=redact, **reading, **cuts
        )
        return
    files = expand(sources, outputs)
    writers.check(outputs, to=to, inputs=files)
    if not force and any(map(identity, outputs)):
        from spanfold.readers.input.outputs import refuse_recordings

        refuse_recordings(outputs)
    format, strict, where = reading.pop("format"), reading.pop("strict"), reading.pop("where")
    profile = labelled(read_files(files, sources, format, strict, Options(**reading), offsets, where), labels)
    if scope or "steps" in cuts:
        from spanfold.edit.scope import scoped

        graphs = options.captured(capture, strict)
        profile = scoped(profile, step_span=step_span, step_start=step_start, **graphs)
    if cuts:
        profile = spanfold.cut(profile, **cuts)
    if redact:
        profile = spanfold.redact(profile)
    writers.write(profile, outputs, to=to, clock_mhz=clock_mhz, measure=measure, group_tracks=group_tracks)


def _cuts(
    window: str | None,
    steps: Sequence[str],
    ranks: Sequence[str],
    tracks: Sequence[str],
    categories: Sequence[str],
    drop_python: bool,
    drop_args: bool,
    min_duration: str | None,
) -> dict[str, Any]:
    """The arguments of `spanfold.cut` that were asked for."""
    cuts = {
        "window_ns": None if window is None else values.window_ns(window),
        "steps": values.numbers("--steps", steps),
        "ranks": values.numbers("--ranks", ranks),
        "tracks": values.names(tracks),
        "categories": values.names(categories),
        "drop_python": drop_python or None,
        "drop_args": drop_args or None,
        "min_duration_ns": None if min_duration is None else values.time_ns("--min-duration", min_duration),
    }
    return {name: value for name, value in cuts.items() if value is not None}
