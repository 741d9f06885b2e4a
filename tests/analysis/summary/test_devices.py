"""The device table against HolisticTraceAnalysis (HTA) 0.5.0, in the Python that `SPANFOLD_HTA_PYTHON` names.

On 16 real traces from NVIDIA and AMD devices, window, busy, idle and compute time agree within 0.05 µs,
and exposed communication within 16 µs, since HTA rounds its overlap to 0.01%. Five of them are tested here.
The comparison switches off what HTA does differently by default: it drops the last profiler step, rounds
times to whole microseconds, and counts waits drawn on a stream (`cuda_sync`) as busy.

Two more traces differ. HTA takes a Triton host operator with a `stream` argument for device work, and so it
does MTIA's waits for an event.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

import spanfold
from tests.analysis.summary.traces import span, trace, training_step
from tests.support import shared

FIGURES = ("window", "busy", "idle", "compute", "communication", "exposed_communication")
TRACES = ("alexnet", "mi250-toy-train", "multi-stream-sync", "two-ranks/rank-0", "two-ranks/rank-1")


def test_streams_overlap_and_a_copy_hides_no_communication(tmp_path):
    events = [*training_step(), span("cuda_sync", "Stream Sync", 60, 200)]
    (row,) = spanfold.device_summary(trace(tmp_path, events)).to_pylist()
    assert [row[f"{each}_ns"] / 1000 for each in FIGURES] == [200, 80, 120, 50, 25, 20]


def test_real_traces_agree_with_holistic_trace_analysis():
    python = os.environ.get("SPANFOLD_HTA_PYTHON") or pytest.skip("needs SPANFOLD_HTA_PYTHON")
    paths = [shared(f"formats/kineto/traces/{name}.json.gz") for name in TRACES]
    command = [python, Path(__file__).with_name("hta_figures.py"), *paths]
    environment = os.environ | {"HTA_DISABLE_NS_ROUNDING": "1"}
    printed = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout
    for path, theirs in zip(paths, json.loads(printed.splitlines()[-1]), strict=True):
        profile = spanfold.read(path)
        (ours,) = spanfold.device_summary(profile).to_pylist()
        # HTA's window is not widened to the steps.
        query = "select max(end_ns) - min(start_ns) as ns from work"
        widened = ours["window_ns"] - spanfold.sql(profile, query)["ns"][0].as_py()
        ours |= {name: ours[name] - widened for name in ("window_ns", "idle_ns")}
        # HTA holds microseconds as floats, and gives the overlap as a percentage with two decimals.
        slack = 0.1 + theirs["communication"] * 5e-5
        for each in FIGURES:
            allowed = slack if each == "exposed_communication" else 0.1
            assert ours[f"{each}_ns"] / 1000 == pytest.approx(theirs[each], abs=allowed), (path.name, each)
