import gzip
import json
import os
import signal
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spanfold
from spanfold.cli.main import main
from spanfold.readers.input.locate import expand
from spanfold.support import files
from spanfold.support import s3 as objects
from tests.dataset.runs import BASE_NS, put, trace


def test_an_object_is_converted_to_objects(s3):
    at = s3.prefix()
    s3.put(f"{at}/a b+é.json.gz", gzip.compress(trace("a")))
    assert main(["convert", f"{at}/a b+é.json.gz", "-o", f"{at}/t.parquet", "-o", f"{at}/t.json.gz"]) == 0
    assert pq.read_table(pa.BufferReader(s3.get(f"{at}/t.parquet")))["start_ns"].to_pylist() == [BASE_NS + 2]
    assert "a" in [
        each["name"] for each in json.loads(gzip.decompress(s3.get(f"{at}/t.json.gz")))["traceEvents"]
    ]


def test_a_large_stored_profile_is_read_where_it_lies(s3, tmp_path):
    notes = [os.urandom(500_000).hex() for _ in range(24)]
    events = [
        {"ph": "X", "name": "a", "ts": n, "dur": 1, "args": {"n": note}} for n, note in enumerate(notes)
    ]
    profile = spanfold.read(put(tmp_path / "t.json", json.dumps(events).encode()))
    for url in (f"{s3.prefix()}/t.{suffix}" for suffix in ("parquet", "arrow", "spanfold")):
        profile.write(url)
        assert [json.loads(text)["n"] for text in spanfold.read(url).table["args"].to_pylist()] == notes


@pytest.mark.parametrize("pattern", ["", "/", "/*", "/*/r?.json", "/**/r1*", "/a", "/[ab]/*.json", "/**"])
def test_prefixes_and_globs_find_what_they_would_on_disk(s3, tmp_path, pattern):
    at = s3.prefix()
    for key in ("a/r2.json", "a/r10.json", "a/deep/r1.json", "a/.hidden", "ab/r1.json", "b/r3.json", "top"):
        s3.put(f"{at}/{key}", b"x")
        put(tmp_path / key, b"x")
    on_disk = [
        path.removeprefix(str(tmp_path)).replace(os.sep, "/") for path in expand([f"{tmp_path}{pattern}"])
    ]
    assert [url.removeprefix(at) for url in expand([at + pattern])] == on_disk


def test_a_dataset_is_kept_up_to_date_and_read_back(s3, capsys):
    at = s3.prefix()
    s3.put(f"{at}/runs/x/0.json", trace("a"))
    s3.put(f"{at}/runs/y/deep/0.json", trace("b"))
    assert len(spanfold.write_dataset(f"{at}/runs/", f"{at}/runs/lake/").converted) == 2
    s3.put(f"{at}/runs/x/0.json", trace("c"))  # the same size, and perhaps the same second
    s3.files.move(f"{at[5:]}/runs/y/deep/0.json", f"{at[5:]}/runs/y/deep/1.json")
    assert len(spanfold.write_dataset(f"{at}/runs/", f"{at}/runs/lake/").converted) == 2
    assert len(spanfold.write_dataset(f"{at}/runs/", f"{at}/runs/lake/").unchanged) == 2
    table = pq.read_table(f"{at[5:]}/runs/lake", filesystem=s3.files, columns=["run", "input", "name"])
    rows = [("x", "0.json", "c"), ("x~1", "0.json", "a"), ("y/deep", "1.json", "b")]
    assert sorted(tuple(row.values()) for row in table.to_pylist()) == rows
    assert main(["summary", f"{at}/runs/lake/", "--by", "name", "--format", "json"]) == 0
    assert {row["name"] for row in json.loads(capsys.readouterr().out)} == {"a", "b", "c"}
    assert main(["diff", f"{at}/runs/x/0.json", f"{at}/runs/lake/run=x/", "--fail-over", "1%"]) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("AT/t.json -o AT//t.json", "this is also an input"),
        ("AT/ -o AT/t.json", "this is also an input"),
        ("AT/none.json -o AT/o.json", "none.json: cannot read it"),
        ("AT/none/ -o AT/o.json", "no file has or matches"),
        ("s3:// -o AT/o.json", "bucket's name"),
        ("AT/t.json -o AT/o.json -o s3://none/o.json", "no such bucket"),
        ("AT/t.json -o AT/o.json -o s3://traces --to chrome", "s3://traces: cannot write it"),
        ("AT/t.json -o s3://none/lake/", "no such bucket"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(s3, capsys, arguments, cause):
    at = s3.prefix()
    s3.put(f"{at}/t.json", trace("a"))
    assert main(["convert", *arguments.replace("AT", at).split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (s3.keys(at), s3.get(f"{at}/t.json")) == (["t.json"], trace("a"))


def test_wrong_credentials_are_named(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(spanfold.SpanfoldError, match=r"access denied.*AWS_ environment variables"):
        spanfold.read(f"{s3.prefix()}/t.json")


def test_a_failed_write_keeps_the_earlier_object(s3):
    url = f"{s3.prefix()}/t"
    s3.put(url, b"earlier")
    with pytest.raises(KeyboardInterrupt), files.replacing(url) as stream:
        stream.write(bytes(12 << 20))
        raise KeyboardInterrupt
    assert s3.get(url) == b"earlier"


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="sends a signal to a thread")
def test_ctrl_c_during_an_upload_does_not_truncate_it(s3):
    class Interrupting(pa.BufferReader):
        def read(self, size):
            if self.tell() == 1000:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return super().read(1000)

    url, before = f"{s3.prefix()}/t", signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        objects.upload(Interrupting(bytes(5000)), url)
    signal.signal(signal.SIGUSR1, before)
    assert s3.get(url) == bytes(5000)
