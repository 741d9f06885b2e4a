import spanfold
from spanfold.analysis.database import Database
from spanfold.analysis.findings import findings
from tests.analysis.summary.traces import steps_of, trace
from tests.analysis.why.test_collectives import described, job
from tests.support import cli, shared
from tests.traces import kernel, profile_of


def sentences(profile):
    return [each.text for each in findings(Database(profile))]


def test_a_summary_opens_with_the_largest_and_its_command():
    path = shared("formats/kineto/traces/nccl-train.json.gz")
    opening = cli("summary", path).stdout.partition("\n\n")[0]
    assert opening.startswith("The GPU was idle 76% of the time, nearly all of it waiting for the host.")
    assert f"spanfold summary {path} --by idle" in opening


def test_nothing_is_said_of_a_busy_device_with_even_work(tmp_path):
    assert sentences(profile_of(tmp_path, [kernel(f"k{n}", 100 * n, 99) for n in range(5)])) == []


def test_the_largest_comes_first(tmp_path):
    events = [kernel("big", 0, 500), kernel("b", 500, 100), kernel("c", 800, 200)]
    assert sentences(profile_of(tmp_path, events)) == [
        "big took 62% of device time (500.00 µs).",
        "The GPU was idle 20% of the time.",
    ]


def test_a_straggler_is_named_with_how_many_ranks_are_present(tmp_path):
    profile = job(tmp_path, [[described("allreduce", length)] for length in (400, 100, 300)], world_size=8)
    expected = (
        "Ranks waited in collectives 62% of the time, mostly for rank 1 (3 of the job's 8 ranks are present)."
    )
    assert expected in sentences(profile)


def test_no_rank_is_blamed_where_each_waits_for_the_other(tmp_path):
    ranks = [[described("allreduce", length) for length in each] for each in ((100, 900), (900, 100))]
    [waiting] = [each for each in sentences(job(tmp_path, ranks)) if each.startswith("Ranks waited")]
    assert "for rank" not in waiting


def test_two_recordings_of_one_gpu_are_not_two_gpus(tmp_path):
    runs = [trace(tmp_path, steps_of([length] * 2), rank=0) for length in (100, 101)]
    assert any(each.startswith("The GPU was idle") for each in sentences(spanfold.merge(runs)))
