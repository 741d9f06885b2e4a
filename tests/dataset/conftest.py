import pytest

from spanfold.dataset import runners, task
from tests import servers


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def in_process(request, monkeypatch):
    """Most cases are about what is converted and not where, and are spared starting processes."""
    if getattr(request, "param", True):
        monkeypatch.setattr(runners, "run_locally", lambda tasks: ((t, task.convert(t)) for t in tasks))
