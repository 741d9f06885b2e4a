"""A profile for a public attachment: the same figures, without what says whose they are."""

import functools
import re
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from spanfold.errors import SpanfoldError, warn
from spanfold.model.arrays import Mask, bounds_of, integers, is_any, is_true, labels, nullable
from spanfold.model.columns import COMPACT, Bounds
from spanfold.model.header import Header, Source
from spanfold.model.members import Members, members, unquoted
from spanfold.model.profile import Profile, derive, known_rows, scan, schema_of
from spanfold.model.renaming import renamings, replacing_words, with_names, with_texts
from spanfold.producers import private
from spanfold.producers.runs import file_of, folder_of
from spanfold.support.text import counted, listed

# For `args` and for `extra`, the keys whose text may stay.
_Keys = dict[str, set[str]]

_NAMES = ("name", "category", "op", "launch_op", "lane")
_DECLARATION = re.compile(r'"name":\s*"(?:process|thread)_(?:name|labels|sort_index)"')
_USER_KEY = re.compile(r"(?i)(?:^|[_ .-])(?:user(?:[_ -]?name)?|login|owner|started_by)$")
_HOME = r"(?:[A-Za-z]:)?[/\\](?:home|Users)[/\\]+"
_USER_FOLDER = re.compile(rf"{_HOME}([^/\\]+)[/\\]")
# An ONNX node's name is a path too, so in a name only the paths of people's files are taken for such.
_PERSONAL_PATH = re.compile(
    rf"""(?:{_HOME}[^/\\]+|(?<![\w.])(?:/(?:root|tmp|mnt|opt|scratch|workspace)|~))[/\\](?:[^\s"']*[/\\])?"""
)
# PyTorch writes a frame as `PATH(LINE): NAME`, whose path can hold spaces. In others it may be anywhere.
_FRAME_PATH = re.compile(r"^[^<].*?(?=\(\d+\): )|(?<![^\s($\[])[^\s($\[]+\.(?:py[cx]?|ipynb)\b")
# PyTorch leaves `site-packages` out of a frame's path, so a library is known by its name.
_LIBRARIES = sys.stdlib_module_names | {
    *("torch", "torchvision", "torchaudio", "triton", "numpy", "jax", "flax", "tensorflow", "keras"),
    *("transformers", "diffusers", "accelerate", "peft", "datasets", "deepspeed", "megatron", "lightning"),
    *("pytorch_lightning", "vllm", "sglang", "flash_attn", "flashinfer"),
}
_INSTALLED = re.compile(r".*(?:(?:site|dist)-packages|/lib(?:64)?/python3[\d.]*)/|(?:.*/)?(?=pytorch/torch/)")
# Numbers and lists of them, also as text, as in "[0, 1]" and "0x7f", and objects that hold only those.
_NUMBERS = (
    r'^(?:[-+\s,\[\](){}"]|0x[0-9a-fA-F]{1,16}\b|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?\b|\d+\.[",\]]|"\w+":'
    r"|(?i:true|false|null|none|nan|inf|infinity)\b)*$"
)


def redact(profile: Profile) -> Profile:
    """The profile without host and user names, file names, folders, labels and free text.

    Every figure stays the same, and a `SpanfoldWarning` says what was removed. The names of operators,
    annotations, functions and threads stay, and so does a secret that is written in one.
    """
    if not isinstance(profile, Profile):
        raise SpanfoldError("redact takes a profile; get one from spanfold.read")
    profile = private.without_private(profile)
    header, keys = profile.header, _harmless_keys(profile.header)
    names, annotations, dropped = _survey(profile, keys)
    hosts, users = private.host_names(header), _user_names(header, names)
    hidden = replacing_words(users | hosts)

    def public(text: str) -> str:
        return hidden(_public_name(text))

    # A user called `triton` must not rename kernels, so only the names that people wrote are searched.
    renamed = renamings(names, lambda name: public(name) if name in annotations else _public_name(name))
    sources = _Sources(keys["args"], public)
    result = with_texts(profile, sources.redacted, public)
    result = _with_harmless_args(with_names(result, _NAMES, renamed), keys)

    removed = {
        counted(len(set(hosts.values())), "host name"): hosts,
        counted(len(users), "user name"): users,
        "the inputs' file names": any(source.name for source in header.sources),
        "the labels": any(source.labels for source in header.sources),
        f"folders, hosts or addresses in {counted(len(renamed), 'name')}": renamed,
        f"the metadata {listed(sorted(sources.dropped))}": sources.dropped,
        f"the args {listed([key for key, _ in dropped.most_common()])}": dropped,
        f"the text of the columns {listed(_unknown_texts(profile))}": _unknown_texts(profile),
    }
    found = "; ".join(what for what, any_found in removed.items() if any_found)
    warn(f"redaction removed {found or 'nothing'}. The names of operators, annotations and threads stay")
    return result


def _public_name(name: str) -> str:
    name = private.ADDRESS.sub("(address)", name)
    return _PERSONAL_PATH.sub("", _FRAME_PATH.sub(lambda found: _public_path(found[0]), name))


def _public_path(path: str) -> str:
    forward = path.replace("\\", "/")
    if installed := _INSTALLED.match(forward):
        return path[installed.end() :]
    if "/" not in forward or forward.partition("/")[0] in _LIBRARIES:
        return path
    name = private.file_name(path)  # a user's `queue.py` must not pass for Python's
    return f"./{name}" if name.removesuffix(".py") in sys.stdlib_module_names else name


def _user_names(header: Header, names: set[str]) -> dict[str, str]:
    texts = (each for source in header.sources for each in private.metadata_texts(source))
    users = {text for key, text in texts if text and _USER_KEY.search(key)}
    users |= {user for name in names for user in _USER_FOLDER.findall(name)}
    return {user: f"user-{number}" for number, user in enumerate(sorted(users), 1)}


