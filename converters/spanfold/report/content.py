"""What the page says about one profile. Every figure is one of `summary`'s."""

from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis.base.records import COMMON, load
from spanfold.analysis.overview import overview
from spanfold.analysis.summary import devices, layers_by_op, names, summarise
from spanfold.analysis.summary.groups import Rules
from spanfold.model.header import source_title
from spanfold.model.profile import Profile
from spanfold.report import pruning
from spanfold.report.launches import under_operators
from spanfold.report.pruning import Json, Section

_FACTS = ("source", "records", "time", "steps", "launches")


@dataclass(frozen=True)
class Summaries:
    title: str
    facts: list[tuple[str, str]]
    warnings: list[str]
    with_totals: set[str | None]
    devices: pa.Table
    trees: dict[Section, pa.Table]
    tables: dict[str, dict[Section, pa.Table]]
    cells: dict[Section, pa.Table]


def gather(profile: Profile, title: str, rules: Rules, token: str | None) -> Summaries:
    records = load(profile, (*COMMON, "bytes", "launch_id", "shape", *devices.COLUMNS))
    has_layers = bool((names.layers(records, token) >= 0).any())
    keys = ["name", "op", "group"]
    keys += ["shape"] * bool(records.labels("shape").present.any()) + ["layer"] * has_layers
    sources = profile.header.sources
    producer = records.producer
    tables = {by: pruning.sections(summarise(records, by, rules, token)) for by in keys}
    trees = pruning.sections(summarise(records, None, rules, token))
    return Summaries(
        title,
        [(label, text) for label, text in overview(profile) if label in _FACTS],
        [
            f"{source_title(source)}: {line}" if len(sources) > 1 else line
            for source in sources
            for line in (*map(str, source.warnings), *(f"cut: {cut}" for cut in source.cuts))
        ],
        {producer.texts[code] for code in set(producer.codes[~records.span].tolist())},
        devices.devices(records),
        trees | under_operators(records, trees, tables["op"], token),
        tables,
        pruning.sections(layers_by_op(records, token)) if has_layers else {},
    )


def describe(found: Summaries, limit: int) -> Json:
    """`found` with at most `limit` rows in each list."""
    keys = list(found.tables["name"] | found.trees)
    shown = keys[: min(limit, pruning.MOST_SECTIONS)]
    return {
        "title": pruning.text(found.title),
        "facts": pruning.first_rows(_texts(found.facts), limit),
        "warnings": pruning.first_rows(_texts([("warning", each) for each in found.warnings]), limit),
        "devices": pruning.first_rows(found.devices, limit),
        "sections": [_section(found, key, limit) for key in shown],
        "omitted_sections": len(keys) - len(shown),
    }


def _texts(lines: list[tuple[str, str]]) -> pa.Table:
    return pa.table({"label": [label for label, _ in lines], "text": [text for _, text in lines]})


def _section(found: Summaries, key: Section, limit: int) -> Json:
    return pruning.heading(key) | {
        "has_totals": key[0] in found.with_totals,
        "flame": pruning.flame(found.trees[key], limit) if key in found.trees else None,
        "tables": {
            by: pruning.first_rows(each[key], limit) for by, each in found.tables.items() if key in each
        },
        "heat": pruning.heat(found.cells[key], limit) if key in found.cells else None,
    }
