import gzip
import io

import pytest

from spanfold.errors import SpanfoldError
from spanfold.model.tree import Node
from spanfold.readers import input as inputs
from spanfold.readers.input import Input, Options
from spanfold.readers.text.logs import Dialect, read_log
from spanfold.support import limits


class Echo(Dialect):
    """Makes a row of each line that it is fed. A line that ends in a colon asks for the next."""

    producer = "test"
    name = "echo"
    markers = ("Tick", "tock")

    def feed(self, line, number):
        self.builder.add(Node(line, number, category=self.name), self.builder.track(self.name, "lines"))
        return line.endswith(":")


class Other(Echo):
    name = "other"
    markers = ("tock",)
    looked_at = 6


class Untimed(Dialect):
    producer = "test"
    name = "untimed"
    markers = ("disabled",)

    def feed(self, line, number):
        self.no_timings = "profiling is off; switch it on"
        return False


def scan(content, *kinds):
    data = content if isinstance(content, bytes) else content.encode()
    return read_log(Input("log", io.BytesIO(data)), Options(), kinds or [Echo])


def fed(profile):
    return [(row["duration_ns"], row["name"]) for row in profile.table.to_pylist()]


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_marked_lines_and_those_asked_for_are_fed_with_their_numbers(monkeypatch, chunk, ending):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", chunk)
    text = ending.join(["İİİ noise", "a TICK tock:", "", "noise", "\x1b[1;32mti\x1b[0mck\xa01"])
    assert fed(scan(text)) == [(2, "a TICK tock:"), (3, ""), (5, "tick 1")]


def test_each_dialect_gets_the_end_of_each_of_its_lines_in_order():
    profile = scan("a long tock\ntick\n", Echo, Untimed, Other)
    assert fed(profile) == [(1, "a long tock"), (1, "g tock"), (2, "tick")]
    assert (profile.header.sources[0].producer, profile.header.sources[0].dialect) == ("test", "echo, other")


def test_a_log_without_timings():
    with pytest.raises(SpanfoldError, match="log: spanfold does not recognise"):
        scan("noise\n")


def test_a_dialect_without_times_is_the_error_or_else_a_warning():
    with pytest.raises(SpanfoldError, match="log: profiling is off"):
        scan("disabled\n", Echo, Untimed)
    (warning,) = scan("disabled\ntick\n", Echo, Untimed).header.sources[0].warnings
    assert warning.message == "profiling is off; switch it on"


def test_a_cut_archive_is_read_as_far_as_it_goes():
    profile = scan(gzip.compress(b"tick\n")[:-4])
    assert fed(profile) == [(1, "tick")]
    assert [warning.code for warning in profile.header.sources[0].warnings] == ["cut-short"]


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    with pytest.raises(SpanfoldError, match="line 2: a line is longer"):
        scan("tick\n" + "x" * 200)
