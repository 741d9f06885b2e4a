import json
import subprocess
import sys
from types import SimpleNamespace as Box

import pytest

from spanfold.capture.kt import Recorder, collect
from spanfold.errors import SpanfoldError
from tests.capture.kt_model import TOKENS, TinyModel
from tests.readers.kt.support import LORA, Rows, read

FORWARD = "tp.forward.total"


class Operator:
    """Counts as KT's operator does."""

    def __init__(self, **constants):
        self.constants = {"wrapper.enabled": 1.0, **constants}
        self.ns = self.calls = 0

    def run(self, ns):
        self.ns += ns
        self.calls += 1

    def get_profile_stats(self, reset):
        sums = {f"wrapper.{FORWARD}.total_ns": self.ns, f"wrapper.{FORWARD}.calls": self.calls}
        if reset:
            self.ns = self.calls = 0
        return sums | self.constants


def model_of(*operators):
    return Box(_kt_wrappers=[Box(wrapper=Box(moe=operator)) for operator in operators])


@pytest.mark.parametrize(
    "path", ["", "base_model", "model", "base_model.model", "module", "module.base_model.model"]
)
def test_layers_are_found_inside_wrappers(path):
    model = model_of(*(Operator(**layer) for layer in json.loads(LORA.read_text())["layers"].values()))
    for name in filter(None, reversed(path.split("."))):
        model = Box(**{name: model})
    assert Rows(collect(model)).content() == read(LORA).content()


def test_a_layers_number_comes_from_its_stats_its_wrapper_or_its_place():
    operators = [Operator(layer_idx=7), Operator(), Operator()]
    for ns, operator in enumerate(operators, 1):
        operator.run(ns)
    items = [Box(moe=operators[0], layer_idx=1), Box(moe=operators[1], layer_idx=5), Box(wrapper=None)]
    rows = Rows(collect(Box(_kt_wrappers=[*items, Box(moe=operators[2])])))
    assert [(row["layer"], row["duration_ns"]) for row in rows.where(FORWARD)] == [(2, 3), (5, 2), (7, 1)]


@pytest.mark.parametrize(("reset", "second"), [(False, 12), (True, 7)])
def test_reset(reset, second):
    model = model_of(operator := Operator())
    operator.run(5)
    assert Rows(collect(model, reset=reset)).time(FORWARD) == 5
    operator.run(7)
    assert Rows(collect(model)).time(FORWARD) == second


def test_a_recorder_keeps_steps_apart_and_leaves_the_counters_alone():
    model = model_of(operator := Operator())
    operator.run(1000)
    recorder = Recorder(model)
    profiles = []
    for ns in (5, 7, 6):
        operator.run(ns)
        recorder.step()
        profiles.append(recorder.profile())
    assert [Rows(profile).by_step("duration_ns", FORWARD) for profile in profiles] == [[5], [5, 7], [5, 7, 6]]
    assert (operator.ns, Rows(profiles[-1]).warnings) == (1018, {})


def test_other_ranks_can_record_but_have_no_profile():
    recorder = Recorder(Box(_kt_wrappers=[Box(wrapper=None)]))
    recorder.step()
    with pytest.raises(SpanfoldError, match="rank 0"):
        recorder.profile()


@pytest.mark.parametrize("capture", [collect, Recorder])
def test_a_model_that_cannot_be_profiled_is_refused_at_once(capture):
    with pytest.raises(SpanfoldError, match="KT_SFT_PROFILE=1"):
        capture(model_of(Operator(**{"wrapper.enabled": 0.0})))
    plain = Box()
    plain.base_model = plain
    with pytest.raises(SpanfoldError, match="no KTransformers layers"):
        capture(plain)


def test_a_recorder_without_steps_says_what_to_call():
    with pytest.raises(SpanfoldError, match=r"Recorder\.step"):
        Recorder(model_of(Operator())).profile()


def test_no_runtime_is_imported():
    code = "import sys, spanfold.capture.kt; print({'torch', 'kt_kernel'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_against_the_real_operator(monkeypatch):
    kernel = pytest.importorskip("kt_kernel")
    if not hasattr(kernel.kt_kernel_ext.moe, "AMXBF16_SFT_MOE"):
        pytest.skip("kt-kernel fine-tunes only on a CPU with AVX512-BF16 or AMX")
    from kt_kernel.sft import collect_kt_sft_profile

    def forward_ns():
        layers = collect_kt_sft_profile(model)["layers"].values()
        return sum(layer[f"wrapper.{FORWARD}.total_ns"] for layer in layers)

    monkeypatch.setenv("KT_SFT_PROFILE", "1")
    model = TinyModel(layers=(2, 10))
    recorder, sums = Recorder(model), []
    for _ in range(2):
        model.train_step()
        recorder.step()
        sums.append(forward_ns())

    steps = Rows(recorder.profile())
    assert steps.by_step("duration_ns", FORWARD) == [sums[0], sums[1] - sums[0]]
    assert steps.column("layer", FORWARD) == [2, 10, 2, 10]
    assert steps.column("tokens", FORWARD) == [TOKENS] * 4
    assert (steps.where("weights.base_reload"), steps.warnings) == ([], {})

    whole = Rows(collect(Box(module=model), reset=True))
    assert (whole.time(FORWARD), whole.column("calls", "weights.base_reload")) == (sums[1], [1, 1])
    assert (forward_ns(), whole.warnings) == (0, {})
