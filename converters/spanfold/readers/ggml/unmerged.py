"""The two profilers proposed for llama.cpp and not merged. Their files are refused by name."""

from spanfold.model.profile import Profile
from spanfold.readers.ggml.dialect import GgmlDialect
from spanfold.readers.input import Input

_REFUSAL = (
    "this is the {} of an unmerged llama.cpp pull request, which spanfold does not read; "
    "use a backend's own timings or live capture instead"
)


def read(source: Input) -> Profile:
    raise source.error(_REFUSAL.format("scheduler profile"))


class ProfilerTable(GgmlDialect):
    name = "graph-profiler"
    markers = ("proc (nsec)",)

    def feed(self, line: str, number: int) -> bool:
        self.no_timings = _REFUSAL.format("graph profiler table")
        return False
