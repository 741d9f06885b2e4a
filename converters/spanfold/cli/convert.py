from typing import Annotated

from typer import Option

from spanfold.cli import options


def convert(
    source: options.Input,
    outputs: options.Outputs,
    to: Annotated[
        str | None,
        Option(
            metavar="FORMAT", help="perfetto, chrome, parquet, arrow or protobuf. By default, told by suffix."
        ),
    ] = None,
    clock_mhz: options.ClockMhz = None,
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Convert a profile to Perfetto, Parquet, Chrome trace, Arrow or protobuf."""
    from spanfold import writers
    from spanfold.api import read

    writers.check(outputs, to=to, inputs=[source])
    profile = read(source, format=format, strict=strict, cumulative=cumulative, strategy=strategy, unit=unit)
    writers.write(profile, outputs, to=to, clock_mhz=clock_mhz)
