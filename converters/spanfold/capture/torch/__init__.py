"""Live profiles of PyTorch. Importing this package does not import torch."""

from spanfold.capture.torch.profiler import Recorder, collect, trace_handler
from spanfold.capture.torch.results import read_profiler as read_profiler

__all__ = ["Recorder", "collect", "trace_handler"]
