"""One schema for hierarchical timing data. Only the names in `__all__` and in the docs are public."""

import importlib
from typing import TYPE_CHECKING, Any

from spanfold.errors import SpanfoldError as SpanfoldError
from spanfold.errors import SpanfoldWarning as SpanfoldWarning

# Imported on first use, so that a command or a worker process loads only what it needs.
_HOMES = {
    "Builder": "builder",
    "Profile": "model.profile",
    "cut": "edit.cut",
    "device_summary": "analysis.summary",
    "diff": "analysis.diff",
    "estimate": "readers.estimate.cost_model",
    "join_capture": "edit.graphs.join",
    "merge": "edit.merge",
    "model_tree": "analysis.layerwise",
    "read": "api",
    "redact": "edit.redact",
    "sql": "analysis.public",
    "summary": "analysis.summary",
    "trend": "analysis.trend",
    "validate": "api.validate",
    "verdict": "analysis.diff",
    "view": "viewer",
    "write_dataset": "dataset",
    "write_report": "report.page",
    "write_vllm": "analysis.layerwise.vllm",
}

if TYPE_CHECKING:
    from spanfold.analysis.diff import diff as diff
    from spanfold.analysis.diff import verdict as verdict
    from spanfold.analysis.layerwise import model_tree as model_tree
    from spanfold.analysis.layerwise.vllm import write_vllm as write_vllm
    from spanfold.analysis.public import sql as sql
    from spanfold.analysis.summary import device_summary as device_summary
    from spanfold.analysis.summary import summary as summary
    from spanfold.analysis.trend import trend as trend
    from spanfold.api import read as read
    from spanfold.api.validate import validate as validate
    from spanfold.builder import Builder as Builder
    from spanfold.dataset import write_dataset as write_dataset
    from spanfold.edit.cut import cut as cut
    from spanfold.edit.graphs.join import join_capture as join_capture
    from spanfold.edit.merge import merge as merge
    from spanfold.edit.redact import redact as redact
    from spanfold.model.profile import Profile as Profile
    from spanfold.readers.estimate.cost_model import estimate as estimate
    from spanfold.report.page import write_report as write_report
    from spanfold.viewer import view as view
else:  # type checkers cannot work this list out, and go by the imports above
    __all__ = ["SpanfoldError", "SpanfoldWarning", *_HOMES]

    def __dir__() -> list[str]:
        return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spanfold' has no attribute {name!r}")
    return getattr(importlib.import_module(f"spanfold.{_HOMES[name]}"), name)
