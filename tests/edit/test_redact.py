"""Redaction changes no figure. `tests/test_sharing.py` shows that it leaves no marker."""

import json
import random
from collections import Counter

import pytest

import spanfold
from spanfold.analysis import catalog
from spanfold.analysis.database import Database
from spanfold.analysis.summary import answer
from spanfold.analysis.summary.groups import load
from spanfold.producers.facts import facts
from tests.support import FIXTURES, GPU_FIXTURES, TRAINING_FIXTURES, shared
from tests.traces import by_name, profile_of, read_quietly, span

pytestmark = pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")

OWN = [
    *(
        "gpu/train",
        "tiny-transformer.json.gz",
        "kt/lora.json",
        "layerwise/vllm.json",
        "estimate/measured.csv",
    ),
    *("ggml/hexagon.log", "ggml/server.log", "ggml/bench/b9222.json", "qnn/optrace.json"),
    *("executorch/run.etdp", "litert/benchmark.log", "trtexec/profile.log", "ggml/backend_ops.log"),
]
OUTSIDE = [
    *sorted(set(GPU_FIXTURES) - set(TRAINING_FIXTURES)),
    "formats/kineto/traces/qwen-h100.json.gz",
    "formats/ort/samples/loop-1.32.json.gz",
    "formats/xplane/samples/jax-mi300-8gpu.xplane.pb.gz",
]


def figures(database, by):
    """The numbers of each row of a table, or the reason that there is none."""
    try:
        rows = answer(database, by, load(None, by)).to_pylist()
    except spanfold.SpanfoldError as refusal:
        return str(refusal)
    return Counter(tuple(f"{v:.12g}" for v in row.values() if isinstance(v, int | float)) for row in rows)


@pytest.mark.parametrize("name", OWN + OUTSIDE)
def test_every_figure_and_fact_stays(name):
    profile = read_quietly(FIXTURES / name if name in OWN else shared(name))
    redacted = spanfold.redact(profile)
    before, after = Database(profile), Database(redacted)
    # These read args, frames or the header, which is where redaction works. Each input gets three more.
    exposed = ("shape", "block", "line", "run", "benchmark", "collective", "memory")
    for by in (*exposed, *random.Random(name).sample([None, *catalog.SUMMARY], 3)):
        assert figures(after, by) == figures(before, by), by
    for old, new in zip(profile.header.sources, redacted.header.sources, strict=True):
        assert facts(new)._replace(host=None) == facts(old)._replace(host=None)
    assert spanfold.validate(redacted) == []
    assert spanfold.redact(redacted) == redacted


FRAMES = {
    "/home/me/venv/lib/python3.11/site-packages/torch/nn/linear.py(5): f": "torch/nn/linear.py(5): f",
    "/usr/lib/python3/dist-packages/einops/ops.py(5): f": "einops/ops.py(5): f",
    r"C:\Users\A B\Lib\site-packages\torch\_ops.py(5): f": r"torch\_ops.py(5): f",
    "/home/me/src/pytorch/torch/optim/sgd.py(5): f": "pytorch/torch/optim/sgd.py(5): f",
    "/home/me/queue.py(5): f": "./queue.py(5): f",
    "queue.py(5): f": "queue.py(5): f",
    "/usr/lib/python3.11/json/decoder.py(5): f": "json/decoder.py(5): f",
    "torch/cuda/__init__.py(5): f": "torch/cuda/__init__.py(5): f",
    "<built-in method item of Tensor object at 0x7f>": "<built-in method item of Tensor object at 0x7f>",
    "/data/my project/train.py(5): f": "train.py(5): f",
    "project/net.py(5): f": "net.py(5): f",
    "$/srv/project/run.py:5 f": "$run.py:5 f",
    "f (/srv/project/fib.py:5)": "f (fib.py:5)",
    "/model/layers.0/MatMul": "/model/layers.0/MatMul",
    # Two functions must not become one.
    "a/util.py(5): f": "util.py(5): f",
    "b/util.py(5): f": "util.py(5): f (2)",
}


def test_what_is_left_of_a_frames_path(tmp_path):
    events = [span(name, 10 * at, 5, cat="python_function") for at, name in enumerate(FRAMES)]
    assert spanfold.redact(profile_of(tmp_path, events)).table["name"].to_pylist() == list(FRAMES.values())


def test_which_args_stay_and_what_is_said(tmp_path):
    harmless = {"Input Dims": [[2, 3], []], "Input type": ["float"], "Concrete Inputs": ["", "1.", "False"]}
    harmless |= {"n": 2**63, "x": -0.5, "ptr": "0x7f00", "Process Group Ranks": "[0, 1]", "none": None}
    free = {"prompt": 'a "b", c', "peer": "10.0.0.1", "list": [1, "two"]}
    events = [span("a", 0, 1, args=free | harmless), span("b", 2, 1, args=free), span("c", 4, 1)]
    with pytest.warns(
        spanfold.SpanfoldWarning, match="1 host name; the metadata job; the args prompt, peer, list"
    ):
        rows = by_name(spanfold.redact(profile_of(tmp_path, events, host_name="gpu-7", job="mine")))
    assert (json.loads(rows["a"]["args"]), rows["b"]["args"], rows["c"]["args"]) == (harmless, None, None)


def test_hosts_are_still_told_apart(tmp_path):
    hosts = ("gpu-1", "gpu-2", "gpu-1")
    merged = spanfold.merge(
        [profile_of(tmp_path, [span("a", n, 1)], host_name=h) for n, h in enumerate(hosts)]
    )
    first, second, third = (facts(source).host for source in spanfold.redact(merged).header.sources)
    assert first == third != second
    assert {first, second}.isdisjoint(hosts)
