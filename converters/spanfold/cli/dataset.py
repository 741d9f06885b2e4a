"""What `convert` does when its output is a directory."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

from spanfold.cli import terminal
from spanfold.errors import SpanfoldError
from spanfold.support.text import counted, printable


def is_wanted(outputs: Sequence[str], to: str | None, offsets: bool, scheduler: str | None) -> bool:
    """Whether the output is a dataset. Options that do not go with the answer are refused."""
    if not any(output.endswith(("/", os.sep)) for output in outputs):
        if scheduler is not None:
            raise SpanfoldError("--scheduler is for datasets; give an output that ends in /, as in -o lake/")
        return False
    if len(outputs) > 1:
        raise SpanfoldError("a dataset must be the only output; write it, then convert it to the others")
    if to not in (None, "parquet"):
        raise SpanfoldError(f"{outputs[0]}: a dataset is always Parquet; leave out --to, or name a file")
    if offsets:
        raise SpanfoldError(
            "a dataset keeps each input's own clock; give --offset when converting the dataset"
        )
    return True


def write(sources: Sequence[str], directory: str, **options: Any) -> None:
    import logging

    from spanfold.dataset import NOT_CONVERTED, write_dataset

    warnings.filterwarnings("ignore", NOT_CONVERTED)  # a command gives these as errors
    logging.disable()  # Dask logs tracebacks for what is reported here in one line
    try:
        report = write_dataset(sources, directory, **options)
    finally:
        logging.disable(logging.NOTSET)
    for message in report.failed.values():
        terminal.say("error", message)
    kept = Counter(report.kept.values())
    for run, name in {run: name for name, run in reversed(report.kept.items())}.items():
        inputs = name + (f" and {kept[run] - 1:,} more" if kept[run] > 1 else "")
        print(printable(f"{inputs}: a new recording; the earlier one is kept as the run {run}"))
    counts = {outcome: len(inputs) for outcome, inputs in vars(report).items() if outcome != "kept"}
    print(f"{printable(directory)}: " + ", ".join(f"{count:,} {word}" for word, count in counts.items()))
    if report.failed:
        total = counted(sum(counts.values()), "input")
        raise SpanfoldError(
            f"could not convert {len(report.failed):,} of {total}; fix that and run this again"
        )
