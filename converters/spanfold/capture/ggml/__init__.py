"""Live timelines of llama.cpp. Importing this package loads no runtime."""

from spanfold.capture.ggml.profiler import NodeProfiler

__all__ = ["NodeProfiler"]
