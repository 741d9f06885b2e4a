"""`spanfold sql`."""

import click

import spanfold
from spanfold.cli import options


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@click.argument("query")
@options.table_or_data("every row")
@options.limit(100)
@options.loading
def sql(source: str, query: str, format: str, limit: int, load: options.Loader) -> None:
    """Answer a DuckDB query over the views records, sources, work, gaps and steps.

    Example: spanfold sql trace.json "select basis, sum(counted_ns) from records group by basis"
    """
    from spanfold.cli import output

    table = spanfold.sql(load(source), query)
    if format != "table":
        output.write_data(table, format)
        return
    output.print_values(table.slice(0, limit or None))
    output.print_omitted(max(len(table) - limit, 0) if limit else 0)
