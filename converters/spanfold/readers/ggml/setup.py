"""The model and the number of threads, as a llama.cpp log states them."""

import re

from spanfold.producers.private import file_name
from spanfold.readers.ggml.dialect import GgmlDialect

_MODEL = re.compile(r"loading model '(.{1,400})'|tensors from (.{1,400}) \(version")
_THREADS = re.compile(r"n_threads = (\d{1,6})")


class Setup(GgmlDialect):
    """Makes no rows. The first of each is kept, as a draft model is loaded after its target."""

    name = "setup"
    markers = ("loading model '", "tensors from ", "n_threads = ")

    def feed(self, line: str, number: int) -> bool:
        if model := _MODEL.search(line):
            self.builder.metadata.setdefault("model", file_name(model[1] or model[2]))
        elif threads := _THREADS.search(line):
            self.builder.metadata.setdefault("threads", int(threads[1]))
        return False
