"""Tables as people read them. The terminal, the report and notebooks all take their figures from here."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spanfold.analysis.database import Database, Row, described
from spanfold.analysis.relations import run_of_source
from spanfold.analysis.tables import Style
from spanfold.producers.facts import members_of
from spanfold.support.figures import amount, count, percent, size

_STYLES: dict[Style, Callable[[Any], str]] = {
    "size": size,
    "share": percent,
    "count": count,
    "number": "{:,.2f}".format,
    "text": str,
    "place": str,
    "labels": lambda text: " ".join(f"{key}={value}" for key, value in members_of(text).items()),
    "mark": lambda is_so: "*" * is_so,
}
_HEADINGS = {
    "parent_share": "of parent",
    "per_token": "per token",
    "params": "parameters",
    "macs": "MACs",
    "tflop_per_s": "TFLOP/s",
    "gb_per_s": "GB/s",
    "flop_per_cycle": "FLOP/cycle",
    "slowest_rank": "slowest rank",
}
# The shapes of an operator's last arguments, where those are no tensors.
_NO_DIMS = re.compile(r"(?:, ?\[\])++(?=\]$)")
_SUMMED = """
select basis from sums join paths using (path)
where kind = 'span' and standing = 'part'
group by source_id, basis
having min(first_track) != max(last_track)
"""


class Column(NamedTuple):
    """The text of each row's value under `key`."""

    key: str
    heading: str
    texts: list[str]


class Grid(NamedTuple):
    """Some rows, and the columns that people see of them. The first column holds their names."""

    rows: list[Row]
    columns: list[Column]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))


def answer_grid(database: Database, by: str, limit: int) -> Grid:
    """The first `limit` rows of one of the catalog's `TABLES`, or with 0 all."""
    table, shown = database.table(by), described(by).shown
    shown = {**{key: (key, "text") for key in described(by).more_places(database)}, **shown}
    if "source_id" in table.column_names:
        runs = database.once(run_of_source)
        table = table.append_column("its run", [list(map(runs.get, table["source_id"].to_pylist()))])
        shown = {"its run": ("run", "place"), **shown}
    return styled_grid(table, by, shown, limit)


def places(database: Database, by: str) -> list[str]:
    """The columns of `answer_grid` that tell apart the rows of one name."""
    layout = described(by)
    fixed = [key for key, (_, style) in layout.shown.items() if style == "place"]
    return ["its run", *layout.more_places(database), *fixed]


def styled_grid(table: pa.Table, heading: str, shown: Mapping[str, tuple[str, Style]], limit: int) -> Grid:
    """`shown` is as in a `Table`, and `heading` stands over the names."""
    rows = table.slice(0, limit or None).to_pylist()

    def says_something(key: str, style: Style) -> bool:
        if style == "place":
            return len(table[key].drop_null().unique()) > 1
        return any(row[key] or (key in ("total", "idle_ns") and row[key] == 0) for row in rows)

    columns = [
        Column(key, title, [_cell(row, key, style) for row in rows])
        for key, (title, style) in shown.items()
        if says_something(key, style)
    ]
    return Grid(rows, [Column("name", heading, [str(row["name"]) for row in rows]), *columns])


def _cell(row: Row, column: str, style: Style) -> str:
    value, unit = row[column], "ns" if column.endswith("_ns") else row.get("unit") or "ns"
    if value is None:
        return ""
    if style == "amount":
        return with_unit(value, unit)
    if style == "part":
        return f"{amount(value)} {percent(value / (row['total'] or 1)):>6}"
    return _STYLES[style](value)


def with_unit(value: float, unit: str) -> str:
    """An amount where no heading names its unit."""
    return amount(value, unit) + (f" {unit}" if unit != "ns" else "")


def title(basis: str | None, unit: str, lane: str | None = None, producer: str | None = None) -> str:
    basis = "CPU" if basis == "cpu" else (basis or "").capitalize()
    words = (producer and f"{producer}:", basis, "time" if unit == "ns" else unit, lane and f"in {lane}")
    return " ".join(filter(None, words))


