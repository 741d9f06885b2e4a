"""The TOML description of a model, checked."""

import difflib
import re
import tomllib
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from spanfold.readers.estimate.units import SCORE
from spanfold.readers.input import Input
from spanfold.support.limits import MIB

MOST_LAYERS = 10_000
MOST_OPS = 200
MOST_BYTES = MIB

Mode = Literal["none", "selective", "full"]
Entry = Literal["none", "selective", "full", "embedding", "output"]

Layers = Annotated[int, Meta(ge=0, le=MOST_LAYERS)]
Size = Annotated[int, Meta(ge=0, le=10**9)]
Positive = Annotated[int, Meta(ge=1, le=10**9)]
Share = Annotated[float, Meta(ge=0, le=1)]
# By op name. Their values are checked by `_check_ops`, because msgspec's messages leave out the key.
ByOp = Annotated[dict[str, Any], Meta(max_length=MOST_OPS)]

_VALUES: dict[str, Any] = {
    "loads": Annotated[float, Meta(ge=0, le=1e30)],
    "counts": Annotated[float, Meta(ge=0, le=1e6)],
    "switches": Annotated[int, Meta(ge=0, le=1)],
}

T = TypeVar("T")


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Census(_Table, frozen=True):
    """The measured fractions of the matrix products that the house policy recomputes."""

    attention: Share | None = None
    ffn: Share | None = None


class LatentAttention(_Table, frozen=True):
    hidden: Positive
    heads: Positive
    kv_heads: Positive
    value_width: Positive
    rotary_width: Size
    kv_latent: Size
    query_latent: Size = 0
    nope_width: Size = 0


class Kind(_Table, frozen=True):
    """What a layer is made of."""

    loads: ByOp = {}
    counts: ByOp = {}
    census: Census | None = None
    latent_attention: LatentAttention | None = None


class Group(_Table, frozen=True):
    kind: str
    count: Layers


class Range(_Table, frozen=True):
    first: Layers = 0
    count: Layers | None = None
    mode: Mode | None = None
    switches: ByOp | None = None


class Description(Kind, frozen=True):
    unit: Annotated[str, Meta(min_length=1)] = SCORE
    training: bool = True
    layers: Layers | None = None
    stages: list[list[Layers | list[Entry]]] | None = None
    schedule: Literal["interleaved", "zero_bubble_v"] = "interleaved"
    micro_batches: Positive = 1
    kinds: dict[str, Any] = {}
    stack: list[Group] = []
    switches: ByOp = {}
    recompute: Annotated[list[Range], Meta(max_length=MOST_LAYERS)] = []


_TABLES = (Description, Census, LatentAttention, Group, Range)
_TOML_WORDS = {"object": "table", "str": "string", "int": "integer", "bool": "boolean", "float": "number"}


def read_description(source: Input) -> tuple[Description, dict[str, Kind]]:
    """The description, and each kind of layer with what it leaves out filled in from the top level."""
    try:
        document = tomllib.loads(source.text(MOST_BYTES))
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, tomllib.TOMLDecodeError) else "a value is too long or too deep"
        raise source.error(f"not valid TOML: {cause}; correct it") from error
    description = _convert(document, Description, source, "")
    _check_ops(source, "", loads=description.loads, counts=description.counts, switches=description.switches)
    for number, span in enumerate(description.recompute):
        _check_ops(source, f"recompute[{number}].", switches=span.switches or {})
    kinds = {name: _kind(description, name, source) for name in description.kinds}
    for number, group in enumerate(description.stack):
        if group.kind not in kinds:
            raise source.error(f"no kind {group.kind!r}; describe it under [kinds]", f"stack[{number}].kind")
    for name in dict.fromkeys(group.kind for group in description.stack) or [None]:
        _check_priced(description if name is None else kinds[name], source, name)
    return description, kinds


def _kind(base: Description, name: str, source: Input) -> Kind:
    own = _convert(base.kinds[name], Kind, source, f"kinds.{name}")
    _check_ops(source, f"kinds.{name}.", loads=own.loads, counts=own.counts)
    return Kind(
        loads=base.loads | own.loads,
        counts=base.counts | own.counts,
        census=own.census or base.census,
        latent_attention=own.latent_attention or base.latent_attention,
    )


def _check_ops(source: Input, prefix: str, **tables: dict[str, Any]) -> None:
    for table, values in tables.items():
        for op, value in values.items():
            if not op.strip() or "/" in op:
                raise source.error(f"{op!r} cannot be part of a path; rename the op", f"{prefix}{table}")
            _convert(value, _VALUES[table], source, f"{prefix}{table}.{op}")


def _check_priced(kind: Kind, source: Input, name: str | None) -> None:
    place = "" if name is None else f"kinds.{name}"
    for op, count in kind.counts.items():
        if count and op not in kind.loads:
            raise source.error(f"{op!r} has a count and no load; add it to [loads], or respell it", place)
    if not any(kind.counts.values()):
        raise source.error("the layers have no ops; give each op an entry in [loads] and in [counts]", place)


def _convert(value: Any, shape: type[T], source: Input, place: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).partition(" - at `$")
        raise source.error(_explain(cause), f"{place}{inner.rstrip('`')}".lstrip(".")) from error


def _explain(cause: str) -> str:
    """msgspec's complaint in the words of TOML, with what to do."""
    if (key := cause.removeprefix("Object contains unknown field ")) != cause:
        key = key.strip("`")
        keys = [name for table in _TABLES for name in table.__struct_fields__]
        if key in keys:
            return f"the key {key!r} does not belong in this table; move it (top-level keys come first)"
        close = difflib.get_close_matches(key.lower()[:40], keys, 1)
        return f"unknown key {key!r}; " + (f"did you mean {close[0]!r}?" if close else "remove it")
    if (key := cause.removeprefix("Object missing required field ")) != cause:
        return f"the key {key.strip('`')!r} is missing; add it"
    if (value := cause.removeprefix("Invalid enum value ")) != cause:
        return (
            f"{value} is not a choice here; a recompute mode is none, selective or full, "
            "and a schedule is interleaved or zero_bubble_v"
        )
    words = re.sub(r"\w+", lambda word: _TOML_WORDS.get(word[0], word[0]), cause.replace(" | null", ""))
    return f"{words[0].lower()}{words[1:].replace('`', '').replace(' | ', ' or ')}; correct the value"
