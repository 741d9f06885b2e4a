"""ggml"""

from spanfold.readers.input import Input


def recognise(source: Input) -> bool:
    return False
