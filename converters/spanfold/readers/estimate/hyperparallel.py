"""One row of the tables that HyperParallel's estimator writes or takes. Each row is another strategy."""

from collections.abc import Collection

from spanfold.model.columns import Basis
from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.estimate import PREDICTED
from spanfold.readers.estimate.sheet import Sheet
from spanfold.readers.estimate.units import SCORE, amount, fits
from spanfold.readers.input import Options, content_id

_PARTS = (
    *("FW_COMPUTE", "BW_COMPUTE", "RECOMPUTE", "DP_COMM", "DP_REDUCE"),
    *("MP_COMM", "EP_COMM", "CP_COMM", "PP_COMM", "BUBBLE"),
)
_MEASURED_PARTS = ("comp", *(f"{dim}_wait" for dim in ("dp", "mp", "ep", "cp", "pp", "op", "sp")))
_DIMENSIONS = ("dp", "ep", "mp", "cp", "pp", "vpp", "mb", "mbs", "sp", "op")


def read(sheet: Sheet, options: Options) -> Profile:
    if sheet.columns.keys() >= set(PREDICTED):
        # `debug.csv`, the ranking, or `_estimates.csv`, whose `time` is measured and so stays in `args`.
        total = "total" if "total" in sheet.columns else "score"
        return _read(sheet, options, total, _PARTS, options.unit or SCORE, "predicted")
    # The measurements that the estimator is fitted to. What the parts leave of `time` is idle.
    if options.unit not in (None, "ms"):
        raise sheet.source.error("HyperParallel's measurements are always in ms; leave out --unit")
    return _read(sheet, options, "time", _MEASURED_PARTS, "ms", "wall")


def _read(
    sheet: Sheet, options: Options, total: str, parts: Collection[str], unit: str, basis: Basis
) -> Profile:
    strategy = _strategy(sheet, options.strategy)
    row = sheet.rows[strategy - 1]
    names = {total: "step", **{part.lower(): part for part in parts}}
    builder = TreeBuilder(sheet.source.name)
    # The bubble is a remainder, which rounding can take below zero.
    if row.cells.get("bubble", "").startswith("-"):
        names.pop("bubble", None)
        builder.notices.add(
            "negative-bubble", "BUBBLE is negative, and is kept only in the step's args", f"line {row.line}"
        )
    sheet.find_decimal_mark(names)
    _check_rows(sheet, names)
    nodes = {}
    for column in filter(row.cells.get, names):
        if not fits(value := sheet.number(row, column), unit):
            cause = f"{row.cells[column]} {unit} is over a century; if it is a score, omit --unit"
            raise sheet.error(row, cause)
        nodes[column] = Node(
            names[column], op=names[column], basis=basis, role="stage", **amount(value, unit)
        )
    root = nodes.pop(total, None) or group("step", list(nodes.values()))
    root.role, root.op, root.children = "step", None, list(nodes.values())
    root.args = {_label(name): text for name, text in row.cells.items() if text and name not in names}
    builder.metadata = {"strategy": strategy, "strategies": len(sheet.rows)}
    if blank := [names[name] for name, text in row.cells.items() if name in names and not text]:
        builder.notices.add("blank-parts", f"has no value for {', '.join(blank)}", f"line {row.line}")
    process = "estimate" if basis == "predicted" else "measurement"
    builder.add(root, builder.track(process, f"strategy {strategy}"), f"line {row.line}")
    dialect = "hyperparallel" if basis == "predicted" else "hyperparallel-measured"
    # Two strategies of one file are two sources, so that their rows keep distinct keys.
    return builder.finish(content_id(f"{sheet.source.source_id} {strategy}".encode()), "estimate", dialect)


def _strategy(sheet: Sheet, chosen: int | None) -> int:
    count = len(sheet.rows)
    if chosen is None and count > 1:
        raise sheet.source.error(
            f"its {count:,} rows are alternative strategies; choose one with --strategy 1 to {count}"
        )
    if chosen is not None and not 1 <= chosen <= count:
        raise sheet.source.error(f"has no strategy {chosen}; choose one from 1 to {count}")
    return chosen or 1


def _check_rows(sheet: Sheet, columns: Collection[str]) -> None:
    """A row that is no strategy would shift the numbers of those below it."""
    for row in sheet.rows:
        figure = next((column for column in columns if row.cells.get(column)), None)
        if figure is None:
            raise sheet.error(row, "has no figures, so it is not a strategy; delete the row")
        sheet.number(row, figure)


def _label(column: str) -> str:
    return column.upper() if column in _DIMENSIONS else column
