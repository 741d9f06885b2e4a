"""Moved to `analysis.layerwise.owners`."""

from spanfold.analysis.layerwise.owners import sources as by_source

__all__ = ["by_source"]
