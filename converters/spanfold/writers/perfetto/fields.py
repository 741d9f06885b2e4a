"""The field numbers and constants of Perfetto's protos that the writer uses."""

TRACE_PACKET = 1


class Packet:
    CLOCK_SNAPSHOT, TIMESTAMP, SEQUENCE, EVENT, INTERNED, FLAGS = 6, 8, 10, 11, 12, 13
    COMPRESSED, DEFAULTS, TRACK = 50, 59, 60
    STATE_CLEARED = 1


class Defaults:
    EVENT, TRACK, CLOCK = 11, 11, 58


class Clock:
    CLOCKS, ID, TIMESTAMP, INCREMENTAL = 1, 1, 2, 3
    BOOT, OF_SEQUENCE = 6, 64


class Event:
    CATEGORY, ANNOTATION, TYPE, NAME, TRACK, DOUBLE_VALUE, FLOW = 3, 4, 9, 10, 11, 44, 47
    BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


class Annotation:
    NAME, BOOL, INT, DOUBLE, STRING = 1, 2, 4, 5, 17


class Interned:
    CATEGORIES, NAMES, ANNOTATION_NAMES, ANNOTATION_STRINGS = 1, 2, 3, 29
    ID, TEXT = 1, 2


class Descriptor:
    UUID, NAME, PARENT, COUNTER, CHILD_ORDERING, ORDER_RANK = 1, 2, 5, 8, 11, 12
    MERGE_BEHAVIOUR, MERGE_KEY = 15, 17
    EXPLICIT_ORDER = 3
    MERGE_NEVER, MERGE_BY_KEY = 2, 3
    COUNTER_UNIT, BYTES = 3, 3
