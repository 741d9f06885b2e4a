from spanfold.cli import options
from spanfold.support.text import printable


def info(
    source: options.Input,
    format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Say what a profile holds: sources, records, time range, tracks and warnings."""
    from spanfold.analysis.overview import overview
    from spanfold.api import read

    profile = read(source, format=format, strict=strict, cumulative=cumulative, strategy=strategy, unit=unit)
    for label, text in overview(profile):
        print(f"{label:<10}{printable(text)}")
