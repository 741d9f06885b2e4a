"""The model, the build and the number of threads, as a llama.cpp log states them."""

import re

from spanfold.producers.private import file_name
from spanfold.readers.ggml.dialect import GgmlDialect

_MODEL = re.compile(r"loading model '(.{1,400})'|tensors from (.{1,400}) \(version")
THREADS = re.compile(r"n_threads = (\d{1,6})")
# `build: 3c585b3 (6191)`, `build: 6191 (3c585b3) with ...` or `build_info: b6191-3c585b3`.
_BUILD = re.compile(r"\bbuild(?:_info)?: (?:b?\d{1,6}(?: \(|-))?([0-9a-f]{7,12})\b")


class Setup(GgmlDialect):
    """Makes no rows. The first of each is kept, as a draft model is loaded after its target."""

    name = "setup"
    markers = ("loading model '", "tensors from ", "n_threads = ", "build: ", "build_info: ")

    def feed(self, line: str, number: int) -> bool:
        if model := _MODEL.search(line):
            self.builder.metadata.setdefault("model", file_name(model[1] or model[2]))
        elif threads := THREADS.search(line):
            self.builder.metadata.setdefault("threads", int(threads[1]))
        elif build := _BUILD.search(line):
            self.builder.metadata.setdefault("build", build[1])
        return False
