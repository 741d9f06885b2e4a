"""Many inputs as one Hive-partitioned Parquet dataset, with a file for each input."""

import os
from collections.abc import Iterable

from spanfold.dataset.task import Settings
from spanfold.dataset.update import Report, update
from spanfold.edit.cut import Names, Numbers
from spanfold.edit.cut.selection import checked
from spanfold.edit.labels import Labels, as_text
from spanfold.edit.where import Where
from spanfold.errors import warn
from spanfold.readers import check_format
from spanfold.readers.input import Options
from spanfold.support.files import Location

NOT_CONVERTED = "not converted: "


def write_dataset(
    sources: Location | Iterable[Location],
    directory: Location,
    *,
    scheduler: str | None = None,
    format: str | None = None,
    strict: bool = False,
    cumulative: bool | None = None,
    strategy: int | None = None,
    unit: str | None = None,
    where: Where | None = None,
    labels: Labels | None = None,
    window_ns: tuple[int | None, int | None] | None = None,
    steps: Numbers | None = None,
    ranks: Numbers | None = None,
    tracks: Names | None = None,
    categories: Names | None = None,
    drop_python: bool = False,
    drop_args: bool = False,
    min_duration_ns: int | None = None,
    redact: bool = False,
) -> Report:
    """Convert each new or changed file of `sources` into the dataset at `directory`, a path or an S3 URL.

    The work runs in local processes, or on the Dask cluster whose address is `scheduler`. The other options
    are those of `spanfold.read` and `spanfold.cut`, and apply to each file. A bad file does not stop the
    rest: it is a `SpanfoldWarning`, and an entry in the result's `failed`. The result also lists the inputs
    that were `converted`, `unchanged`, `duplicates` of others, or `skipped` as not being profiles or wanted.

    A recording that another has replaced at its path stays in the dataset, under a run name of its own.
    With `redact`, each file is stored as `spanfold.redact` leaves it, under a hash of its name.
    """
    named = [sources] if isinstance(sources, str | os.PathLike) else sources
    check_format(format)  # what every worker would refuse is refused here, once
    selection = checked(window_ns, steps, ranks, tracks, categories, drop_python, drop_args, min_duration_ns)
    options, stored_labels = Options(cumulative, strategy, unit), {} if redact else as_text(labels)
    settings = Settings(format, strict, options, selection, where or {}, stored_labels, redact)
    report = update([os.fspath(each) for each in named], os.fspath(directory), settings, scheduler)
    for message in report.failed.values():
        warn(NOT_CONVERTED + message)
    return report
