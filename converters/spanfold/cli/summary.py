"""`spanfold summary`."""

import click

from spanfold.cli import options, output
from spanfold.errors import SpanfoldError

_KEYS = ("name", "category", "op", "shape", "group", "layer", "module")


@click.command()
@click.argument("source", metavar="IN")
@click.option("--by", type=options.one_of(*_KEYS), help="A flat table in place of the tree.")
@click.option(
    "--format",
    type=options.one_of(*output.FORMATS, "vllm-json", "vllm-csv"),
    default="table",
    help="A table to read, or every row and column as data; vllm-* are by module.",
)
@click.option("--model-tree", is_flag=True, help="As --by module, but with a row for each call and kernel.")
@options.limit(25)
@options.groups
@options.layer_token
@options.reading
def summary(
    source: str,
    by: str | None,
    format: str,
    model_tree: bool,
    limit: int,
    groups: str | None,
    layer_token: str | None,
    reading: options.Reading,
) -> None:
    """Show where the time went."""
    from spanfold.analysis import summary as analysis
    from spanfold.analysis.base import records as base
    from spanfold.analysis.summary import devices
    from spanfold.analysis.summary.groups import load
    from spanfold.analysis.summary.names import no_layers
    from spanfold.api import read_for_figures
    from spanfold.cli import sections

    if model_tree or format.startswith("vllm-"):
        if by not in (None, "module"):
            raise SpanfoldError(f"--model-tree and vLLM's formats are by module; leave out --by {by}")
        by = "module"
    by = by or ("group" if groups else None)
    analysis.check(by, _KEYS, groups)
    rules = load(groups)
    profile = read_for_figures(source, **reading)
    if by == "module":
        from spanfold.cli.modules import show

        show(profile, format, model_tree, limit)
        return
    records = base.load(profile, (*base.COMMON, "bytes", *analysis.columns_for(by), *devices.COLUMNS))
    table = analysis.summarise(records, by, rules, layer_token)
    if by == "layer" and table["layer"].null_count == len(table):
        raise SpanfoldError(f"{source}: {no_layers(layer_token)}, or for a PyTorch trace use --by module")
    if format == "table":
        sections.print_devices(devices.devices(records), profile.header, limit)
        sections.print_summary(table, by, limit)
    else:
        output.write_data(table, format)