def _harmless_keys(header: Header) -> _Keys:
    known = tomllib.loads((files("spanfold.producers") / "harmless.toml").read_text("utf-8"))
    own = (key for source in header.sources for key in known["producers"].get(source.producer, ()))
    return {"args": {*known["any"], *own}, "extra": set(known["extra"])}


def _keeps(harmless: set[str], found: Members) -> Mask:
    """For each entry of `found`."""
    keys = unquoted(found.keys).dictionary_encode()
    keep = is_true(pc.match_substring_regex(found.values, _NUMBERS))
    texts = np.flatnonzero(~keep & is_any(keys, *harmless))
    keep[texts] = _stay(found.values.take(texts).dictionary_encode())
    return keep & _stay(keys)


def _stay(texts: pa.DictionaryArray) -> Mask:
    distinct = [_is_public(text) for text in texts.dictionary.to_pylist()]
    return np.array(distinct, np.bool_)[integers(texts.indices)]


@functools.lru_cache(1 << 14)
def _is_public(text: str) -> bool:
    return _public_name(text) == text


def _survey(profile: Profile, keys: _Keys) -> tuple[set[str], set[str], Counter[str]]:
    """Every name, those of annotations, and the keys that will be dropped."""
    names, annotations, dropped = set[str](), set[str](), Counter[str]()
    for batch in scan(profile, [*_NAMES, "role", "args", "extra"]):
        for column in _NAMES:
            names.update(filter(None, batch[column].dictionary.to_pylist()))
        is_free = is_any(batch["role"], "annotation") | is_true(batch["role"].is_null())
        annotations.update(batch["name"].filter(is_free).unique().to_pylist())
        for column, objects in (("args", batch["args"]), ("extra", batch["extra"].dictionary)):
            found = members(objects)
            for each in unquoted(found.keys.filter(~_keeps(keys[column], found))).value_counts().to_pylist():
                dropped[each["values"]] += each["counts"]
    return names, annotations, dropped


def _unknown_texts(profile: Profile) -> list[str]:
    """The columns that another tool added and that may hold text."""
    added = (field for field in schema_of(profile) if field.name not in COMPACT.names)
    return [field.name for field in added if not pa.types.is_primitive(field.type)]


def _with_harmless_args(profile: Profile, keys: _Keys) -> Profile:
    emptied = _unknown_texts(profile)

    def harmless(column: str, objects: pa.StringArray) -> pa.StringArray:
        found = members(objects)
        chosen = np.flatnonzero(_keeps(keys[column], found)[found.entry])
        pairs = pc.binary_join_element_wise(found.keys.take(found.entry[chosen]), found.texts(chosen), ":")
        counts = np.diff(np.searchsorted(chosen, found.bounds))
        lists = pa.ListArray.from_arrays(bounds_of(counts).astype(np.int32), pairs)
        joined = pc.binary_join_element_wise("{", pc.binary_join(lists, ","), "}", "")
        return joined.take(nullable(np.where(counts > 0, np.arange(len(counts)), -1), -1))

    def redacted(column: str, values: pa.Array) -> pa.Array:
        if column == "args":
            return harmless(column, values)
        if column == "extra":
            return labels(integers(values.indices, -1), harmless(column, values.dictionary))
        return pa.nulls(len(values), values.type) if column in emptied else values

    def scanner(columns: Sequence[str], within: Bounds) -> Iterator[pa.RecordBatch]:
        for batch in scan(profile, columns, within):
            yield pa.record_batch(list(map(redacted, columns, batch.columns)), schema=batch.schema)

    return derive(profile, scanner=scanner, rows=known_rows(profile), counted=True)


class _Sources:
    """Inputs are numbered. Those that shared a file or a folder still do, as that tells runs apart."""

    def __init__(self, harmless: set[str], public: Callable[[str], str]) -> None:
        self._harmless, self._public = harmless, public
        self._files: dict[str, int] = {}
        self._folders: dict[str, int] = {}
        self._prefixes: dict[str, int] = {}
        self.dropped: set[str] = set()

    def redacted(self, source: Source) -> Source:
        declarations = tuple(filter(_DECLARATION.search, source.metadata_events))
        name, cuts = self._name(source), tuple(map(self._public, source.cuts))
        source = replace(source, name=name, metadata_events=declarations, cuts=cuts, labels="")
        return private.with_metadata(source, self._value, self._message)

    def _name(self, source: Source) -> str:
        file, folder = file_of(source), folder_of(source)
        if not file:
            return ""
        above = f"run-{self._folders.setdefault(folder, len(self._folders) + 1)}/" if folder else ""
        number = self._files.setdefault(file, len(self._files) + 1)
        process = source.name.removeprefix(file)
        if process and source.dialect == "csv":  # which is named after its files
            process = f": {self._prefixes.setdefault(process, len(self._prefixes) + 1)}"
        return f"{above}input-{number}{self._public(process)}"

    def _value(self, keys: tuple[str, ...], text: str) -> str | None:
        if keys in (("args", "name"), ("args", "labels")) or private.HOST_KEY.search(keys[-1]):
            return self._public(text)
        is_known = keys[-1] in self._harmless or keys[-1].lower().endswith("version")
        is_device = (keys[0], keys[-1]) == ("deviceProperties", "name")
        if is_known or is_device or re.match(_NUMBERS, text, re.ASCII):
            return _public_name(text)
        self.dropped.add(".".join(dict.fromkeys(keys)))
        return None

    def _message(self, text: str) -> str:
        """A warning may quote the input, or pass on what the profiler said."""
        return self._public(re.sub(r"(?s)(?<= reported: ).*|(?<!\w)'[^']*'(?!\w)", "(redacted)", text))
