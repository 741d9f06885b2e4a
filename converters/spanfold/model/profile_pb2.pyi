from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Profile(_message.Message):
    __slots__ = ("header", "batches", "record_count")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    RECORD_COUNT_FIELD_NUMBER: _ClassVar[int]
    header: Header
    batches: _containers.RepeatedCompositeFieldContainer[Batch]
    record_count: int
    def __init__(self, header: _Optional[_Union[Header, _Mapping]] = ..., batches: _Optional[_Iterable[_Union[Batch, _Mapping]]] = ..., record_count: _Optional[int] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("format", "format_version", "sources", "tracks", "counted")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    format: str
    format_version: str
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    tracks: _containers.RepeatedCompositeFieldContainer[Track]
    counted: bool
    def __init__(self, format: _Optional[str] = ..., format_version: _Optional[str] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., tracks: _Optional[_Iterable[_Union[Track, _Mapping]]] = ..., counted: bool = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("id", "producer", "dialect", "clock", "name", "rank", "base_time_ns", "offset_ns", "clock_mhz", "metadata", "metadata_events", "warnings", "cuts", "metadata_repeats", "labels", "serial", "backlogs")
    ID_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    BASE_TIME_NS_FIELD_NUMBER: _ClassVar[int]
    OFFSET_NS_FIELD_NUMBER: _ClassVar[int]
    CLOCK_MHZ_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    METADATA_EVENTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    CUTS_FIELD_NUMBER: _ClassVar[int]
    METADATA_REPEATS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    BACKLOGS_FIELD_NUMBER: _ClassVar[int]
    id: str
    producer: str
    dialect: str
    clock: str
    name: str
    rank: int
    base_time_ns: int
    offset_ns: int
    clock_mhz: float
    metadata: str
    metadata_events: _containers.RepeatedScalarFieldContainer[str]
    warnings: _containers.RepeatedCompositeFieldContainer[Notice]
    cuts: _containers.RepeatedScalarFieldContainer[str]
    metadata_repeats: int
    labels: str
    serial: int
    backlogs: _containers.RepeatedCompositeFieldContainer[Backlog]
    def __init__(self, id: _Optional[str] = ..., producer: _Optional[str] = ..., dialect: _Optional[str] = ..., clock: _Optional[str] = ..., name: _Optional[str] = ..., rank: _Optional[int] = ..., base_time_ns: _Optional[int] = ..., offset_ns: _Optional[int] = ..., clock_mhz: _Optional[float] = ..., metadata: _Optional[str] = ..., metadata_events: _Optional[_Iterable[str]] = ..., warnings: _Optional[_Iterable[_Union[Notice, _Mapping]]] = ..., cuts: _Optional[_Iterable[str]] = ..., metadata_repeats: _Optional[int] = ..., labels: _Optional[str] = ..., serial: _Optional[int] = ..., backlogs: _Optional[_Iterable[_Union[Backlog, _Mapping]]] = ...) -> None: ...

class Backlog(_message.Message):
    __slots__ = ("step", "device", "waited_ns")
    STEP_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    WAITED_NS_FIELD_NUMBER: _ClassVar[int]
    step: int
    device: str
    waited_ns: int
    def __init__(self, step: _Optional[int] = ..., device: _Optional[str] = ..., waited_ns: _Optional[int] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("code", "message", "place", "count")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    place: str
    count: int
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., place: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...

class Track(_message.Message):
    __slots__ = ("id", "parent_id", "source_id", "name", "pid", "tid", "labels")
    ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    TID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    id: int
    parent_id: int
    source_id: str
    name: str
    pid: str
    tid: str
    labels: str
    def __init__(self, id: _Optional[int] = ..., parent_id: _Optional[int] = ..., source_id: _Optional[str] = ..., name: _Optional[str] = ..., pid: _Optional[str] = ..., tid: _Optional[str] = ..., labels: _Optional[str] = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ("row_count", "strings", "added_columns", "kind", "source_id", "id", "parent_id", "launch_id", "relation", "name", "category", "role", "process", "thread", "track_id", "rank", "step", "start_ns", "duration_ns", "self_ns", "basis", "calls", "start_cycle", "cycles", "self_cycles", "bytes", "tokens", "layer", "op", "shape", "cost", "cost_unit", "value", "correlation_id", "flow_id", "origin_id", "phase", "args", "extra")
    ROW_COUNT_FIELD_NUMBER: _ClassVar[int]
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    ADDED_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_ID_FIELD_NUMBER: _ClassVar[int]
    RELATION_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    THREAD_FIELD_NUMBER: _ClassVar[int]
    TRACK_ID_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    SELF_NS_FIELD_NUMBER: _ClassVar[int]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    START_CYCLE_FIELD_NUMBER: _ClassVar[int]
    CYCLES_FIELD_NUMBER: _ClassVar[int]
    SELF_CYCLES_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    LAYER_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    COST_FIELD_NUMBER: _ClassVar[int]
    COST_UNIT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_ID_FIELD_NUMBER: _ClassVar[int]
    FLOW_ID_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_ID_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    EXTRA_FIELD_NUMBER: _ClassVar[int]
    row_count: int
    strings: _containers.RepeatedScalarFieldContainer[str]
    added_columns: _containers.RepeatedCompositeFieldContainer[AddedColumn]
    kind: TextColumn
    source_id: TextColumn
    id: IntegerColumn
    parent_id: IntegerColumn
    launch_id: IntegerColumn
    relation: TextColumn
    name: TextColumn
    category: TextColumn
    role: TextColumn
    process: TextColumn
    thread: TextColumn
    track_id: IntegerColumn
    rank: IntegerColumn
    step: IntegerColumn
    start_ns: IntegerColumn
    duration_ns: IntegerColumn
    self_ns: IntegerColumn
    basis: TextColumn
    calls: IntegerColumn
    start_cycle: IntegerColumn
    cycles: IntegerColumn
    self_cycles: IntegerColumn
    bytes: IntegerColumn
    tokens: IntegerColumn
    layer: IntegerColumn
    op: TextColumn
    shape: TextColumn
    cost: DoubleColumn
    cost_unit: TextColumn
    value: DoubleColumn
    correlation_id: IntegerColumn
    flow_id: IntegerColumn
    origin_id: IntegerColumn
    phase: TextColumn
    args: TextColumn
    extra: TextColumn
    def __init__(self, row_count: _Optional[int] = ..., strings: _Optional[_Iterable[str]] = ..., added_columns: _Optional[_Iterable[_Union[AddedColumn, _Mapping]]] = ..., kind: _Optional[_Union[TextColumn, _Mapping]] = ..., source_id: _Optional[_Union[TextColumn, _Mapping]] = ..., id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., parent_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., launch_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., relation: _Optional[_Union[TextColumn, _Mapping]] = ..., name: _Optional[_Union[TextColumn, _Mapping]] = ..., category: _Optional[_Union[TextColumn, _Mapping]] = ..., role: _Optional[_Union[TextColumn, _Mapping]] = ..., process: _Optional[_Union[TextColumn, _Mapping]] = ..., thread: _Optional[_Union[TextColumn, _Mapping]] = ..., track_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., rank: _Optional[_Union[IntegerColumn, _Mapping]] = ..., step: _Optional[_Union[IntegerColumn, _Mapping]] = ..., start_ns: _Optional[_Union[IntegerColumn, _Mapping]] = ..., duration_ns: _Optional[_Union[IntegerColumn, _Mapping]] = ..., self_ns: _Optional[_Union[IntegerColumn, _Mapping]] = ..., basis: _Optional[_Union[TextColumn, _Mapping]] = ..., calls: _Optional[_Union[IntegerColumn, _Mapping]] = ..., start_cycle: _Optional[_Union[IntegerColumn, _Mapping]] = ..., cycles: _Optional[_Union[IntegerColumn, _Mapping]] = ..., self_cycles: _Optional[_Union[IntegerColumn, _Mapping]] = ..., bytes: _Optional[_Union[IntegerColumn, _Mapping]] = ..., tokens: _Optional[_Union[IntegerColumn, _Mapping]] = ..., layer: _Optional[_Union[IntegerColumn, _Mapping]] = ..., op: _Optional[_Union[TextColumn, _Mapping]] = ..., shape: _Optional[_Union[TextColumn, _Mapping]] = ..., cost: _Optional[_Union[DoubleColumn, _Mapping]] = ..., cost_unit: _Optional[_Union[TextColumn, _Mapping]] = ..., value: _Optional[_Union[DoubleColumn, _Mapping]] = ..., correlation_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., flow_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., origin_id: _Optional[_Union[IntegerColumn, _Mapping]] = ..., phase: _Optional[_Union[TextColumn, _Mapping]] = ..., args: _Optional[_Union[TextColumn, _Mapping]] = ..., extra: _Optional[_Union[TextColumn, _Mapping]] = ...) -> None: ...

class TextColumn(_message.Message):
    __slots__ = ("indexes",)
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    indexes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, indexes: _Optional[_Iterable[int]] = ...) -> None: ...

class IntegerColumn(_message.Message):
    __slots__ = ("values", "present")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[int]
    present: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, values: _Optional[_Iterable[int]] = ..., present: _Optional[_Iterable[bool]] = ...) -> None: ...

class DoubleColumn(_message.Message):
    __slots__ = ("values", "present")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    present: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, values: _Optional[_Iterable[float]] = ..., present: _Optional[_Iterable[bool]] = ...) -> None: ...

class AddedColumn(_message.Message):
    __slots__ = ("name", "integers", "doubles", "texts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    DOUBLES_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    integers: IntegerColumn
    doubles: DoubleColumn
    texts: TextColumn
    def __init__(self, name: _Optional[str] = ..., integers: _Optional[_Union[IntegerColumn, _Mapping]] = ..., doubles: _Optional[_Union[DoubleColumn, _Mapping]] = ..., texts: _Optional[_Union[TextColumn, _Mapping]] = ...) -> None: ...
