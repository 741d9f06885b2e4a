import pytest

from tests import servers


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server
