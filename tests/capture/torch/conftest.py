import pytest


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def model(torch):
    from tools.record_example import TinyTransformer

    torch.manual_seed(0)
    return TinyTransformer()


@pytest.fixture
def train(torch, model):
    return lambda: model(torch.arange(4)[None]).sum().backward()
