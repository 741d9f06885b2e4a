"""The old name of `spanfold.viewer`."""

from spanfold.viewer import view

__all__ = ["view"]
