"""Predicted profiles from a description of a model's layers."""

from spanfold.readers.estimate.cost_model.tree import estimate

__all__ = ["estimate"]
