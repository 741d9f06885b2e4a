"""Small JSON documents and Python literals, which are parsed whole."""

import ast
import json
import warnings
from typing import Annotated, Any, TypeVar

import msgspec
import orjson

from spanfold.readers.input import Input
from spanfold.support import limits

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Amount = Count | Annotated[float, msgspec.Meta(ge=0, le=1e18)]


def load(source: Input) -> Any:
    return parse(source.text(), source)


def parse(text: str, source: Input, first_line: int = 1) -> Any:
    """`text` as JSON, or as the Python literal that `print` or `repr` gives. Nothing is evaluated."""
    document = _parsed(text, source, first_line)
    try:
        msgspec.json.encode(document)
    except (TypeError, ValueError, RecursionError) as error:
        raise source.error(f"holds a value that JSON cannot ({error}); export it again") from error
    return document


def _parsed(text: str, source: Input, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except json.JSONDecodeError as error:
        line, cause = error.lineno, error.msg
        cut_short = error.pos >= len(text.rstrip()) or "end of data" in error.msg
    if len(text) <= limits.LITERAL_BYTES:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text.strip())
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
            if text.lstrip("{[ \t\n").startswith("'") and isinstance(error, SyntaxError):
                line, cause = error.lineno or 1, error.msg
                cut_short = "never closed" in cause or "unterminated" in cause
    elif text.lstrip("{[ \t\n").startswith("'"):
        raise source.error(
            f"a Python literal is read up to {limits.LITERAL_BYTES // limits.MIB} MiB; save it with json.dump"
        )
    problem = "the file is cut short" if cut_short else f"neither JSON nor a Python literal ({cause})"
    raise source.error(f"{problem}; export it again", f"line {first_line + line - 1}")


def convert(document: Any, shape: type[T], source: Input, what: str) -> T:
    """`document` checked against a msgspec type. `what` names the format, as in "a Genie profile"."""
    try:
        return msgspec.convert(document, shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise source.error(f"not laid out as {what} is ({error}); export it again") from error
