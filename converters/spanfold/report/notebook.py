"""What a notebook shows of a profile and of a verdict: HTML with no script and no style sheet."""

from collections.abc import Iterable, Iterator
from html import escape
from itertools import accumulate

from spanfold.analysis import display
from spanfold.analysis.database import Database, described
from spanfold.analysis.findings import findings
from spanfold.analysis.summary import summarise
from spanfold.analysis.summary.groups import built_in
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, known_rows, scan
from spanfold.report import pruning
from spanfold.report.answers import at_a_glance
from spanfold.report.notices import noted
from spanfold.support.shorten import shorten_all
from spanfold.support.text import counted, printable

# A cell shows its result unasked, so it must not take long. Larger profiles are not summed.
_MOST_RECORDS, _MOST_SOURCES = 500_000, 256
_ROWS, _SECTIONS, _NAME_WIDTH = 8, 2, 72


def profile_html(profile: Profile) -> str:
    sources, records = profile.header.sources, known_rows(profile)
    producers = ", ".join(dict.fromkeys(each.producer for each in sources)) or "nothing"
    size = counted(len(sources), "source") + ("" if records is None else f", {counted(records, 'record')}")
    parts = [_paragraph(f"Profile of {producers}: {size}", "font-weight: bold")]
    if len(sources) > _MOST_SOURCES or _is_long(profile):
        parts.append(_paragraph("It is too large to sum unasked. spanfold.summary(profile) does that."))
        return _joined(parts)
    with noted(None) as notices:
        try:
            parts += _summary(Database(profile))
        except SpanfoldError as error:
            parts.append(_paragraph(f"It cannot be summed: {error}"))
    notices += (str(each) for source in sources for each in source.warnings)
    return _joined(
        [*parts, *(_paragraph(f"Warning: {each}") for each in list(dict.fromkeys(notices))[:_ROWS])]
    )


def _is_long(profile: Profile) -> bool:
    known = known_rows(profile)
    counts = accumulate(map(len, scan(profile, ["kind"]))) if known is None else [known]
    return any(each > _MOST_RECORDS for each in counts)


def verdict_html(outcome: str, differences: Iterable[object], reason: str, cases: display.Grid) -> str:
    parts = [_paragraph(outcome, "font-weight: bold")] * bool(outcome)
    parts += (_paragraph(f"The runs differ in {each}") for each in differences)
    return _joined([*parts, _paragraph(reason), _table(cases) * bool(cases.rows)])


def _summary(database: Database) -> Iterator[str]:
    if found := findings(database):
        yield f"<ol>{''.join(f'<li>{_text(each.text)}</li>' for each in found)}</ol>"
    for by in at_a_glance(database):
        grid = display.answer_grid(database, by, _ROWS)
        yield _first_rows(described(by).title, grid, len(database.table(by)))
    sections = pruning.sections(summarise(database, "name", built_in()))
    several = len({producer for producer, *_ in sections}) > 1
    for (producer, basis, unit, lane), rows in list(sections.items())[:_SECTIONS]:
        heading = display.title(basis, unit, lane, producer if several else None) + " by name"
        whole = display.section_sum(rows, True, database.once(display.summed_tracks))
        yield _first_rows(
            f"{heading}: {whole}" if whole else heading, display.flat_grid(rows, "name", _ROWS), len(rows)
        )
    yield _paragraph(
        "spanfold.summary(profile, by) has every row and table, and spanfold.write_report draws them."
    )


def _first_rows(heading: str, grid: display.Grid, length: int) -> str:
    more = _paragraph(f"… {length - len(grid.rows):,} more") * (length > len(grid.rows))
    return _paragraph(heading, "font-weight: bold; margin-top: 1em") + _table(grid) + more


def _table(grid: display.Grid) -> str:
    short = shorten_all((cell for line in grid.lines for cell in line), _NAME_WIDTH)
    body = "".join(_row("td", *map(short.__getitem__, line)) for line in grid.lines)
    return f"<table><thead>{_row('th', *grid.headings)}</thead><tbody>{body}</tbody></table>"


def _row(tag: str, name: str, *figures: str) -> str:
    cells = (f'<{tag} style="text-align: right; white-space: pre">{_text(each)}</{tag}>' for each in figures)
    return f'<tr><{tag} style="text-align: left">{_text(name)}</{tag}>{"".join(cells)}</tr>'


def _paragraph(text: str, style: str = "") -> str:
    return f'<p style="{style}">{_text(text)}</p>'


def _text(text: str) -> str:
    return escape(printable(text))


def _joined(parts: list[str]) -> str:
    """The classes keep MathJax from reading a name with dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
