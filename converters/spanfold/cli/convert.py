from typing import Annotated

from typer import Argument, Option

from spanfold.cli import options, values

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
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Convert profiles to Perfetto, Parquet, Chrome trace, Arrow or protobuf, merging and cutting them."""
    from spanfold import writers
    from spanfold.api import read_files
    from spanfold.readers.input import Options
    from spanfold.readers.locate import expand, short_names

    offsets = values.offsets_ns(offset)
    files = expand(sources, outputs)
    writers.check(outputs, to=to, inputs=files)
    profile = read_files(files, sources, format, strict, Options(cumulative, strategy, unit))
    if offsets:
        from spanfold.analysis.merge import merge

        names: dict[int | str, str] = dict(zip(files, short_names(files), strict=True))
        if len(profile.header.sources) == 1 and offsets.keys() <= {*names, *names.values()}:
            profile = merge([profile], offsets_ns=[sum(offsets.values())])  # one input has no name
        else:
            profile = merge([profile], offsets_ns={names.get(key, key): ns for key, ns in offsets.items()})
    writers.write(profile, outputs, to=to, clock_mhz=clock_mhz)
