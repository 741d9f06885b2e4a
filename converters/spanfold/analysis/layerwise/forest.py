"""Moved to `analysis.base.forest`."""

from spanfold.analysis.base.forest import at, nearest

__all__ = ["at", "nearest"]
