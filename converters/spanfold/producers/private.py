"""What producers put in a header that its owner would not pass on, and a profile without it."""

import functools
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from spanfold.model.header import Header, Source
from spanfold.model.json_text import exact_json
from spanfold.model.profile import Profile
from spanfold.model.renaming import replacing_words, with_texts

# Gives a text's replacement, or None to leave it out. It is told the keys above the text.
Rewrite = Callable[[tuple[str, ...], str], str | None]

# A member that has one of these words in its key is left out, unless it is a number.
_PRIVATE_WORDS = frozenset(
    {"cmd", "cmdline", "command", "commandline", "argv", "invocation"}
    | {"env", "envs", "environ", "environment", "secret", "password", "passwd", "credentials", "token"}
    | {"addr", "address", "addresses", "ip", "ips", "url", "uri", "endpoint", "endpoints", "rpc"}
    | {"cwd", "pwd", "home", "dir", "directory", "folder", "logdir", "workdir"}
)
_PRIVATE_KEYS = ("args", "arguments", "api_key")
# XPlane's plane for the recording's times.
_NOT_PRIVATE = "Task Environment"
_PATH_WORDS = frozenset({"path", "file", "filename", "location", "tracename"})
HOST_KEY = re.compile(r"(?i)(?:^|[_ .-])host(?:[_ -]?names?|s)?$|^(?:node|machine_)(?:_?name)?$")
_OF_HOST = re.compile("(?i)host|node|machine")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_COMMAND = re.compile(r"\s--[A-Za-z]|^(?=\S*[/\\]|python|torchrun)\S+\s+(?:-[A-Za-z]|\S+\.(?:py|sh)\b)")
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}=(?!=)\S+")
_HEX, _BYTE = "[0-9a-fA-F]{1,4}", r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IP = (
    rf"(?<![\w.])(?<!==){_BYTE}(?:\.{_BYTE}){{3}}(?!\.?\w)"
    rf"|(?<![\w:])(?!c10)(?:(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})(?![\w:])"
)
ADDRESS = re.compile(
    r"(?<![\w+])[a-z][a-z0-9+]{1,15}://[^\s\"']+"
    rf"|(?:{_IP})(?::\d+)?"
    # ggml calls a remote device `RPC[HOST:PORT]`.
    r"|(?:(?<=RPC\[)|(?<=RPC\d\[))[\w.-]+:\d+"
    # A host and its port, which a source file and its line is not.
    r"|(?<![\w.:/-])(?![\w.-]*\.(?:c|cc|cpp|cu|cuh|h|hpp|py|js|go|rs):)"
    r"(?:localhost|[A-Za-z][\w.]{0,63}(?:-|\.(?=[A-Za-z]))[\w.-]{1,190}):\d{2,5}(?![\w:])"
)
_WITH_PORT = re.compile(r"\[?([A-Za-z\d][\w.-]*|[\da-fA-F:]+(?=\]))\]?:\d{4,5}")
# A folder's name can hold spaces. It holds no colon, as the parts of `/job:worker/task:0` do.
_FOLDER = r"""[^\s/\\:"'](?:[^/\\:"'\n]{0,254}[^\s/\\:"'])?[/\\]+"""
_ABSOLUTE = re.compile(rf"""(?<![\w/\\.)\]])(?:~|\.\.?|[A-Za-z]:|\\)?[/\\]+(?:{_FOLDER})+([^\s/\\:"']*)""")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,9}\b")
_RELATIVE = re.compile(rf"[^\s/\\]*[/\\]\S*{_EXTENSION.pattern}")
# TensorBoard's handler names a trace after its host, and iprof its tracks.
_NAMED_AFTER_HOST = re.compile(r"([^/\\]+)_\d+\.\d+\.pt\.trace\.json|(?:HOST|DEVICE)<([^<>]+)>")
_DEEPEST = 32
_NO_TEXT = int | float | Decimal | None

_DECODER = msgspec.json.Decoder(float_hook=Decimal)


def without_private(profile: Profile) -> Profile:
    """The profile with no folder, command line, environment or network address in its header.

    Every reader's result and every output passes through here. Host names stay.
    """
    return with_texts(profile, _public_source, _public_name)


def without_hosts(profile: Profile) -> Profile:
    """`without_private`, with a made-up name for each host, as every output but the stored forms has."""
    profile = without_private(profile)
    if not (names := host_names(profile.header)):
        return profile
    hidden = replacing_words(names)

    def rewrite(keys: tuple[str, ...], text: str) -> str:
        return text if keys[-1] == "model" else hidden(text)

    def source(old: Source) -> Source:
        return replace(with_metadata(old, rewrite, hidden), name=hidden(old.name))

    return with_texts(profile, source, hidden)


def public_members(members: Mapping[str, Any]) -> dict[str, Any]:
    """What the header keeps of a producer's metadata."""
    return dict(_rewritten(dict(members), (), functools.partial(_public_value, "")))


def _public_source(source: Source) -> Source:
    rewrite = functools.partial(_public_value, source.id)
    events = (
        _public_event(each, source.id if _OF_HOST.search(each) else "") for each in source.metadata_events
    )
    rest = with_metadata(replace(source, metadata_events=()), rewrite, _without_places)
    return replace(rest, metadata_events=tuple(events))


@functools.lru_cache(1024)
def _public_event(text: str, source_id: str) -> str:
    """The ranks of a job have much the same metadata events. Only a made-up host depends on the source."""
    return _rewritten_json(text, functools.partial(_public_value, source_id), True)


