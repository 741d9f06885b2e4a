import json

import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.producers.steps import meaning
from spanfold.support.shorten import demangled
from tests.analysis.summary.traces import span, write
from tests.support import shared


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("execute_context_1(512)_generation_3(3)", ("mixed", "mixed", 515)),
        ("execute_8_context_0(sq0sk0sqsq0sqsk0)_generation_8(sq8sk90sqsq8sqsk90)", ("decode", "decode", 8)),
        ("execute_context_0(0)_generation_0(0)", (None, "empty", None)),
        ("step[EXTEND bs=2 toks=700]", ("prefill", "prefill", 700)),
        ("step[DRAFT_EXTEND_V2 bs=4]", (None, "draft_extend_v2", None)),
        ("encode", ("encode", "encode", None)),
        ("eval", (None, None, None)),
    ],
)
def test_what_a_step_s_name_says(name, expected):
    assert meaning(name, is_total=False) == expected


@pytest.mark.parametrize(("name", "count"), [("sglang-v2.json", 4), ("nsys-vllm.sqlite", 3)])
def test_a_server_s_annotations_are_steps(name, count):
    table = spanfold.read(shared(f"formats/misread/{name}")).table
    assert table["role"].to_pylist().count("step") == count


def test_a_mangled_name_is_shown_demangled_and_stored_as_it_is(tmp_path, capsys):
    mangled = "_ZN5aiter6kernelIfEEvPT_"
    path = write(tmp_path / "trace.json", [span("kernel", mangled, 0, 5)])
    assert main(["summary", str(path), "--by", "name"]) == 0
    assert "void aiter::kernel<float>(float*)" in capsys.readouterr().out
    assert spanfold.summary(spanfold.read(path), "name")["name"].to_pylist() == [mangled]


def test_only_whole_symbols_are_demangled():
    assert demangled("  _ZN2ck4gemmEv.kd [3]") == "  ck::gemm() [3]"
    assert demangled("_ZN2ck4ge") == "_ZN2ck4ge"
    assert demangled("AXIS_ZERO") == "AXIS_ZERO"


def test_they_are_steps_in_any_chrome_trace(tmp_path):
    name = "execute_context_0(0)_generation_2(2)"
    events = [{"ph": "X", "name": name, "ts": at, "dur": 5, "pid": 1, "tid": 1} for at in (10, 20)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    assert spanfold.read(tmp_path / "trace.json").table["step"].to_pylist() == [0, 1]
