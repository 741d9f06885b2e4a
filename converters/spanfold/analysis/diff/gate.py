"""Whether the new profile is slower. It passes only on evidence: docs/diff.md states the rule."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain

import pyarrow as pa

from spanfold.analysis.cases import family, naming_labels, variants
from spanfold.analysis.database import Database, Row
from spanfold.analysis.diff import sides, unjudged
from spanfold.analysis.diff.outcome import (
    ELAPSED,
    FASTER,
    NOISE,
    NOT_JUDGED,
    SAME,
    SLOWER,
    Case,
    Difference,
    Figure,
    Key,
    Verdict,
)
from spanfold.errors import SpanfoldError
from spanfold.producers.damage import CACHED_TOKENS, DROPPED_BENCHMARK
from spanfold.support.text import listed

# The share of each side's time that the cases judged must hold.
_COVERED = 0.9
# A smaller change is called none.
_NOTICEABLE = 0.01
# With no limit given, the mean is spoken of where it passes this one and the median does not.
_USUAL_LIMIT = 0.05
# Prompts are of unlike lengths when one side's are typically this many times the other's.
LONGER = 1.5
_CACHED = "Ollama counted cached tokens in the prompt, and does not say how many"
_ONLY_NEW = "only the new profile has it"
_ONLY_BASE = "only the base has it"


def fraction(limit: float | str | None) -> float | None:
    """A bare "0.05" could mean 5% or 0.05%, so text needs its sign. A bare 5 is hardly meant as 500%."""
    if limit is None or limit in (0, 1) or (isinstance(limit, float) and 0 <= limit < math.inf):
        return None if limit is None else float(limit)
    number, sign, rest = str(limit).strip().replace(",", ".").partition("%")
    try:
        if sign and not rest.strip("%") and 0 <= float(number) < math.inf:
            return float(number) / 100
    except ValueError:
        pass
    raise SpanfoldError(f"--fail-over {limit}: give a percentage with its sign, such as 5%")


def judge(base: Database, new: Database, limit: float | None, only_elapsed: bool = False) -> Verdict:
    differences = sides.differences(base, new)
    old, now = _figures(base, new)
    cases = [_worst_place(key, old.get(key, {}), now.get(key, {}), limit) for key in old | now]
    cases = [each for each in cases if any(side and side.high + side.mean for side in (each.base, each.new))]
    if any(each.per == "run" and not each.note for each in cases) and (note := sides.unlike_work(base, new)):
        cases = [_set_aside(each, note) if each.per == "run" else each for each in cases]
    # A kind of work that one side did not record is no case of its own.
    paired = {(each.name, each.per) for each in cases if each.base and each.new}
    cases = [each for each in cases if (each.base and each.new) or (each.name, each.per) not in paired]
    if only_elapsed:
        timed = {each.name for each in cases if each.measure == ELAPSED}
        cases = [
            each if each.name in timed else _set_aside(each, "it has no elapsed time")
            for each in cases
            if each.measure.startswith(ELAPSED) or each.name not in timed
        ]
    if lack := next(sides.lacks(base, new), None):
        return _concluded([_set_aside(each, lack) for each in cases], limit, differences, lack)
    slowest = [{key: places[0] for key, places in side.items()} for side in (old, now)]
    bound = _bound(limit)
    doubts = chain(
        _doubts(cases, *(list(side.values()) for side in slowest)),
        sides.warned(DROPPED_BENCHMARK, base, new),
        unjudged.pauses(base, new, bound),
    )
    verdict = _concluded(cases, limit, differences, next(doubts, None))
    left_out = chain(
        unjudged.slowest_sample(verdict.cases, slowest[0], slowest[1], bound), unjudged.work_in_no_step(new)
    )
    return replace(verdict, reason=" ".join([verdict.reason, *(f"Not judged: {each}." for each in left_out)]))


def judge_sums(base: Database, new: Database, entries: pa.Table, limit: float | None) -> Verdict:
    """Each section's sum in a table of `diff`, or each entry's share where there is no section in common."""
    cases = []
    for row in base.rows("summed_changes", entries=entries):
        old, now = (Figure(*[row[side]] * 4) for side in ("base", "new"))
        case = _compared(Case(row["name"], row["measure"], row["unit"], "run", old, now), old, now, limit)
        if case.measure == "share":
            points = now.median - old.median
            case = replace(case, change=points, word="", failed=_is_over(points, limit))
        cases.append(case)
    lack = next(sides.damage(base, new), None)
    nothing = None if cases else "no entry is in both profiles; pair them with --groups"
    cases = [_set_aside(each, lack) if lack else each for each in cases]
    return _concluded(cases, limit, sides.differences(base, new), lack or nothing)


def _figures(*databases: Database) -> Iterator[dict[Key, dict[int, Row]]]:
    sources = [each.profile.header.sources for each in databases]
    qualifiers = _by_file(databases, variants(*sources, labels=naming_labels(*sources)))
    layered = [bool(each.rows("select 1 from samples where layers > 1 limit 1")) for each in databases]
    for database, own, table in zip(databases, sources, qualifiers, strict=True):
        cached = [any(each.code == CACHED_TOKENS for each in source.warnings) for source in own]
        table = table.append_column("is_cached", pa.array(cached, pa.bool_()))
        found = defaultdict[Key, dict[int, Row]](dict)
        for row in database.rows("cases", qualifiers=table, by_layer=not all(layered)):
            found[row["name"], row["measure"], row["unit"], row["per"]][row["place"]] = row
        yield found


def _by_file(databases: Sequence[Database], tables: list[pa.Table]) -> list[pa.Table]:
    """A trace does not say what it ran. Where the sides have several of the same names, each is a case."""
    query = "select source_id, job from jobs join sources using (source_id) where is_trace and labels is null"
    jobs = [{row["source_id"]: row["job"] for row in each.rows(query)} for each in databases]
    fewer, more = sorted((set(each.values()) for each in jobs), key=len)
    if len(more) < 2 or not fewer or not fewer <= more:
        return tables
    named = (
        [job.get(row["source_id"], row["variant"]) for row in table.to_pylist()]
        for job, table in zip(jobs, tables, strict=True)
    )
    return [table.set_column(1, "variant", [each]) for table, each in zip(tables, named, strict=True)]


def _worst_place(key: Key, old: dict[int, Row], now: dict[int, Row], limit: float | None) -> Case:
    """The slowest rank decides. But if no rank got faster, no load has moved, and any that grew fails."""
    slowest = _case(key, old.get(0), now.get(0), limit)
    if slowest.failed or slowest.note:
        return slowest
    places = {at: _case(key, old[at], now[at], limit) for at in old.keys() & now.keys()}
    worst = max(places, key=lambda at: places[at].growth)
    if not places[worst].failed or any(each.growth <= -_NOTICEABLE for each in places.values()):
        return slowest
    return replace(places[worst], place=now[worst]["located"])


def _case(key: Key, old: Row | None, now: Row | None, limit: float | None) -> Case:
    base, new = (row and Figure(*(row[each.name] for each in fields(Figure))) for row in (old, now))
    case = Case(*key, base or None, new or None)
    if any(row["is_cached"] for row in (old, now) if row):
        return replace(case, note=_CACHED)
    if not (old and now and base and new):
        return replace(case, note=_ONLY_BASE if old else _ONLY_NEW)
    case = _compared(case, base, new, limit)
    return _set_aside(case, note) if (note := _unlike(old, now)) else case


def _unlike(old: Row, now: Row) -> str | None:
    if family(old["producer"]) != family(now["producer"]):
        return "the producers differ"
    if old["model"] and now["model"] and set(old["model"].split(", ")).isdisjoint(now["model"].split(", ")):
        return "the models differ"
    prompts = old["prompt"], now["prompt"]
    if all(prompts) and max(prompts) >= LONGER * min(prompts):
        return (
            f"a prompt has {prompts[0]:,.0f} tokens in the base and {prompts[1]:,.0f} in the new profile, "
            "and more at once cost less each"
        )
    return None


def _set_aside(case: Case, note: str) -> Case:
    return replace(case, word=NOT_JUDGED, failed=False, note=note)


def _bound(limit: float | None) -> float:
    return _USUAL_LIMIT if limit is None else limit


def _is_over(change: float, limit: float | None) -> bool:
    """Exactly at the limit passes, however the division rounds."""
    return limit is not None and change > limit + 1e-12


def _growth(old: float, now: float) -> float:
    return (now - old) / abs(old) if old else math.inf if now else 0.0


def _compared(case: Case, base: Figure, new: Figure, limit: float | None) -> Case:
    median, mean = _growth(base.median, new.median), _growth(base.mean, new.mean)
    bound = _bound(limit)
    by_mean = _is_over(mean, bound) and not _is_over(median, bound)
    change = mean if by_mean else median
    failed = _is_over(change, limit)
    if abs(change) < _NOTICEABLE and not failed:
        word = SAME
    # A few slow steps leave the ranges overlapping, and are no noise if they lift the mean out of the base's.
    elif base.low <= new.high and new.low <= base.high and not (by_mean and new.mean > base.high):
        word = NOISE
    else:
        word = SLOWER if change > 0 else FASTER
    statistic = "mean" if by_mean else "median"
    return replace(
        case, change=change if math.isfinite(change) else None, statistic=statistic, word=word, failed=failed
    )


def _doubts(cases: list[Case], old: list[Row], now: list[Row]) -> Iterator[str]:
    """Why the cases that were judged do not stand for both sides."""
    for whose, side in (("the base", old), ("the new profile", now)):
        if not any(row["covers"] for row in side):
            yield f"{whose} has no whole step, and no other time to compare"
    notes = _names_by_note(cases)
    lost, added = (listed(notes.pop(note, []), 4) for note in (_ONLY_BASE, _ONLY_NEW))
    if sum(any(row["per"] == "run" for row in side) for side in (old, now)) == 1 and lost and added:
        yield "only one profile has steps; name a span that both have with --step-span"
    if lost and not any(each.base and each.new for each in cases):
        yield f"there is no case in common ({lost} → {added}); --gate sums compares sums, or else shares"
    if lost:
        yield f"the new profile lacks {lost}" + f", and the base lacks {added}" * bool(added)
    judged = {(each.name, each.per) for each in cases if not each.note}
    if judged:
        notes.pop(_CACHED, None)
    for note, names in notes.items():
        yield f"in {listed(names, 4)}, {note}" if judged else note
    # A long benchmark must not make up for a trace beside it, so each producer is covered too.
    shared = {row["producer"] for row in old} & {row["producer"] for row in now}
    covers = defaultdict[tuple[str, str], list[float]](lambda: [0.0, 0.0])
    for row in (row for row in now if not row["is_cached"]):
        for producer in {"", row["producer"]} & {"", *shared}:
            covers[producer, row["unit"]][(row["name"], row["per"]) in judged] += row["covers"]
    least = min((done / (done + rest) for rest, done in covers.values() if rest), default=1)
    if least < _COVERED:
        yield f"the cases judged hold only {least:.1%} of the new profile's time, as the base lacks {added}"


def _names_by_note(cases: list[Case]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for note, name in dict.fromkeys((each.note, each.name) for each in cases if each.note):
        found[note].append(name)
    return found


def _concluded(
    cases: list[Case], limit: float | None, differences: list[Difference], doubt: str | None
) -> Verdict:
    failed = any(each.failed for each in cases)
    code = 0 if limit is None else 1 if failed else 2 if doubt else 0
    outcome = "no limit" if limit is None else ("pass", "fail", "cannot judge")[code]
    order = [SLOWER, FASTER, NOISE, SAME, "", NOT_JUDGED]
    cases = sorted(cases, key=lambda each: (not each.failed, order.index(each.word)))
    if doubt and not failed and (limit is not None or all(each.word != SLOWER for each in cases)):
        reason = f"Cannot judge: {doubt}."
    elif doubt:
        reason = f"{_outcome(cases)} The rest cannot be judged: {doubt}."
    else:
        notes = _names_by_note(cases).items()
        reason = " ".join(
            [_outcome(cases), *(f"Not judged: {listed(each, 4)} ({note})." for note, each in notes)]
        )
    return Verdict(outcome, code, reason, limit, differences, cases)


def _outcome(cases: list[Case]) -> str:
    """It speaks of a case that failed if any did, and else of the largest change, in elapsed time first."""
    ordered = sorted(cases, key=lambda each: (not each.failed, each.measure != ELAPSED, -abs(each.growth)))
    first = {each.word: each for each in reversed(ordered)}
    worst = next((each for each in ordered if each.failed and each.word != NOISE), ordered[0])
    if worst.measure == "share":
        return "Only shares are compared" + f": {worst}" * worst.failed + "."
    if worst.failed and worst.word == NOISE:
        return f"Within noise, but over the limit: {worst}, though the samples vary too widely to be sure."
    if SLOWER in first and FASTER in first:
        return f"Slower in part and faster in part: {first[SLOWER]}, and {first[FASTER]}."
    for word in (SLOWER, FASTER):
        if word in first:
            return f"{word.capitalize()}: {first[word]}."
    if NOISE in first:
        return f"Within noise: the samples vary too widely to tell whether {first[NOISE].title} changed."
    sampled = any(each.base and each.base.samples > 1 for each in cases)
    return f"About the same: no {'median' if sampled else 'case'} changed by {_NOTICEABLE:.0%}."
