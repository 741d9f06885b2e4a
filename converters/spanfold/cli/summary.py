"""`spanfold summary`."""

import click

from spanfold.analysis import catalog
from spanfold.cli import options
from spanfold.cli.invocation import arguments_given
from spanfold.errors import SpanfoldError

_BESIDE_TESTS = """
select 1 from records
where category is distinct from 'bench' and (counted_ns > 0 or counted_cycles > 0) limit 1
"""


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@options.by(catalog.SUMMARY, "A flat table in place of the tree")
@click.option(
    "--format",
    type=options.one_of(*options.FORMATS, "vega-lite", "vllm-json", "vllm-csv"),
    metavar="FORMAT",
    default="table",
    help="table to read, or csv or json for every row and column. vega-lite is a flat table's bar chart. "
    "By module, also vllm-json and vllm-csv.",
)
@click.option("--model-tree", is_flag=True, help="As --by module, but with a row for each call and kernel.")
@options.limit(25)
@options.groups
@options.layer_token
@options.loading
def summary(
    source: str,
    by: str | None,
    format: str,
    model_tree: bool,
    limit: int,
    groups: str | None,
    layer_token: str | None,
    load: options.Loader,
) -> None:
    """Show where the time went."""
    from spanfold.analysis import summary as analysis
    from spanfold.analysis.database import Database, described
    from spanfold.analysis.display import summed_tracks
    from spanfold.analysis.names import no_layers
    from spanfold.analysis.summary import rates
    from spanfold.analysis.summary.groups import load as load_rules
    from spanfold.cli import answers, chart, modules, output, sections

    if model_tree or format.startswith("vllm-"):
        if by not in (None, "module"):
            raise SpanfoldError(f"--model-tree and vLLM's formats are by module; leave out --by {by}")
        by = "module"
    by = by or ("group" if groups else None)
    if format == "vega-lite" and by in (None, "module"):
        raise SpanfoldError("a bar chart needs a flat table, not a tree; add --by name, --by op or the like")
    analysis.check(by, catalog.SUMMARY, groups)
    rules = load_rules(groups, by)
    database = Database(load(source), layer_token)
    is_plain = by is None and format == "table"
    several_runs = is_plain and answers.print_runs(database, limit)
    if is_plain and len(database.table("benchmark")):
        answers.print_answer(database, "benchmark", limit)
        if not database.rows(_BESIDE_TESTS):
            return
        print()
    if by == "module":
        analysis.warn_of_graphs(database)
        modules.show(database.profile, format, model_tree, limit)
        return
    if is_plain and not several_runs:
        answers.print_opening(database, limit, arguments_given())
    table = analysis.answer(database, by, rules)
    if by == "layer" and table["layer"].null_count == len(table):
        raise SpanfoldError(f"{source}: {no_layers(layer_token)}, or for a PyTorch trace use --by module")
    if by in catalog.TABLES and not len(table):
        raise SpanfoldError(f"{source}: {described(str(by)).missing}")
    if format == "vega-lite":
        chart.print_chart(database, table, str(by), limit)
    elif format != "table":
        output.write_data(table, format)
    elif by in catalog.TABLES:
        answers.print_answer(database, str(by), limit)
    else:
        sections.print_summary(table, by, limit, summed_tracks(database))
        answers.print_findings(database, str(by))
        if by == "shape" and table["shape"].null_count == table["flops"].null_count == len(table):
            print(f"\n{rates.MISSING}")
