"""The CSV files of cost models: plain `path,value,unit` rows, and HyperParallel's tables of strategies."""

import re

from spanfold.model.profile import Profile
from spanfold.readers.input import Input, Options
from spanfold.readers.text import refusals
from spanfold.readers.text.csv_table import Table, find_table

_PLAIN = ("path", "value")
PREDICTED = ("fw_compute", "bw_compute")
_MEASURED = ("time", "comp", "dp_wait")
_JSON = re.compile(r"[\s\[]*\{")


def _find(text: str) -> Table | None:
    return find_table(text, _PLAIN) or find_table(text, PREDICTED) or find_table(text, _MEASURED)


def recognise(source: Input) -> bool:
    # One line of JSON can hold any run of words between commas.
    return not _JSON.match(source.head_text) and _find(source.head_text) is not None


def read(source: Input, options: Options) -> Profile:
    from spanfold.readers.estimate import hyperparallel, paths
    from spanfold.readers.estimate.sheet import Sheet

    text = source.text()
    if (table := _find(text)) is None:
        raise source.error(
            refusals.incomplete_table(text)
            or "found no header with path,value,unit or with HyperParallel's columns; check the first row"
        )
    reader = paths if table.columns.keys() >= set(_PLAIN) else hyperparallel
    profile: Profile = reader.read(Sheet(source, table, text), options)
    return profile
