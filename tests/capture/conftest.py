import os

import pytest


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    """A llama of 2 layers, 128 wide, with a token for each byte and 3 more."""
    pytest.importorskip("gguf")
    from tools.random_gguf import write_model

    path = tmp_path_factory.mktemp("model") / "random.gguf"
    write_model(path)
    return str(path)


@pytest.fixture(scope="session")
def library_path():
    if not (path := os.environ.get("SPANFOLD_LLAMA_LIBRARY")):
        pytest.skip("needs SPANFOLD_LLAMA_LIBRARY, the path of libllama")
    return path
