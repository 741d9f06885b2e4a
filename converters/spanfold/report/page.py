"""`spanfold.write_report`: the page's parts and its data, packed into one HTML file."""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import msgspec

from spanfold.analysis.summary.groups import Groups, load
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile, inputs_of
from spanfold.report import content, differences
from spanfold.support.files import STANDARD_STREAM, Location, identity, replacing

MAX_BYTES = 5_000_000

_MOST_ROWS = 4096
_SCRIPTS = ("text.js", "table.js", "charts.js", "flame.js", "profile.js", "differences.js", "main.js")


def write_report(
    profile: Profile,
    path: Location,
    *,
    new: Profile | None = None,
    groups: Groups | None = None,
    layer_token: str | None = None,
) -> None:
    """Write an HTML page that works offline, replacing the file only on success.

    With `new`, it starts with what changed since `profile`. `groups` and `layer_token` are as for `summary`.
    """
    profiles = [profile] if new is None else [profile, new]
    if not all(isinstance(each, Profile) for each in profiles):
        raise SpanfoldError("write_report takes profiles; get them from spanfold.read")
    write(profiles, [_title(each) for each in profiles], os.fspath(path), groups, layer_token)


def check(path: str, inputs: Iterable[str | None], groups: Groups | None) -> None:
    """Refuses what `write` would, so that it can be asked before long work. `inputs` are identities."""
    if path == STANDARD_STREAM:
        return
    rule_file = identity(os.fspath(groups)) if isinstance(groups, str | os.PathLike) else None
    if identity(path) in {*inputs, rule_file} - {None}:
        raise SpanfoldError(f"{path}: this is also an input; choose another output name")
    if not path.lower().endswith((".html", ".htm")):
        raise SpanfoldError(f"{path}: a report is a web page; give it a name that ends in .html")


def write(
    profiles: Sequence[Profile], titles: Sequence[str], path: str, groups: Groups | None, token: str | None
) -> None:
    check(path, (each for profile in profiles for each in inputs_of(profile)), groups)
    rules = load(groups)
    with replacing(path) as sink:
        changes = differences.gather(profiles[0], profiles[1], groups, token) if len(profiles) > 1 else None
        found = [content.gather(*each, rules, token) for each in zip(profiles, titles, strict=True)]
        parts, rows = _fixed_parts(), _MOST_ROWS
        while True:
            data = {
                "profiles": [content.describe(each, rows) for each in found],
                "differences": changes and differences.describe(changes, rows),
            }
            page = Template(_asset("page.html")).substitute(parts, data=_packed(msgspec.json.encode(data)))
            if len(encoded := page.encode()) < MAX_BYTES or rows == 1:
                break
            rows //= 2
        sink.write(encoded)


def _title(profile: Profile) -> str:
    sources = profile.header.sources
    if len(sources) == 1 and sources[0].name:
        return sources[0].name
    return f"{' and '.join(dict.fromkeys(each.producer for each in sources)) or 'empty'} profile"


def _asset(name: str) -> str:
    return (files("spanfold.report") / "assets" / name).read_text("utf-8")


def _fixed_parts() -> dict[str, str]:
    from plotly.offline import get_plotlyjs

    script = "\n".join(map(_asset, _SCRIPTS))
    return {
        "style": _asset("page.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "plotly": _packed(get_plotlyjs().encode()),
    }


def _packed(data: bytes) -> str:
    """Deflated to fit, and in base 64, which no name can end a `<script>` from."""
    return base64.b64encode(zlib.compress(data)).decode()
