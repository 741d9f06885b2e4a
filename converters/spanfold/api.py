"""`spanfold.read`: from whatever the user has to a profile."""

import os
from collections.abc import Mapping, Sequence

from spanfold.errors import SpanfoldError, warn
from spanfold.model.profile import Profile, is_stored
from spanfold.readers import read_location
from spanfold.readers.input import Options


def read(
    source: object,
    *,
    format: str | None = None,
    strict: bool = False,
    cumulative: bool = False,
    strategy: int | None = None,
    unit: str | None = None,
) -> Profile:
    """Read a path, a URL, a finished `torch.profiler.profile`, or KTransformers stats (one or a list).

    The format is recognised by content unless `format` names it. Whatever is repaired or skipped is raised
    as a `SpanfoldWarning` and stored in the header; with `strict` it is a `SpanfoldError` instead.
    `cumulative` is for KTransformers series, and `strategy` and `unit` are for an estimator's CSV.
    """
    options = Options(cumulative, strategy, unit)
    if isinstance(source, Profile):
        return source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        profile = read_location(name, format, options)
    elif isinstance(source, Mapping | Sequence):
        from spanfold.readers.kt import read_stats

        name, profile = "KTransformers stats", read_stats(source, options)
    else:
        from spanfold.capture.torch import read_profiler

        name, profile = "torch profiler", read_profiler(source)
    # A stored profile's warnings were given when it was made, and `info` lists them.
    for each in () if is_stored(profile) else profile.header.sources:
        for notice in each.warnings:
            if strict:
                raise SpanfoldError(f"{name}: {notice}; refused in strict mode, leave that off to read it")
            warn(f"{name}: {notice}")
    return profile
