"""One GPU that several processes use."""

import pytest

import spanfold
from tests.analysis.why.samples import nsys_sql, sample
from tests.traces import read_quietly

SHARED = "formats/misread/nsys-shared-gpu.sqlite"


def figures(table, *names):
    return list(zip(*table.select(names).to_pydict().values(), strict=True))


@pytest.mark.parametrize("change", [lambda profile: profile, spanfold.redact])
def test_two_processes_that_take_turns_never_leave_it_idle(change):
    profile = change(sample(SHARED))
    assert figures(spanfold.summary(profile, "device"), "busy_ns", "idle_ns") == [(400, 0)]
    assert not any(spanfold.summary(profile, "idle")["total"].to_pylist())


def test_each_process_keeps_its_own_steps():
    steps = spanfold.summary(sample(SHARED), "step", step_start="cudaLaunchKernel").to_pylist()
    middle = [(row["elapsed_ns"], row["busy_ns"]) for row in steps if row["step"] == 4]
    assert middle == [(40, 40), (40, 40)]


def test_a_gap_belongs_to_the_process_whose_work_ends_it(tmp_path):
    nsys_sql(tmp_path, SHARED, "select 1", "update CUPTI_ACTIVITY_KIND_KERNEL set end = start + 15")
    query = """
        select count(*), sum(gaps.duration_ns) from gaps join work using (source_id)
        where work_id = id and gaps.end_ns = work.start_ns
    """
    [row] = spanfold.sql(read_quietly(tmp_path / "export.sqlite"), query).to_pylist()
    assert list(row.values()) == [19, 19 * 5]
