from typing import Annotated, Any

from typer import Argument, Option

from spanfold.cli import dataset, options, values

_CUTTING = "Cutting"


def _cutting(metavar: str, help: str) -> object:
    return Option(metavar=metavar, help=help, rich_help_panel=_CUTTING, show_default=False)


def convert(
    sources: Annotated[
        list[str],
        Argument(
            metavar="IN...",
            show_default=False,
            help="Files, directories, globs or URLs, or - for standard input. Several are merged.",
        ),
    ],
    outputs: options.Outputs,
    to: Annotated[
        str | None,
        Option(
            metavar="FORMAT", help="perfetto, chrome, parquet, arrow or protobuf. By default, told by suffix."
        ),
    ] = None,
    clock_mhz: options.ClockMhz = None,
    offset: Annotated[
        list[str] | None,
        Option(metavar="WHICH=TIME", help="Shift a rank's or an input's clock, as in 3=-120us. Repeatable."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Write a dataset with the workers of this Dask scheduler.")
    ] = None,
    window: Annotated[
        str | None, _cutting("FROM..TO", "Keep what overlaps this time from the start, as in 10ms..25ms.")
    ] = None,
    steps: Annotated[
        list[str] | None, _cutting("N,N-M", "Keep these steps, with the device work that they launched.")
    ] = None,
    ranks: Annotated[list[str] | None, _cutting("N,N-M", "Keep these ranks.")] = None,
    tracks: Annotated[
        list[str] | None, _cutting("NAMES", "Keep these processes, devices or threads, as in 'GPU *'.")
    ] = None,
    categories: Annotated[
        list[str] | None, _cutting("NAMES", "Keep these categories, as in kernel,cpu_op.")
    ] = None,
    drop_python: Annotated[
        bool, Option("--drop-python", rich_help_panel=_CUTTING, help="Drop Python frames. Module calls stay.")
    ] = False,
    drop_args: Annotated[
        bool, Option("--drop-args", rich_help_panel=_CUTTING, help="Drop args, but for counters and memory.")
    ] = False,
    min_duration: Annotated[
        str | None, _cutting("TIME", "Drop spans and totals that are shorter, as in 10us.")
    ] = None,
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Convert profiles to Perfetto, Parquet, Chrome trace, Arrow or protobuf, merging and cutting them.

    An output that ends in / is a Parquet dataset, with a file for each input.
    """
    from spanfold import writers
    from spanfold.api import read_files, shifted
    from spanfold.readers.input import Options
    from spanfold.readers.locate import expand

    offsets = values.offsets_ns(offset)
    cuts: dict[str, Any] = {
        "window_ns": None if window is None else values.window_ns(window),
        "steps": values.numbers("--steps", steps),
        "ranks": values.numbers("--ranks", ranks),
        "tracks": values.names(tracks),
        "categories": values.names(categories),
        "drop_python": drop_python or None,
        "drop_args": drop_args or None,
        "min_duration_ns": None if min_duration is None else values.time_ns("--min-duration", min_duration),
    }
    cuts = {name: value for name, value in cuts.items() if value is not None}
    if dataset.is_wanted(outputs, to, bool(offsets), scheduler):
        from spanfold.dataset.task import settings_of

        settings = settings_of(format, strict, Options(cumulative, strategy, unit), **cuts)
        dataset.write(sources, outputs[0], settings, scheduler)
        return
    files = expand(sources, outputs)
    writers.check(outputs, to=to, inputs=files)
    profile = read_files(files, sources, format, strict, Options(cumulative, strategy, unit))
    if offsets:
        profile = shifted(profile, files, offsets)
    if cuts:
        from spanfold.analysis.cut import cut

        profile = cut(profile, **cuts)
    writers.write(profile, outputs, to=to, clock_mhz=clock_mhz)
