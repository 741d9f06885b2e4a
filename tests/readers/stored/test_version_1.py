"""What version 1 promises: frozen files open, the descriptions agree, and other versions are handled."""

import json
import re
import shutil
import subprocess

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, json_format

import spanfold
from spanfold.model import header, profile_pb2
from spanfold.model.columns import SCHEMA, VOCABULARY
from tests.readers.stored.tables import FROZEN, FROZEN_1_1, FROZEN_1_2, SUFFIXES, frozen_table, written
from tests.support import ROOT
from tools.freeze_v1 import COLUMNS, HEADER, HEADER_1_1, HEADER_1_2, ROWS, ROWS_1_1, ROWS_1_2, completed

SPECIFICATION = (ROOT / "schema/README.md").read_text(encoding="utf-8")
each_format = pytest.mark.parametrize("suffix", SUFFIXES)


def table_under(heading):
    section = re.split(r"^#+ ", SPECIFICATION.partition(f"# {heading}\n")[2], flags=re.MULTILINE)[0]
    return re.findall(r"^\| `(\w+)` \| ([^|]*) \|", section, re.MULTILINE)


@each_format
@pytest.mark.parametrize(
    ("folder", "described", "rows"),
    [(FROZEN, HEADER, ROWS), (FROZEN_1_1, HEADER_1_1, ROWS_1_1), (FROZEN_1_2, HEADER_1_2, ROWS_1_2)],
    ids=["1.0", "1.1", "1.2"],
)
def test_frozen_files_open_whole(suffix, folder, described, rows):
    profile = spanfold.read(folder / f"profile.{suffix}", strict=True)
    assert profile.table.to_pylist() == completed(rows)
    assert json.loads(header.header_to_json(profile.header)) == described
    assert spanfold.validate(folder / f"profile.{suffix}") == []


def test_frozen_files_use_every_column_word_and_header_field():
    assert all(any(row[name] is not None for row in ROWS_1_2) for name in SCHEMA.names)
    for name in ("kind", "relation", "basis"):
        assert {row[name] for row in ROWS} - {None} == set(VOCABULARY[name])
    for key, message in (("sources", profile_pb2.Source), ("tracks", profile_pb2.Track)):
        assert set().union(*HEADER_1_2[key]) == {field.json_name for field in message.DESCRIPTOR.fields}


def test_the_specification_the_arrow_schema_and_the_proto_agree():
    assert table_under("Columns") == [(field.name, str(field.type)) for field in SCHEMA]
    forms = {
        "string": "TextColumn",
        "int64": "IntegerColumn",
        "int32": "IntegerColumn",
        "double": "DoubleColumn",
    }
    in_proto = [(field.name, field.message_type.name) for field in profile_pb2.Batch.DESCRIPTOR.fields[3:]]
    assert in_proto == [(name, forms[kind]) for name, kind in table_under("Columns") if name in COLUMNS]
    for name in ("kind", "relation", "role"):
        assert tuple(word for word, _ in table_under(f"{name.title()}s")) == VOCABULARY[name]
    bases = re.search(r"^\| `basis` \| string \|(.*)", SPECIFICATION, re.MULTILINE)[1]
    assert tuple(re.findall(r"`(\w+)`", bases)) == VOCABULARY["basis"]
    assert SPECIFICATION.startswith(f"# The spanfold format, version {header.MAJOR}.{header.MINOR}\n")


@pytest.mark.parametrize("name", ["Header", "Source", "Notice", "Track"])
def test_the_header_structs_match_the_proto(name):
    structs = {field.encode_name: field for field in msgspec.structs.fields(getattr(header, name))}
    fields = {
        f.json_name: f
        for f in getattr(profile_pb2, name).DESCRIPTOR.fields
        if f.name not in ("format", "counted")
    }
    assert structs.keys() == fields.keys()
    for key, field in fields.items():
        assert (structs[key].default is None) == field.has_presence, key


def test_the_specifications_header_parses_as_protobuf_json():
    example = re.search(r"```json\n(.*?)```", SPECIFICATION, re.DOTALL)[1]
    assert json_format.Parse(example, profile_pb2.Header()).tracks[1].name == "stream 7"
    assert header.header_from_json(example, "example").sources[0].base_time_ns == 1751410836000000000


