"""The field numbers and constants of Perfetto's protos that spanfold reads or writes.

Repeated fields are never packed, because Perfetto does not read them packed.
"""

TRACE_PACKET = 1
# Fields of spanfold's own, which Perfetto skips. docs/perfetto.md says what they hold.
OWN, OWN_RECORDS = 21328, 21329


class Packet:
    CLOCK_SNAPSHOT, TIMESTAMP, SEQUENCE, EVENT, INTERNED, FLAGS = 6, 8, 10, 11, 12, 13
    OLD_STATE_CLEARED, DROPPED, COMPRESSED, GPU_COUNTERS, GPU_WORK = 41, 42, 50, 52, 53
    CLOCK, DEFAULTS, TRACK, FIRST, ZSTD = 58, 59, 60, 87, 133
    STATE_CLEARED = 1


class Defaults:
    EVENT, TRACK, CLOCK = 11, 11, 58


class Clock:
    CLOCKS, PRIMARY = 1, 2
    ID, TIMESTAMP, INCREMENTAL, UNIT = 1, 2, 3, 4
    REAL, BOOT, OF_SEQUENCE = 1, 6, 64


class Event:
    CATEGORY, ANNOTATION, LEGACY, TYPE, NAME, TRACK, CATEGORY_TEXT, NAME_TEXT = 3, 4, 6, 9, 10, 11, 22, 23
    VALUE, DOUBLE_VALUE, OLD_FLOW, OLD_LAST_FLOW, FLOW, LAST_FLOW = 30, 44, 36, 42, 47, 48
    BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


class Annotation:
    NAME, BOOL, UINT, INT, DOUBLE, TEXT, POINTER, JSON, NAME_TEXT = 1, 2, 3, 4, 5, 6, 7, 9, 10
    ENTRIES, ITEMS, STRING = 11, 12, 17


class Interned:
    CATEGORIES, NAMES, ANNOTATION_NAMES, GPU_LANES, ANNOTATION_STRINGS = 1, 2, 3, 24, 29
    GPU_COUNTERS, KERNELS, KERNEL_ARGUMENTS = 47, 1000, 1001
    ID, TEXT = 1, 2


class Descriptor:
    UUID, NAME, PROCESS, THREAD, PARENT, COUNTER, STATIC_NAME, ATRACE_NAME = 1, 2, 3, 4, 5, 8, 10, 13
    CHILD_ORDERING, ORDER_RANK, MERGE_BEHAVIOUR, MERGE_KEY, PROCESS_ORDERING, THREAD_ORDERING = (
        11,
        12,
        15,
        17,
        19,
        20,
    )
    EXPLICIT_ORDER = 3
    MERGE_NEVER, MERGE_BY_KEY = 2, 3
    COUNTER_UNIT, MULTIPLIER, INCREMENTAL, BYTES = 3, 4, 5, 3
    PID, TID, THREAD_NAME, PROCESS_NAME, LABELS = 1, 2, 5, 6, 8
