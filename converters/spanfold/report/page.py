"""`spanfold.write_report`: the page's parts and its data, packed into one HTML file."""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.resources import files
from string import Template
from typing import NamedTuple

import msgspec

from spanfold.analysis.database import Database
from spanfold.analysis.summary.groups import Groups, load
from spanfold.edit.cut import Names, Numbers
from spanfold.edit.scope import scoped
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, inputs_of
from spanfold.producers.private import without_hosts
from spanfold.report import content, differences, pruning
from spanfold.report.labels import labels
from spanfold.report.notices import noted
from spanfold.report.pruning import Json
from spanfold.support.files import STANDARD_STREAM, Location, identity, replacing

MAX_BYTES = 5_000_000

_SCRIPTS = ("elements", "names", "tip", "table", "charts", "answers", "history", "flame", "profile")


class Shown(NamedTuple):
    """`arguments` is how a command names the profile, quoted for a shell."""

    profile: Profile
    title: str
    arguments: str = "IN"


def write_report(
    profile: Profile,
    path: Location,
    *,
    new: Profile | None = None,
    over: str | None = None,
    groups: Groups | None = None,
    layer_token: str | None = None,
    steps: Numbers | None = None,
    tracks: Names | None = None,
    step_span: str | None = None,
    step_start: str | None = None,
    capture: Profile | None = None,
) -> None:
    """Write an HTML page that works offline, replacing the file only on success.

    With `new`, it starts with what changed since `profile`. `over` is the label that orders several runs, as
    for `trend`. The other arguments are as for `summary`.
    """
    profiles = [profile] if new is None else [profile, new]
    if not all(isinstance(each, Profile) for each in profiles):
        raise SpanfoldError("write_report takes profiles; get them from spanfold.read")
    check(os.fspath(path), (each for profile in profiles for each in inputs_of(profile)), groups)
    scope = partial(
        scoped, steps=steps, tracks=tracks, step_span=step_span, step_start=step_start, capture=capture
    )
    shown = [Shown(scope(each), _title(each)) for each in map(without_hosts, profiles)]
    write(shown, os.fspath(path), groups, layer_token, over)


def _title(profile: Profile) -> str:
    sources = profile.header.sources
    if len(sources) == 1 and sources[0].name:
        return sources[0].name
    return f"{' and '.join(dict.fromkeys(each.producer for each in sources)) or 'empty'} profile"


def check(path: str, inputs: Iterable[str | None], groups: Groups | None) -> None:
    """Refuses an output that would do harm, before long work. `inputs` are identities."""
    if path == STANDARD_STREAM:
        return
    rule_file = identity(os.fspath(groups)) if isinstance(groups, str | os.PathLike) else None
    if identity(path) in {*inputs, rule_file} - {None}:
        raise SpanfoldError(f"{path}: this is also an input; choose another output name")
    if not path.lower().endswith((".html", ".htm")):
        raise SpanfoldError(f"{path}: a report is a web page; give it a name that ends in .html")


def write(
    shown: Sequence[Shown], path: str, groups: Groups | None, token: str | None, over: str | None
) -> None:
    profiles = [each.profile for each in shown]
    check(path, (each for profile in profiles for each in inputs_of(profile)), groups)
    rules = None if groups is None else load(groups)
    with replacing(path) as sink:
        databases = [Database(each, token) for each in profiles]
        changes = differences.gather(databases[0], databases[1], groups) if len(shown) > 1 else None
        found = []
        for each, database in zip(shown, databases, strict=True):
            with noted(f"{each.title}: " if changes else "") as notices:
                found.append((content.gather(database, each.arguments, rules, over), notices))
                if rules and not changes:  # a comparison has warned of the patterns that neither side has
                    rules.warn()
        rows = pruning.MOST_ROWS
        while True:
            data = {
                "titles": [pruning.text(each.title, rows) for each in shown],
                "profiles": [content.describe(*each, rows) for each in found],
                "differences": changes and differences.describe(changes, rows),
            }
            if len(page := _page(data | {"labels": labels(data)})) < MAX_BYTES or rows == 1:
                break
            rows //= 2
        sink.write(page)


def _asset(name: str) -> str:
    return (files("spanfold.report") / "assets" / name).read_text("utf-8")


def _page(data: Json) -> bytes:
    script = "\n".join(_asset(f"{name}.js") for name in (*_SCRIPTS, "differences", "main"))
    parts = {
        "style": _asset("page.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Deflated to fit, and in base 64, which no name can end a `<script>` from.
        "data": base64.b64encode(zlib.compress(msgspec.json.encode(data))).decode(),
    }
    return Template(_asset("page.html")).substitute(parts).encode()
