"""Moved to `analysis.base.labels`."""

from spanfold.analysis.base.labels import Labels, classes

__all__ = ["Labels", "classes"]
