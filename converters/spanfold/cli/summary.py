"""`spanfold summary`."""

from typing import Annotated, Literal, get_args

from typer import Option

from spanfold.cli import options, output
from spanfold.errors import SpanfoldError

By = Literal["name", "category", "op", "shape", "group", "layer", "module"]

Groups = Annotated[
    str | None,
    Option("--groups", metavar="FILE", help="Your own rules for --by group, as TOML, JSON or CSV."),
]
LayerToken = Annotated[
    str | None, Option(metavar="TEXT", help="The text that comes before the layer number in a name.")
]
Format = Annotated[
    Literal["table", "csv", "json", "vllm-json", "vllm-csv"],
    Option("--format", help="A table to read, or every row and column as data; vllm-* need --by module."),
]
ModelTree = Annotated[
    bool, Option("--model-tree", help="As --by module, but with a row for each call and kernel.")
]
Limit = Annotated[
    int, Option(min=0, metavar="ROWS", help="Rows in each section of the table; 0 shows all of them.")
]


def summary(
    source: options.Input,
    by: Annotated[By | None, Option(help="A flat table in place of the tree.", show_default=False)] = None,
    format: Format = "table",
    model_tree: ModelTree = False,
    limit: Limit = 25,
    groups: Groups = None,
    layer_token: LayerToken = None,
    input_format: options.From = None,
    strict: options.Strict = False,
    cumulative: options.Cumulative = False,
    strategy: options.Strategy = None,
    unit: options.Unit = None,
) -> None:
    """Show where the time went."""
    from spanfold.analysis import summary as analysis
    from spanfold.analysis.summary import devices
    from spanfold.analysis.summary.groups import load
    from spanfold.analysis.summary.records import Records
    from spanfold.api import read
    from spanfold.cli import sections

    if model_tree or format.startswith("vllm-"):
        if by not in (None, "module"):
            raise SpanfoldError(f"--model-tree and vLLM's formats are by module; leave out --by {by}")
        by = "module"
    by = by or ("group" if groups else None)
    analysis.check(by, get_args(By), groups)
    rules = load(groups)
    profile = read(
        source, format=input_format, strict=strict, cumulative=cumulative, strategy=strategy, unit=unit
    )
    if by == "module" or format == "vllm-json" or format == "vllm-csv":
        from spanfold.cli.modules import show

        show(profile, format, model_tree, limit)
        return
    records = Records(profile, ("bytes", *analysis.columns_for(by), *devices.COLUMNS))
    table = analysis.summarise(records, by, rules, layer_token)
    if by == "layer" and table["layer"].null_count == len(table):
        raise SpanfoldError(
            f"{source}: no record has a layer number; give the text before it with --layer-token, "
            "or for a PyTorch trace use --by module"
        )
    if format == "table":
        sections.print_devices(devices.devices(records), limit)
        sections.print_summary(table, by, limit)
    else:
        output.write_data(table, format)
