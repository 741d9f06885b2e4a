import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanfold.errors import SpanfoldError
from tests.readers.qnn.support import US, LogWriter, reading

CYCLES = 3
VIEWER = "qnn-profile-viewer --input_log"


def log(nodes=lambda w: [w.event("conv:OpId_1 (cycles)", 70, CYCLES)], total=70, scale=1e-6, stop=1500):
    writer = LogWriter()
    header = writer.header(scale)
    events = [
        writer.event("Accelerator (execute) time (cycles)", total, CYCLES, nodes(writer)),
        writer.event("QNN (execute) time", 480),
    ]
    return writer.finish(header, [writer.message(1, 1000, stop, events)])


def test_a_call_is_a_span_over_its_events(tmp_path):
    result = reading(tmp_path, log())
    assert result.timings() == [
        ("EXECUTE", None, "part", 1, 1000 * US, 500 * US, None, None),
        ("QNN (execute) time", 0, "part", 1, None, 480 * US, None, None),
        ("Accelerator (execute) time (cycles)", 1, "part", 1, None, None, None, 70),
        ("conv", 2, "part", 1, None, None, None, 70),
    ]
    assert result.warnings == {}


def test_a_log_whose_header_is_far_from_its_start_is_recognised(tmp_path):
    data = log(lambda w: [w.event(f"{'n' * 1000}:OpId_{n} (cycles)", 1, CYCLES) for n in range(300)], 300)
    assert len(data) > 1 << 18
    assert reading(tmp_path, data).total("cycles", role="operator") == 300


def shared_subtrees(writer):
    event = writer.event("leaf", 1)
    for _ in range(12):
        event = writer.event("branch", 1, children=[event] * 50)
    return [event]


def shared_name(writer):
    name = writer.text("n" * 20_000)
    return [writer.event(name, 1) for _ in range(500)]


def deep(writer):
    event = writer.event("leaf", 1)
    for _ in range(2000):
        event = writer.event("branch", 1, children=[event])
    return [event]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nodes": shared_subtrees}, "listed twice"),
        ({"nodes": shared_name}, "names overlap"),
        ({"nodes": deep}, "nested over 16 deep"),
        ({"scale": 1e-3}, "time scale"),
        ({"stop": 999}, "ends before it starts"),
    ],
)
def test_a_layout_that_fails_a_check_gets_the_viewer_command(tmp_path, options, cause):
    with pytest.raises(SpanfoldError, match=f"{cause}.*{VIEWER}"):
        reading(tmp_path, log(**options))


def test_an_unknown_binary_with_the_logs_name_gets_the_viewer_command(tmp_path):
    with pytest.raises(SpanfoldError, match=VIEWER):
        reading(tmp_path, bytes(range(256)), "qnn-profiling-data_0.log")


def test_a_cut_log_is_refused(tmp_path):
    data = log()
    for size in range(24, len(data), 7):
        with pytest.raises(SpanfoldError, match=f"cut short or damaged: it has {size} of its {len(data)}"):
            reading(tmp_path, data[:size])


def test_bytes_after_the_buffer_are_reported(tmp_path):
    assert "last 9 bytes" in reading(tmp_path, log() + b"\1" * 9).warnings["qnn-unread-bytes"].message


def test_a_value_past_64_bits_is_refused(tmp_path):
    with pytest.raises(SpanfoldError, match="64 bits"):
        reading(tmp_path, log(stop=2**64 - 1))


def test_a_copied_link_names_its_target(tmp_path):
    with pytest.raises(SpanfoldError, match=r"symbolic link.*convert qnn-profiling-data_0\.log"):
        reading(tmp_path, "qnn-profiling-data_0.log")


@settings(max_examples=120)
@given(changes=st.dictionaries(st.integers(0, len(log()) - 1), st.integers(0, 255), min_size=1, max_size=4))
def test_damage_gives_a_message_or_no_more_rows_than_the_log_had(tmp_path, changes):
    data = bytes(changes.get(at, byte) for at, byte in enumerate(log()))
    with contextlib.suppress(SpanfoldError):
        assert len(reading(tmp_path, data).rows) <= 4