@pytest.mark.parametrize("folder", [FROZEN, FROZEN_1_1, FROZEN_1_2], ids=["1.0", "1.1", "1.2"])
def test_the_generated_code_has_every_frozen_field(folder):
    [frozen] = descriptor_pb2.FileDescriptorSet.FromString((folder / "schema.binpb").read_bytes()).file
    for message in frozen.message_type:
        now = {(f.name, f.number, f.type) for f in getattr(profile_pb2, message.name).DESCRIPTOR.fields}
        assert {(f.name, f.number, f.type) for f in message.field} <= now


@pytest.mark.skipif(not shutil.which("buf"), reason="needs buf")
def test_buf_breaking_passes_and_would_catch_a_renumbering(tmp_path):
    proto = shutil.copytree(ROOT / "schema", tmp_path / "schema") / "spanfold/v1/profile.proto"
    command = ["buf", "breaking", tmp_path / "schema", "--against", FROZEN_1_2 / "schema.binpb"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    proto.write_text(proto.read_text().replace("extra = 39", "extra = 99"))
    assert b'"extra"' in subprocess.run(command, capture_output=True).stdout


ADDED = {
    "energy_nj": [None, *range(2**62, 2**62 + len(ROWS) - 1)],
    "occupancy": [0.25] * (len(ROWS) - 1) + [None],
    "queue": [None] * (len(ROWS) - 2) + ["", "é"],
}


def from_the_future(folder, suffix, version):
    """The frozen profile with a new role, new columns and new header fields, written without spanfold."""
    if suffix != "spanfold":
        sources = [source | {"host": {"name": "a"}} for source in HEADER["sources"]]
        table = frozen_table({0: {"role": "collective"}}, formatVersion=version, sources=sources, links=[1])
        for name, values in ADDED.items():
            table = table.append_column(name, pa.array(values))
        return written(folder, table, suffix)
    message = profile_pb2.Profile.FromString((FROZEN / "profile.spanfold").read_bytes())
    message.header.format_version = version
    for each in (message, message.header, message.header.sources[0], message.batches[0]):
        each.MergeFromString(b"\xa2\x06\x03new")  # field 100
    first = 0
    for batch in message.batches:
        integers, doubles, texts = (values[first : first + batch.row_count] for values in ADDED.values())
        for name, form, values in (("energy_nj", "integers", integers), ("occupancy", "doubles", doubles)):
            column = {"values": [v or 0 for v in values], "present": [v is not None for v in values]}
            batch.added_columns.add(name=name, **{form: column})
        indexes = [0 if text is None else len(batch.strings) + ["", "é"].index(text) for text in texts]
        batch.added_columns.add(name="queue", texts={"indexes": indexes})
        batch.strings.extend(["", "é", "collective"])
        first += batch.row_count
    message.batches[0].role.indexes[0] = len(message.batches[0].strings) - 1
    (folder / "table.spanfold").write_bytes(message.SerializeToString())
    return folder / "table.spanfold"


@each_format
def test_a_newer_minor_keeps_its_columns_through_every_format(suffix, tmp_path):
    path = from_the_future(tmp_path, suffix, "1.7")
    assert spanfold.validate(path) == []
    for next_suffix in SUFFIXES:
        spanfold.read(path, strict=True).write(path := tmp_path / f"again.{next_suffix}")
    profile = spanfold.read(path, strict=True)
    assert profile.table.select(ADDED).to_pydict() == ADDED
    assert profile.table.select(COLUMNS).to_pylist() == [ROWS[0] | {"role": "collective"}, *ROWS[1:]]
    assert profile.header.format_version == "1.7"
    assert pq.read_table(tmp_path / "again.parquet").select(ADDED).to_pydict() == ADDED
    profile.write(tmp_path / "drawn.json")
    assert "aten::mm" in (tmp_path / "drawn.json").read_text(encoding="utf-8")


@each_format
@pytest.mark.parametrize("check", [spanfold.read, spanfold.validate])
def test_a_newer_major_is_refused_by_name(suffix, check, tmp_path):
    with pytest.raises(spanfold.SpanfoldError, match=r"written in spanfold format 2\.0.*upgrade spanfold"):
        check(from_the_future(tmp_path, suffix, "2.0"))