def _public_value(source_id: str, keys: tuple[str, ...], text: str) -> str | None:
    if not HOST_KEY.search(keys[-1]):
        return _public_text(keys[-1], text, keys[0] == "args")
    host = with_port[1] if (with_port := _WITH_PORT.fullmatch(text)) else text
    return _made_up_host(source_id) if ADDRESS.search(host) else _without_places(host)


@functools.lru_cache(1024)
def _public_text(key: str, text: str, in_event: bool) -> str | None:
    if _WITH_PORT.fullmatch(text) or text.startswith('{"'):  # JSON that was given as text is not looked into
        return None
    if "version" in key.lower() and not _ABSOLUTE.search(text):  # 12.4.5.8 is no address
        return text
    if in_event or "model" in key.lower():  # a model is often a folder, and is known by it
        return _public_name(text)
    if _COMMAND.search(text):
        return None
    if _RELATIVE.fullmatch(text) or not _PATH_WORDS.isdisjoint({key.lower(), *_words(key)}):
        return file_name(text)
    return _without_places(_VARIABLE.sub("(variable)", text))


@functools.lru_cache(1024)
def _public_name(name: str) -> str:
    """A process may be named by its whole command line. Its program is enough."""
    if _COMMAND.search(name):
        return file_name(next((word for word in name.split() if "=" not in word), ""))
    if _RELATIVE.fullmatch(name):
        return file_name(name)
    return _ABSOLUTE.sub(r"\1", ADDRESS.sub("(address)", name))


def _without_places(text: str) -> str:
    return _ABSOLUTE.sub(
        lambda path: path[1] if _EXTENSION.search(path[1]) else "(folder)", ADDRESS.sub("(address)", text)
    )


def file_name(path: str) -> str:
    """Without the folders, which can hold a user's name."""
    return re.split(r"[/\\]", path)[-1]


def _words(key: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(key)}


@functools.lru_cache(1024)
def _is_private(key: str) -> bool:
    if key == _NOT_PRIVATE:
        return False
    return key in _PRIVATE_KEYS or not _PRIVATE_WORDS.isdisjoint(_words(key)) or _without_places(key) != key


def _rewritten(value: Any, keys: tuple[str, ...], rewrite: Rewrite) -> Any:
    """A JSON value without its private members and with each text rewritten, or None if nothing is left."""
    if isinstance(value, str):
        return rewrite(keys, value)
    if not isinstance(value, dict | list):
        return value
    if len(keys) > _DEEPEST:
        return None
    if isinstance(value, list):
        items = [(old, _rewritten(old, (*keys, *keys[-1:]), rewrite)) for old in value]
        return [new for old, new in items if new is not None or old is None]
    members = {}
    for key, old in value.items():
        if isinstance(old, _NO_TEXT):
            members[key] = old
        elif not _is_private(key) and (new := _rewritten(old, (*keys, key), rewrite)) is not None:
            members[key] = new
    return members


def _rewritten_json(text: str, rewrite: Rewrite, is_event: bool = False) -> str:
    """The same text if nothing in it changes. Text that is no JSON object is left for `validate` to find."""
    try:
        old = _DECODER.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
    if not isinstance(old, dict):
        return text
    own = {key: old[key] for key in ("ph", "name", "pid", "tid", "args") if is_event and key in old}
    new = _rewritten({key: old[key] for key in old if key not in own}, (), rewrite) | own
    if "args" in own:  # an event such as {"name": "command_line", "args": {"value": ...}} says what they are
        new["args"] = {} if _is_private(str(own.get("name"))) else _rewritten(own["args"], ("args",), rewrite)
    return text if new == old else exact_json(new).decode()


def with_metadata(source: Source, rewrite: Rewrite, reword: Callable[[str], str]) -> Source:
    """`rewrite` is for the texts of its metadata and metadata events, and `reword` for its warnings."""
    return replace(
        source,
        metadata=_rewritten_json(source.metadata, rewrite),
        metadata_events=tuple(_rewritten_json(each, rewrite, True) for each in source.metadata_events),
        warnings=tuple(
            replace(each, message=reword(each.message), place=reword(each.place)) for each in source.warnings
        ),
    )


def metadata_texts(source: Source) -> list[tuple[str, str]]:
    """Each text in the source's metadata and metadata events, after its key."""
    found = []

    def note(keys: tuple[str, ...], text: str) -> str:
        found.append((keys[-1], text))
        return text

    with_metadata(source, note, str)
    return found


def host_names(header: Header) -> dict[str, str]:
    """Each host that the header names, with a name to give it in public."""
    tracks: dict[str, list[str]] = {}
    for track in header.tracks:
        tracks.setdefault(track.source_id, []).append(track.name)
    names: dict[str, str] = {}
    for source in header.sources:
        texts = metadata_texts(source)
        hosts = [text for key, text in texts if HOST_KEY.search(key)]
        for text in (source.name, *tracks.get(source.id, ()), *(text for _, text in texts)):
            hosts += [found[1] or found[2] for found in [_NAMED_AFTER_HOST.match(file_name(text))] if found]
        for number, host in enumerate(dict.fromkeys(filter(None, hosts))):
            made_up = names.setdefault(host, _made_up_host(source.id) + f"-{number + 1}" * bool(number))
            names.setdefault(host.partition(".")[0] if host[0].isalpha() else host, made_up)
    return {
        host: name
        for host, name in names.items()
        if not re.fullmatch("(?:local)?host|host-[0-9a-f]{6}.*", host)
    }


def _made_up_host(source_id: str) -> str:
    """A hash of the host's own name would confirm a guess, and a count would repeat from file to file."""
    return f"host-{source_id[:6]}"
