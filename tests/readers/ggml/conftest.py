import pytest

from spanfold.readers import read_location
from spanfold.readers.input import Options
from tests.readers.ggml.rows import Rows
from tests.support import shared


@pytest.fixture
def sample():
    return lambda name: Rows(read_location(str(shared(f"formats/ggml/samples/{name}"))))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "input"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Rows(read_location(str(path), options=Options(**options)))

    return read
