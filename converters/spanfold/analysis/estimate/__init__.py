"""Predicted profiles from a description of a model's layers."""

from spanfold.analysis.estimate.tree import estimate

__all__ = ["estimate"]
