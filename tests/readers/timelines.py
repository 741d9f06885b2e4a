"""What the tests of the nsys, XPlane and rocprof readers share."""

import functools
import json
import warnings

import duckdb

import spanfold
from tests.support import shared


def read(path, content=None):
    """The profile, with its warnings in its header alone."""
    if content is not None:
        path.write_bytes(content)
    with warnings.catch_warnings(action="ignore", category=spanfold.SpanfoldWarning):
        return spanfold.read(path)


@functools.cache
def sample(relative):
    return read(shared(relative))


def expected(relative):
    folder, _, name = relative.partition("/samples/")
    return json.loads(shared(f"{folder}/expected.json").read_bytes())[name]


def notices(profile):
    return {each.code: each for source in profile.header.sources for each in source.warnings}


def by_name(profile):
    return {row["name"]: row for row in profile.table.to_pylist()}


def query(profile, sql):
    with duckdb.connect() as connection:
        return connection.register("t", profile.table).sql(sql).fetchall()


def figures(profile, groups):
    """For each plural, singular and condition of spans: the figures by their names in `expected.json`."""
    found = {}
    for (plural, singular), condition in groups.items():
        sums = "count(*), coalesce(sum(duration_ns), 0), count(launch_id), coalesce(sum(bytes), 0)"
        [row] = query(profile, f"select {sums} from t where kind = 'span' and ({condition})")
        found |= zip(
            (plural, f"{singular}_ns", f"{plural}_with_launch", f"{singular}_bytes"), row, strict=True
        )
    return found


def top_kernel(profile):
    sql = "select name, count(*), sum(duration_ns) from t where role = 'kernel' group by 1 order by 3 desc"
    return next((dict(zip(("name", "calls", "ns"), row, strict=True)) for row in query(profile, sql)), None)


def first_start_ns(profile, condition="true"):
    [(start,)] = query(profile, f"select min(start_ns) from t where {condition}")
    return start - (profile.header.sources[0].base_time_ns or 0)
