import pytest

from spanfold.errors import SpanfoldError
from tests.readers.qnn.support import US, fixture_text, reading

TEXT = fixture_text("viewer.txt")
LINES = TEXT.splitlines(keepends=True)
TITLE = LINES[3]


def test_set_up_is_counted_once_and_inferences_stay_apart(tmp_path):
    result = reading(tmp_path, TEXT)
    assert result.column("name", parent_id=None) == ["INIT", "EXECUTE", "EXECUTE", "DE-INIT"]
    assert result.total("self_ns", counted=True) == (900 + 490 + 240 + 300) * US
    assert [result.total("self_cycles", step=step) for step in (1, 2)] == [90000, 45000]
    assert (result.metadata["qnn-profile-viewer"], result.warnings) == ("v0.0.0-constructed", {})


@pytest.mark.parametrize(
    "saved",
    [
        "".join(f"[12:00:{n:02}.{n * 37}] INFO viewer: {line}" for n, line in enumerate(LINES)),
        "".join(f"{n:4} | {line}" for n, line in enumerate(LINES)),
        "".join(f"  {line}\n" for line in LINES),
        "".join(line.lstrip(" ") for line in LINES),
        TEXT.replace("    ", "\t").replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("RPC (execute) time : ", "RPC\xa0(execute)\xa0time\xa0:\xa0"),
        "adb: pulled\n" * 30_000 + TEXT.replace("Stat 2\n", "Stat 2\n[W] low battery\n") + "\nupload: 5 us\n",
    ],
    ids=["timestamps", "line numbers", "spaced", "unindented", "powershell", "no-break spaces", "noise"],
)
def test_a_report_inside_a_log_reads_the_same(tmp_path, saved):
    result = reading(tmp_path, saved)
    assert (result.timings(), result.warnings) == (reading(tmp_path, TEXT).timings(), {})


def test_each_report_in_a_log_is_read(tmp_path):
    assert reading(tmp_path, TEXT * 2).column("step", role="step") == [1, 2, 1, 2]


def test_stages_that_only_the_second_print_has_are_kept(tmp_path):
    result = reading(tmp_path, TEXT.replace("880  us\n", "880  us\n    Unpack : 30  us\n"))
    assert result.ancestors(result.one("Unpack")) == ["QNN (load binary) time", "INIT"]


def test_each_graph_has_its_own_average(tmp_path):
    graphs = "Graph 0 (a):\n  NetRun: 10 us\nGraph 1 (b):\n  NetRun: 20 us\n"
    result = reading(tmp_path, f"{TITLE}Execute Stats (Average):\n{graphs}")
    assert [(row["args"]["label"], row["duration_ns"]) for row in result.where(counted=True)] == [
        ("Graph 0: a", 10 * US),
        ("Graph 1: b", 20 * US),
    ]


def test_an_average_beside_its_runs_is_not_counted(tmp_path):
    result = reading(tmp_path, TEXT + "Execute Stats (Average):\n    NetRun: 365 us\n")
    assert result.one("EXECUTE (Average)")["relation"] == "alternative"


def test_a_cut_report_is_reported(tmp_path):
    first, second = TEXT.index("QNN (execute) time : 490"), TEXT.index("Execute Stat 2")
    cuts = [*range(TEXT.index("900 us") + 6, first + 27, 9), *range(second + 14, len(TEXT) - 1, 5)]
    for size in cuts:
        assert reading(tmp_path, TEXT[:size]).warnings, TEXT[:size][-40:]


def test_a_lost_heading_is_reported(tmp_path):
    result = reading(tmp_path, TEXT.replace("Execute Stat 2\n", ""))
    assert result.warnings["qnn-bad-row"].count == 6


def test_a_title_alone_is_refused(tmp_path):
    with pytest.raises(SpanfoldError, match="report holds no timings"):
        reading(tmp_path, TITLE)


def test_another_viewers_report_is_not_claimed(tmp_path):
    with pytest.raises(SpanfoldError, match="spanfold does not recognise"):
        reading(tmp_path, TEXT.partition(TITLE)[0] + "Dnn Runtime Statistics:\nInit Stats:\nLoad: 5 us\n")
