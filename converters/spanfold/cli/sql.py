"""`spanfold sql`."""

import click

from spanfold.cli import options, output


@click.command(cls=options.Sectioned)
@click.argument("source", metavar="IN")
@click.argument("query")
@options.table_or_data("every row")
@options.limit(100)
@options.scope
@options.reading
def sql(
    source: str, query: str, format: str, limit: int, scope: options.Scope, reading: options.Reading
) -> None:
    """Answer a DuckDB query over the views records, sources, work, gaps and steps.

    Example: spanfold sql trace.json "select basis, sum(counted_ns) from records group by basis"
    """
    from spanfold.analysis import public
    from spanfold.api import read
    from spanfold.cli.sections import print_omitted
    from spanfold.edit.scope import scoped

    table = public.sql(scoped(read(source, **reading), **scope), query)
    if format != "table":
        output.write_data(table, format)
        return
    output.print_values(table.slice(0, limit or None))
    print_omitted(max(len(table) - limit, 0) if limit else 0)
