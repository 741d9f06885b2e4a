"""The GPU fixtures give back the figures that their simulation put in."""

import gzip
from collections import Counter

import pytest

import spanfold
from tests.readers.timelines import query
from tests.support import FIXTURES, GPU_FIXTURES, TRAINING_FIXTURES, shared
from tools.gpu_fixtures import contents, training

WORK = "from t where basis = 'device' and relation = 'part'"


def work(rank):
    return [event for event in rank.events if event.on_device]


def named(rank, name):
    return [event for event in rank.events if event.name.startswith(name)]


def total(events):
    return sum(event.end - event.start for event in events)


@pytest.fixture(scope="module")
def ranks():
    return training.simulate(2)


@pytest.fixture(scope="module")
def train():
    return spanfold.read(FIXTURES / "gpu/train", strict=True)


def test_the_files_are_what_the_maker_makes():
    made = contents()
    assert sorted(f"fixtures/gpu/{name}" for name in made) == GPU_FIXTURES
    del made["nsys.sqlite.gz"]  # its bytes depend on SQLite's version
    assert {name: gzip.decompress((FIXTURES / "gpu" / name).read_bytes()) for name in made} == made


@pytest.mark.parametrize("name", sorted(set(GPU_FIXTURES) - set(TRAINING_FIXTURES)))
def test_each_format_has_the_work_of_each_step(name):
    profile, [rank] = spanfold.read(shared(name), strict=True), training.simulate(1)
    wanted = []
    for number, step in zip(training.STEPS, named(rank, "ProfilerStep#"), strict=True):
        inside = [event for event in work(rank) if step.start <= event.start < step.end]
        wanted.append((number, len(inside), total(inside), sum(each.args.get("bytes", 0) for each in inside)))
    sql = f"select step, count(launch_id), sum(duration_ns), sum(bytes) {WORK} group by 1 order by 1"
    assert query(profile, sql) == wanted
    assert spanfold.validate(profile) == []


def test_training_has_each_ranks_work_by_operator(train, ranks):
    wanted = Counter()
    for rank in ranks:
        operators = {e.args["External id"]: e.name for e in rank.events if e.category == "cpu_op"}
        for event in work(rank):
            wanted[rank.number, operators[event.args["External id"]]] += event.end - event.start
    found = query(train, f"select rank, launch_op, sum(duration_ns) {WORK} group by all")
    assert {(rank, operator): ns for rank, operator, ns in found} == wanted
    assert spanfold.validate(train) == []


def test_rank_1_is_the_straggler(train, ranks):
    early, late = (named(rank, "ncclDevKernel") for rank in ranks)
    [row] = spanfold.summary(train, by="collective").to_pylist()
    assert (row["calls"], row["total"]) == (len(early + late), total(early + late))
    assert row["waiting"] == sum(abs(a.start - b.start) for a, b in zip(early, late, strict=True))
    assert row["waits_for"] == "rank 1"


def test_the_host_waits_for_its_data_and_blocks_under_the_users_line(train, ranks):
    for name in ("enumerate(DataLoader)", "cudaStreamSynchronize", training.ITEM_LINE):
        sql = f"select sum(duration_ns), count(*) from t where name ^@ '{name}' group by rank order by rank"
        assert query(train, sql) == [(total(named(rank, name)), len(training.STEPS)) for rank in ranks]
