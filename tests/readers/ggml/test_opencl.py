import json

import pytest

from spanfold.errors import SpanfoldError
from tests.readers.ggml.rows import US, fixture, total, values


def test_csv(sample):
    rows = sample("opencl_cl_profiling_real.csv")
    kernels = rows.where(role="kernel")
    assert (len(kernels), len(set(values(kernels, "name"))), total(kernels)) == (60, 15, 20_752_384)
    assert [len(rows.where(role="kernel", step=step)) for step in (0, 1)] == [30, 30]
    assert values(rows.roots, "duration_ns") == [8_880_640, 20_752_384 - 8_880_640]
    assert (total(rows.where(name="result_output")), rows.warnings) == (11_600_896, {})


def test_kernels_lie_under_their_tensor(read):
    rows = read(fixture("cl_profiling.csv"))
    assert values(rows.one("Qcur-0").children, "duration_ns") == [4_096, 120_064]
    assert (rows.one("kernel_add").layer, rows.one("kernel_add").shape) == (0, "512x1x1x1")


def test_columns_are_found_by_name(read):
    rows = read("run 3\n\nKernel Name;queue (ms);Op Name;Duration (ms)\r\nk;9;t-2;0,5\r\n;;;\r\n")
    kernel = rows.one("k")
    assert (kernel.duration_ns, kernel.layer, kernel.args, rows.warnings) == (
        500 * US,
        2,
        {"queue (ms)": "9"},
        {},
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("t,k,0.01", "cut short"),
        ("t,k,0.01,1x1x1,1x1x1,512x1", "cut short"),
        ("t,u,k,0.01,1x1x1,1x1x1,1x1x1x1", "more cells"),
        ("t,k,nan,1x1x1,1x1x1,1x1x1x1", "'nan'"),
    ],
)
def test_a_bad_row_is_skipped_with_its_cause(read, row, cause):
    rows = read(fixture("cl_profiling.csv") + row)
    (warning,) = rows.source.warnings
    assert (len(rows.where(role="kernel")), warning.place) == (6, "line 8")
    assert cause in warning.message


def test_a_decimal_comma_that_splits_the_duration(read):
    rows = read(fixture("cl_profiling.csv").replace(".", ","))
    assert (values(rows.one("Qcur-0").children, "duration_ns"), rows.warnings) == ([4_096, 120_064], {})


def test_a_header_alone(read):
    with pytest.raises(SpanfoldError, match="a header and no rows"):
        read(fixture("cl_profiling.csv").splitlines()[0])


def test_trace(sample):
    rows = sample("opencl_cl_trace_constructed.json")
    device, host = rows.where(thread="Device"), rows.where(thread="Host")
    assert values(device, "duration_ns") == [time * US for time in (4, 9, 466, 7, 267, 4)]
    assert values(host, "duration_ns") == [60 * US] * 6
    assert (device[0].start_ns, device[-1].start_ns + 4 * US) == (88_123_545 * US, 88_124_307 * US)
    assert (total(rows.where(counted=True), "self_ns"), len(rows), rows.warnings) == (757 * US, 12, {})


@pytest.mark.parametrize("indent", [None, 2])
def test_a_trace_that_was_closed_and_reformatted(read, indent):
    events = json.loads(fixture("cl_trace.json").rstrip(",\n") + "]")
    rows = read(json.dumps(events, indent=indent, sort_keys=True))
    assert values(rows, "duration_ns") == [time * US for time in (40, 120, 50, 2)]


def test_a_cut_trace(read):
    rows = read(fixture("cl_trace.json")[:-20])
    assert (len(rows), rows.warnings) == (3, {"opencl-damaged": 1, "opencl-unpaired": 1})
