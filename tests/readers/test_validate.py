import pickle

import pyarrow as pa
import pytest

import spanfold
from spanfold.cli.main import main
from tests.readers.stored.tables import FROZEN, frozen_table, retyped, written
from tests.support import ROOT, cli, samples, shared
from tests.traces import read_quietly
from tools.freeze_v1 import HEADER

TRACE, SUMS = HEADER["sources"]


def source(**changes):
    return frozen_table(sources=[TRACE | changes, SUMS])


def track(**fields):
    return frozen_table(tracks=[*HEADER["tracks"], {"id": 6, "sourceId": "sums"} | fields])


# A table with one kind of problem, its code, how many times it has it, and where first.
BROKEN = [
    (frozen_table({3: {"id": 7}, 4: {"id": 7}}), "duplicate-id", 2, "row 5"),
    (frozen_table({1: {"parent_id": 99}, 10: {"parent_id": 9}}), "dangling-parent", 2, "row 2"),
    (frozen_table({5: {"launch_id": -1}}), "dangling-launch", 1, "row 6"),
    (frozen_table({6: {"origin_id": 8}}), "dangling-origin", 1, "row 7"),
    (frozen_table({0: {"parent_id": 1}}), "cyclic-parent", 2, "row 1"),
    (frozen_table({9: {"parent_id": 0}}), "cyclic-parent", 1, "row 10"),
    (frozen_table({0: {"launch_id": 1}}), "cyclic-launch", 1, "row 1"),
    (frozen_table({14: {"source_id": "new"}}), "dangling-source", 1, "row 15"),
    (frozen_table({0: {"track_id": 5}, 9: {"track_id": 66}}), "dangling-track", 2, "row 1"),
    (frozen_table({7: {"thread": "other"}}), "track-names", 1, "row 8"),
    (frozen_table({4: {"kind": None}}), "no-kind", 1, "row 5"),
    (frozen_table({4: {"source_id": None}}), "no-source", 1, "row 5"),
    (frozen_table({3: {"id": None}, 4: {"id": None}}), "no-id", 2, "row 4"),
    (frozen_table().drop_columns("id"), "no-id", 1, "column parent_id"),
    (frozen_table({4: {"kind": "Span"}}), "unknown-kind", 1, "row 5"),
    (frozen_table({0: {"relation": "{x}"}}), "unknown-relation", 1, "row 1"),
    (frozen_table({0: {"basis": "gpu"}}), "unknown-basis", 1, "row 1"),
    (frozen_table({0: {"role": "op"}}), "unknown-role", 1, "row 1"),
    (frozen_table({2: {"phase": None}}), "flow-phase", 1, "row 3"),
    (frozen_table({0: {"start_ns": None}, 16: {"start_cycle": None}}), "no-start", 2, "row 1"),
    (frozen_table({9: {"start_ns": 0}}), "total-with-start", 1, "row 10"),
    (frozen_table({4: {"id": -1}}), "negative-id", 1, "row 5"),
    (frozen_table({11: {"duration_ns": -1}}), "negative-duration", 1, "row 12"),
    (frozen_table({0: {"self_ns": -1}}), "negative-self", 1, "row 1"),
    (frozen_table({0: {"cycles": -1}}), "negative-cycles", 1, "row 1"),
    (frozen_table({0: {"self_cycles": -1}}), "negative-self-cycles", 1, "row 1"),
    (frozen_table({9: {"calls": -1}}), "negative-calls", 1, "row 10"),
    (frozen_table({0: {"self_ns": 1001}, 10: {"self_cycles": 41}}), "self-above-duration", 2, "row 1"),
    (frozen_table({0: {"start_ns": 2**63 - 1000}}), "out-of-range", 1, "row 1"),
    (
        frozen_table({0: {"args": "[1"}, 1: {"args": "2]"}, 4: {"args": '{"a": NaN}'}}),
        "args-not-json",
        3,
        "row 1",
    ),
    (frozen_table({0: {"args": "[" * 100_000}, 1: {"args": ""}}), "args-not-json", 2, "row 1"),
    (frozen_table({0: {"extra": "[]"}, 1: {"extra": " {}"}}), "extra-not-json", 2, "row 1"),
    (retyped(frozen_table(), "start_ns", pa.float64()), "wrong-type", 1, "column start_ns"),
    (retyped(frozen_table(), "start_ns", pa.string()), "wrong-type", 1, "column start_ns"),
    (retyped(frozen_table(), "start_ns", pa.timestamp("ns")), "wrong-type", 1, "column start_ns"),
    (retyped(frozen_table(), "kind", pa.binary()), "wrong-type", 1, "column kind"),
    (retyped(frozen_table(), "parent_id", pa.float64()), "wrong-type", 1, "column parent_id"),
    (retyped(frozen_table({0: {"step": -1}}), "step", pa.uint64()), "out-of-range", 1, "column step"),
    (source(metadata="{"), "metadata-not-json", 1, "header, source 'trace'"),
    (source(metadataEvents=["1", '{"ts": 1e3}']), "metadata-not-json", 2, "header, source 'trace'"),
    (source(clockMhz=0, rank=2**31), "out-of-range", 2, "header, source 'trace'"),
    (frozen_table(sources=[TRACE, SUMS, SUMS]), "duplicate-source", 1, "header"),
    (frozen_table(tracks=HEADER["tracks"] * 2), "duplicate-track", 6, "header"),
    (track(parentId=6), "header-track", 1, "header, track 6"),
    (track(id=2**40, sourceId="gone", pid="{"), "header-track", 3, f"header, track {2**40}"),
]
MENDED = {"track-names", "unknown-role", *(code for _, code, *_ in BROKEN if code.startswith("dangling"))}
each_fault = pytest.mark.parametrize(("table", "code", "count", "place"), BROKEN, ids=[b[1] for b in BROKEN])


