"""What the page says about one profile. Every figure is one of `summary`'s."""

from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis import display, names
from spanfold.analysis.database import Database
from spanfold.analysis.findings import Opening, findings
from spanfold.analysis.overview import overview
from spanfold.analysis.summary import flat, layers_by_op, summarise, warn_of_graphs
from spanfold.analysis.summary.groups import Rules, built_in, shared_question
from spanfold.analysis.walked import all_paths
from spanfold.model.header import source_title
from spanfold.report import answers, history, pruning
from spanfold.report.launches import under_operators
from spanfold.report.pruning import Json, Section

_FACTS = ("source", "device", "model", "build", "settings", "records", "time", "steps", "launches")
_WITH_TOTALS = "select distinct producer from paths where kind = 'total'"


@dataclass(frozen=True)
class Summaries:
    database: Database
    findings: list[Opening]
    facts: list[tuple[str, str]]
    with_totals: set[str | None]
    answers: list[answers.Answer]
    history: history.History | None
    trees: dict[Section, pa.Table]
    tables: dict[str, dict[Section, pa.Table]]
    cells: dict[Section, pa.Table]


def gather(database: Database, arguments: str, rules: Rules | None, over: str | None) -> Summaries:
    """`arguments` is how a command names the profile, and `rules` are the user's groups."""
    opening, found = findings(database, arguments), answers.gather(database)
    records = database.once(all_paths).records
    has_layers = bool((names.layers(records, database.layer_token) >= 0).any())
    wanted = {
        "name": True,
        "op": True,
        "group": rules is not None,
        "kind": True,
        "block": shared_question(database.once(flat.sorter)) == "block",
        "shape": any(records.labels(each).present.any() for each in ("shape", "launch_shape")),
        "layer": has_layers,
    }
    tables = {
        by: pruning.sections(summarise(database, by, _rules_for(by, rules)))
        for by in filter(wanted.get, wanted)
    }
    warn_of_graphs(database)
    trees = pruning.sections(summarise(database, None, built_in()))
    return Summaries(
        database,
        opening,
        [(label, text) for label, text in overview(database.profile) if label in _FACTS],
        {row["producer"] for row in database.rows(_WITH_TOTALS)},
        found,
        history.gather(database, over),
        trees | under_operators(database, trees, tables["op"]),
        tables,
        pruning.sections(layers_by_op(database)) if has_layers else {},
    )


def _rules_for(by: str, rules: Rules | None) -> Rules:
    return rules if rules and by == "group" else built_in("block" if by == "block" else "kind")


def describe(found: Summaries, raised: list[str], limit: int) -> Json:
    """`found` and the warnings `raised` in finding it, with at most `limit` rows in each list."""
    keys = list(found.tables["name"] | found.trees)
    shown = keys[: min(limit, pruning.MOST_SECTIONS)]
    several = len({key[0] for key in keys}) > 1
    sources = found.database.profile.header.sources
    notices = (
        f"{source_title(source)}: {line}" if len(sources) > 1 else line
        for source in sources
        for line in (*map(str, source.warnings), *(f"cut: {cut}" for cut in source.cuts))
    )
    return {
        "findings": [[pruning.text(part, limit) for part in each] for each in found.findings],
        "facts": pruning.lines([text for _, text in found.facts], limit)
        | {"labels": [label for label, _ in found.facts[:limit]]},
        "warnings": pruning.lines([*raised, *notices], limit),
        "history": found.history and history.describe(found.history, limit),
        "answers": [answers.describe(found.database, each, limit) for each in found.answers],
        "sections": [_section(found, key, several, limit) for key in shown],
        "omitted_sections": len(keys) - len(shown),
    }


def _section(found: Summaries, key: Section, names_producer: bool, limit: int) -> Json:
    producer, basis, unit, lane = key
    tables = {by: each[key] for by, each in found.tables.items() if key in each}
    summed = found.database.once(display.summed_tracks)
    return {
        "title": pruning.text(display.title(basis, unit, lane, producer if names_producer else None), limit),
        "sum": "name" in tables and display.section_sum(tables["name"], True, summed),
        "has_totals": producer in found.with_totals,
        "flame": pruning.flame(found.trees[key], limit) if key in found.trees else None,
        "tables": {
            by: pruning.table(display.flat_grid(each, by, limit), len(each), limit)
            for by, each in tables.items()
        },
        "heat": pruning.heat(found.cells[key], unit, limit) if key in found.cells else None,
    }
