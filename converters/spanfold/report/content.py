"""What the page says about one profile. Every figure is one of `summary`'s."""

from dataclasses import dataclass

import pyarrow as pa

from spanfold.analysis.overview import overview
from spanfold.analysis.summary import columns_for, layers_by_op, names, summarise
from spanfold.analysis.summary.groups import Rules, Sorter, built_in, shared_question
from spanfold.analysis.summary.subject import Subject
from spanfold.analysis.why.findings import Finding, findings
from spanfold.edit.graphs.captured import warn_if_missing
from spanfold.model.header import Header, source_title
from spanfold.model.profile import Profile
from spanfold.report import answers, pruning
from spanfold.report.launches import under_operators
from spanfold.report.pruning import Json, Section

_FACTS = ("source", "device", "model", "build", "settings", "records", "time", "steps", "launches")
_COLUMNS = tuple(dict.fromkeys(("bytes", *columns_for("shape"), *columns_for("kind"))))


@dataclass(frozen=True)
class Summaries:
    header: Header
    findings: list[Finding]
    facts: list[tuple[str, str]]
    with_totals: set[str | None]
    answers: answers.Answers
    trees: dict[Section, pa.Table]
    tables: dict[str, dict[Section, pa.Table]]
    cells: dict[Section, pa.Table]


def gather(profile: Profile, arguments: str, rules: Rules | None, token: str | None) -> Summaries:
    """`arguments` is how a command names the profile, and `rules` are the user's groups."""
    subject = Subject(profile, token, _COLUMNS)
    records = subject.records
    sorter = Sorter(records, token)
    has_layers = bool((names.layers(records, token) >= 0).any())
    wanted = {
        "name": True,
        "op": True,
        "group": rules is not None,
        "kind": True,
        "block": shared_question(sorter) == "block",
        "shape": any(records.labels(each).present.any() for each in ("shape", "launch_shape")),
        "layer": has_layers,
    }
    tables = {
        by: pruning.sections(summarise(records, by, _rules_for(by, rules), token, sorter))
        for by in filter(wanted.get, wanted)
    }
    warn_if_missing(records)
    trees = pruning.sections(summarise(records, None, built_in(), token))
    producer = records.producer
    return Summaries(
        profile.header,
        findings(subject, arguments),
        [(label, text) for label, text in overview(profile) if label in _FACTS],
        {producer.texts[code] for code in set(producer.codes[~records.span].tolist())},
        answers.gather(subject),
        trees | under_operators(records, trees, tables["op"], token),
        tables,
        pruning.sections(layers_by_op(records, token)) if has_layers else {},
    )


def _rules_for(by: str, rules: Rules | None) -> Rules:
    return rules if rules and by == "group" else built_in("block" if by == "block" else "kind")


def describe(found: Summaries, raised: list[str], limit: int) -> Json:
    """`found` and the warnings `raised` in finding it, with at most `limit` rows in each list."""
    keys = list(found.tables["name"] | found.trees)
    shown = keys[: min(limit, pruning.MOST_SECTIONS)]
    sources = found.header.sources
    notices = (
        f"{source_title(source)}: {line}" if len(sources) > 1 else line
        for source in sources
        for line in (*map(str, source.warnings), *(f"cut: {cut}" for cut in source.cuts))
    )
    facts = pa.table({"label": [label for label, _ in found.facts], "text": [t for _, t in found.facts]})
    return {
        "findings": [[pruning.text(part, limit) for part in each] for each in found.findings],
        "facts": pruning.first_rows(facts, limit),
        "warnings": pruning.lines([*raised, *notices], limit),
        "sources": [
            [pruning.text(part, limit) for part in (each.id, each.name or each.id)]
            for each in sources[:limit]
        ],
        "answers": answers.describe(found.answers, limit),
        "sections": [_section(found, key, limit) for key in shown],
        "omitted_sections": len(keys) - len(shown),
    }


def _section(found: Summaries, key: Section, limit: int) -> Json:
    return pruning.heading(key, limit) | {
        "has_totals": key[0] in found.with_totals,
        "flame": pruning.flame(found.trees[key], limit) if key in found.trees else None,
        "tables": {
            by: pruning.first_rows(each[key], limit) for by, each in found.tables.items() if key in each
        },
        "heat": pruning.heat(found.cells[key], limit) if key in found.cells else None,
    }
