"""TensorRT's trtexec: its log, and the JSON of `--exportProfile` and `--exportTimes`."""

import re
from typing import TYPE_CHECKING

from spanfold.readers import NotAProfileError
from spanfold.readers.input import Input, Options

if TYPE_CHECKING:
    from spanfold.model.profile import Profile
    from spanfold.readers.text.logs import Dialect

LAYER_INFO = re.compile(r'\s*\{\s*"(?:Layers|Bindings)"\s*:\s*\[')
_PROFILE = re.compile(r'\s*\[\s*\{\s*"count"\s*:[^,{}]{1,40}\}\s*,\s*\{.{0,9999}?"timeMs"', re.DOTALL)
_TIMES = re.compile(r'\s*\[\s*\{[^{}]{0,999}"startComputeMs"')


def recognise(source: Input) -> bool:
    return any(form.match(source.head_text) for form in (_PROFILE, _TIMES, LAYER_INFO))


def read(source: Input, options: Options) -> "Profile":
    if LAYER_INFO.match(source.head_text):
        raise NotAProfileError(
            f"{source.name}: this is TensorRT's layer information, which has no times; "
            "it is read with the file of `trtexec --exportProfile=FILE` that lies beside it"
        )
    from spanfold.readers.trtexec import exports

    return exports.read_times(source) if _TIMES.match(source.head_text) else exports.read_profile(source)


def log_dialects() -> "list[type[Dialect]]":
    from spanfold.readers.trtexec.log import Log

    return [Log]
