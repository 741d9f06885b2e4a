"""Modules and operators, named as vLLM names them."""

from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from spanfold.model.modules import PARAMETERS, PATH
from spanfold.producers import torch


class _Parameter(msgspec.Struct):
    dtype: str
    shape: list[int]


class _Module(msgspec.Struct):
    path: str | None = msgspec.field(name=PATH, default=None)
    parameters: dict[str, _Parameter] = msgspec.field(name=PARAMETERS, default_factory=dict)


class _Operator(msgspec.Struct):
    types: list[str] | None = msgspec.field(name="Input type", default=None)
    dims: list[Any] = msgspec.field(name="Input Dims", default_factory=list)
    old_dims: list[Any] = msgspec.field(name="Input dims", default_factory=list)
    values: list[str] = msgspec.field(name="Concrete Inputs", default_factory=list)


def decoded(args: str | None, shape: type[Any]) -> Any:
    """The fields of `shape` in `args`. They only add detail, so `args` of another layout gives none."""
    try:
        return msgspec.json.decode(args or "{}", type=shape)
    except (msgspec.DecodeError, RecursionError):
        return shape()


def module_names(names: list[str | None], args: pa.ChunkedArray) -> tuple[list[str], list[str | None]]:
    """The class with its own parameters, and the attribute path, of each module's span."""
    described = pc.if_else(pc.match_substring(args, '"Module '), args, None)
    spans = list(zip(names, described.to_pylist(), strict=True))
    known = {span: _module(*span) for span in set(spans)}
    return [known[span][0] for span in spans], [known[span][1] for span in spans]


def _module(name: str | None, args: str | None) -> tuple[str, str | None]:
    name, module = name or "", decoded(args, _Module)
    name = torch.module_class(name) if name.startswith(torch.MODULE) else name
    parameters = ", ".join(f"{key}={each.dtype}{each.shape}" for key, each in module.parameters.items())
    return f"{name}({parameters})" if parameters else name, module.path


def operator_name(name: str | None, args: str | None) -> str:
    """Such as `mm(bfloat16[16, 256], bfloat16[256, 768])`; the name alone where shapes were not recorded."""
    name, operator = (name or "").replace(torch.OPERATOR, ""), decoded(args, _Operator)
    if operator.types is None:
        return name
    dims, values = iter(operator.dims or operator.old_dims), iter(operator.values)
    arguments = (torch.argument(each, next(dims, []), next(values, "")) for each in operator.types)
    return f"{name}({', '.join(arguments)})"