@each_fault
def test_each_problem_is_counted_and_placed(table, code, count, place, tmp_path):
    found = spanfold.validate(written(tmp_path, table))
    assert [(each.code, each.count, each.place) for each in found] == [(code, count, place)]
    assert f"`{code}`" in (ROOT / "docs/sharing.md").read_text(encoding="utf-8")


@each_fault
def test_commands_mend_or_refuse_it(table, code, count, place, tmp_path, capsys):
    path, out = str(written(tmp_path, table)), str(tmp_path / "out")
    convert = ["convert", path, "-o", f"{out}.pftrace", "-o", f"{out}.json", "-o", f"{out}.parquet"]
    if code in MENDED:
        for command in (
            ["info", path],
            ["summary", path],
            ["diff", path, path],
            [*convert, "--steps", "5"],
            convert,
        ):
            assert main(command) == 0, capsys.readouterr().err
        assert {each.code for each in spanfold.validate(f"{out}.parquet")} <= {"unknown-role"}
        return
    assert main(convert) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: {path}: {place}: ")


def test_a_long_cycle_is_found_without_the_rows_that_hang_from_it(tmp_path):
    rows = 200_000
    parents = [149_999, *range(rows - 1)]
    table = pa.table(
        {"kind": ["total"] * rows, "name": pa.nulls(rows), "id": range(rows), "parent_id": parents}
    )
    assert [(each.code, each.count) for each in spanfold.validate(written(tmp_path, table))] == [
        ("cyclic-parent", 150_000)
    ]


def test_the_command_lists_every_kind_and_escapes_its_examples(tmp_path):
    path = written(tmp_path, frozen_table({0: {"role": "\x1b[2J"}, 3: {"id": 4}}))
    done = cli("validate", path)
    assert done.returncode == 1
    first, second = done.stdout.splitlines()
    assert first.startswith(r"unknown-role: 1 time; row 1: role is '\x1b[2J', not one of operator, ")
    assert second == "duplicate-id: 1 time; row 5: id 4 is used twice in one source"


def test_exit_codes(tmp_path, capsys):
    assert (main(["validate", str(FROZEN / "profile.arrow")]), capsys.readouterr().out) == (0, "valid\n")
    (tmp_path / "cut.parquet").write_bytes((FROZEN / "profile.parquet").read_bytes()[:-9])
    assert main(["validate", str(tmp_path / "cut.parquet")]) == 2


def test_a_directory_is_checked_file_by_file(tmp_path):
    written(tmp_path, frozen_table(), name="good")
    written(tmp_path, frozen_table({3: {"id": 4}}), name="bad")
    written(tmp_path, pa.table({"price": [1]}), name="unrelated")
    with pytest.warns(spanfold.SpanfoldWarning, match="skipped .*unrelated.*no column 'kind' or 'name'"):
        assert [each.place for each in spanfold.validate(tmp_path)] == ["bad.parquet: row 5"]


def test_a_refusal_can_come_back_from_a_worker_process(tmp_path):
    with pytest.raises(spanfold.SpanfoldError) as refusal:
        spanfold.read(written(tmp_path, frozen_table({3: {"id": 4}})))
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


@pytest.mark.parametrize("folder", ["*/samples", "kineto/cases"])
def test_whatever_the_readers_make_is_valid(folder):
    shared("formats")
    found = {}
    for sample in samples(f"formats/{folder}/*"):
        try:
            profile = read_quietly(shared(sample))
        except spanfold.SpanfoldError:
            continue
        found[sample] = spanfold.validate(profile)
    assert len(found) > 20
    assert {sample: problems for sample, problems in found.items() if problems} == {}
