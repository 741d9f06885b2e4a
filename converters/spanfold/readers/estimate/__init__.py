"""The CSV files of cost models: plain `path,value,unit` rows, and HyperParallel's tables of strategies."""

import re

from spanfold.model.profile import Profile
from spanfold.readers.input import Input, Options
from spanfold.readers.text import refusals
from spanfold.readers.text.csv_table import Table, find_table

_PLAIN = ("path", "value")
_PREDICTED = ("fw_compute", "bw_compute")
_MEASURED = ("time", "comp", "dp_wait")
_JSON = re.compile(r"[\s\[]*\{")


def _find(text: str) -> tuple[tuple[str, ...], Table] | None:
    for required in (_PLAIN, _PREDICTED, _MEASURED):
        if table := find_table(text, required):
            return required, table
    return None


def recognise(source: Input) -> bool:
    # One line of JSON can hold any run of words between commas.
    return not _JSON.match(source.head_text) and _find(source.head_text) is not None


def read(source: Input, options: Options) -> Profile:
    from spanfold.readers.estimate import hyperparallel, paths
    from spanfold.readers.estimate.sheet import Sheet

    text = source.text()
    if (found := _find(text)) is None:
        raise source.error(
            refusals.incomplete_table(text)
            or "found no header with path,value,unit or with HyperParallel's columns; check the first row"
        )
    reader = {
        _PLAIN: paths.read,
        _PREDICTED: hyperparallel.read_predicted,
        _MEASURED: hyperparallel.read_measured,
    }[found[0]]
    return reader(Sheet(source, found[1], text), options)