def summed_tracks(database: Database) -> set[str | None]:
    """The bases on which a source has spans on several threads or streams."""
    return {row["basis"] for row in database.rows(_SUMMED)}


def section_sum(rows: pa.Table, is_flat: bool, summed: Collection[str | None]) -> str:
    """The time that a section counts, and how that was summed. It may be empty."""
    known = rows.filter(pc.not_equal(rows["share"], 0)).slice(0, 1).to_pylist()
    if not known:
        return ""
    whole, basis = known[0]["self" if is_flat else "total"] / known[0]["share"], known[0]["basis"]
    over = ["streams" if basis == "device" else "threads"] * (basis == "cpu" or basis in summed)
    over += ["ranks"] * (rows["slowest_rank"].null_count < len(rows))
    counted = whole
    if not is_flat:  # a tree's shares are of its roots, which may hold parts on another basis
        counts = pc.and_(pc.equal(rows["relation"], "part"), pc.is_null(rows["lane"]))
        counted = pc.sum(rows["self"].filter(counts)).as_py() or whole
    text = amount(counted, known[0]["unit"]) + f", summed over {' and '.join(over)}" * bool(over)
    if whole > 1.01 * counted:
        return f"{text}, or {amount(whole, known[0]['unit'])} with the parts that are counted elsewhere"
    largest = pc.max(rows["total"].filter(pc.equal(rows["relation"], "part"))).as_py() or 0
    return text + ", without the parts that other sections count" * (is_flat and largest > 1.01 * whole)


def entry_name(row: Row) -> str:
    return f"{row['name']} {_NO_DIMS.sub('', row.get('shape') or '')}".rstrip()


def flat_grid(section: pa.Table, by: str, limit: int) -> Grid:
    """The first `limit` rows of one section of a flat table."""
    rows = section.slice(0, limit).to_pylist()
    return summary_grid(rows, by, list(map(entry_name, rows)))


def summary_grid(rows: list[Row], by: str | None, names: list[str]) -> Grid:
    """Rows of one section of the tree, or of the table by one of the catalog's `KEYS`."""
    unit = rows[0]["unit"]
    first = ("self", "share", "total") if by else ("total", "share", "parent_share", "self")

    def amounts(key: str) -> list[str]:
        return [amount(row[key], unit) for row in rows]

    texts = {key: [percent(row[key]) for row in rows] if "share" in key else amounts(key) for key in first}
    # Leave out what only repeats another column, to make room for names.
    if any(row["self"] is not None for row in rows) and all(
        row["self"] in (None, row["total"]) for row in rows
    ):
        texts[first[0]] = amounts("total")
        del texts[first[-1]]
    texts["calls"] = [count(row["calls"]) for row in rows]
    if any((row["calls"] or 0) > 1 for row in rows):
        texts |= {key: amounts(key) for key in ("mean", "p50", "p99")}
    texts["per_token"] = amounts("per_token")
    if not any(row.get("gb_per_s") for row in rows):  # beside a rate, the bytes of fills would mislead
        texts["bytes"] = [size(row["bytes"]) for row in rows]
    texts |= {key: [amount(row.get(key), "") for row in rows] for key in ("params", "macs")}
    for key in ("tflop_per_s", "gb_per_s", "flop_per_cycle"):
        texts[key] = [_rate(row.get(key)) for row in rows]
    texts["slowest_rank"] = [_straggler(row) for row in rows]
    columns = [Column(key, _HEADINGS.get(key, key), each) for key, each in texts.items() if any(each)]
    return Grid(rows, [Column("name", by or "name", names), *columns])


def _rate(value: float | None) -> str:
    return "" if value is None else f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


def _straggler(row: Row) -> str:
    if row["slowest_rank"] is None:
        return ""
    if not row["rank_median"]:
        return f"{row['slowest_rank']} (few)"
    if row["waited_for"]:
        return f"{row['slowest_rank']} (waits least)"
    return f"{row['slowest_rank']} {row['rank_max'] / row['rank_median'] - 1:>+5.0%}"
