"""What each producer of Chrome JSON means by its events: roles, links, steps, and lanes that redraw others.

Every duration is counted once: a lane that redraws or sums other work is not a `part`.
"""

from collections.abc import Callable
from typing import NamedTuple

from spanfold.readers.chrome.dialects import (
    ascend,
    clang,
    kineto,
    legacy_torch,
    onnxruntime,
    rocprof,
    tensorflow,
    unitrace,
    xla,
)
from spanfold.readers.chrome.trace import Trace
from spanfold.support.viewers import HEADER_KEY


class Dialect(NamedTuple):
    producer: str
    recognise: Callable[[Trace], bool]
    interpret: Callable[[Trace], None]
    # Whether a `ts` of 0 can mean that the device gave no time.
    zero_is_no_time: bool = False
    # Whether it gives events other threads. A file with spanfold's header has them there already.
    moves_events: bool = False


# The first to recognise a trace reads it. Many tools borrow Kineto's categories, so the last goes by those.
DIALECTS = (
    Dialect("ascend", ascend.recognise, ascend.interpret, zero_is_no_time=True),
    Dialect("unitrace", unitrace.recognise, unitrace.interpret),
    Dialect("kineto", kineto.recognise, kineto.interpret, zero_is_no_time=True),
    Dialect("torch", legacy_torch.recognise, legacy_torch.interpret),
    Dialect("onnxruntime", onnxruntime.recognise, onnxruntime.interpret, moves_events=True),
    Dialect("tensorflow", tensorflow.recognise, tensorflow.interpret),
    Dialect("xla", xla.recognise, xla.interpret),
    Dialect("rocprof", rocprof.recognise, rocprof.interpret, moves_events=True),
    Dialect("clang", clang.recognise, clang.interpret),
    Dialect("chrome", lambda _: True, kineto.interpret),
)


def choose(trace: Trace, name: str | None) -> Dialect:
    if name:
        return next(dialect for dialect in DIALECTS if dialect.producer == name)
    is_own = HEADER_KEY in trace.metadata
    return next(each for each in DIALECTS if each.recognise(trace) and not (is_own and each.moves_events))
