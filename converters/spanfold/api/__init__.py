"""`spanfold.read`: from whatever the user has to a profile."""

import os
from collections.abc import Iterator, Mapping, Sequence

from spanfold.api.files import read_files, reported
from spanfold.edit.labels import Labels, labelled
from spanfold.edit.where import Where, chosen
from spanfold.errors import SpanfoldError
from spanfold.model.profile import Profile
from spanfold.readers.input import Options
from spanfold.readers.input.locate import expand

__all__ = ["read", "read_files"]


def read(
    source: object,
    *,
    format: str | None = None,
    strict: bool = False,
    cumulative: bool | None = None,
    strategy: int | None = None,
    unit: str | None = None,
    where: Where | None = None,
    labels: Labels | None = None,
) -> Profile:
    """Read a path, a URL, a finished `torch.profiler.profile`, or KTransformers stats (one or a list).

    A directory, a glob or a list of paths is merged into one profile, as by `spanfold.merge`.
    The format is recognised by content unless `format` names it. Whatever is repaired or skipped is raised
    as a `SpanfoldWarning` and stored in the header; with `strict` it is a `SpanfoldError` instead.
    `cumulative` says whether KTransformers' or llama.cpp's counters were never reset, where the counters do
    not show it. `strategy` and `unit` are for an estimator's CSV.
    `where` keeps the runs that have these labels or facts, as in `{"commit": "abc123"}`; a list means any of
    its values. `labels` are then added to each source.
    """
    return labelled(_read(source, format, strict, Options(cumulative, strategy, unit), where), labels)


def _read(source: object, format: str | None, strict: bool, options: Options, where: Where | None) -> Profile:
    if isinstance(source, Profile):
        return chosen(source, where)
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, Iterator):  # such as Path.glob()
        source = list(source)
    if isinstance(source, Sequence) and not source:
        raise SpanfoldError("the list of inputs is empty; give one or more paths or KTransformers stats")
    if isinstance(source, Sequence) and all(isinstance(each, str | os.PathLike) for each in source):
        named = [os.fspath(each) for each in source]
        return read_files(expand(named), named, format, strict, options, where=where)
    if isinstance(source, Mapping | Sequence):
        from spanfold.readers.kt import read_stats

        return chosen(reported("KTransformers stats", read_stats(source, options), strict), where)
    from spanfold.capture.torch import read_profiler

    return chosen(reported("torch profiler", read_profiler(source), strict), where)
