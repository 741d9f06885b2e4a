"""One schema for hierarchical timing data. Only the names in `__all__` and in the docs are public."""

import importlib
from typing import TYPE_CHECKING, Any

from spanfold.errors import SpanfoldError, SpanfoldWarning

if TYPE_CHECKING:
    from spanfold.analysis.diff import diff, verdict
    from spanfold.analysis.layerwise import model_tree
    from spanfold.analysis.layerwise.vllm import write_vllm
    from spanfold.analysis.public import sql
    from spanfold.analysis.summary import device_summary, summary
    from spanfold.analysis.trend import trend
    from spanfold.api import read
    from spanfold.api.validate import validate
    from spanfold.builder import Builder
    from spanfold.dataset import write_dataset
    from spanfold.edit.cut import cut
    from spanfold.edit.graphs.join import join_capture
    from spanfold.edit.merge import merge
    from spanfold.edit.redact import redact
    from spanfold.model.profile import Profile
    from spanfold.readers.estimate.cost_model import estimate
    from spanfold.report.page import write_report
    from spanfold.viewer import view

__all__ = [
    "Builder",
    "Profile",
    "SpanfoldError",
    "SpanfoldWarning",
    "cut",
    "device_summary",
    "diff",
    "estimate",
    "join_capture",
    "merge",
    "model_tree",
    "read",
    "redact",
    "sql",
    "summary",
    "trend",
    "validate",
    "verdict",
    "view",
    "write_dataset",
    "write_report",
    "write_vllm",
]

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spanfold' has no attribute {name!r}")
    return getattr(importlib.import_module(f"spanfold.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
