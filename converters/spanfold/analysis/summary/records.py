"""Moved to `analysis.base.records`."""

from spanfold.analysis.base.records import load as Records

__all__ = ["Records"]
