"""What spanfold puts in Perfetto and Chrome output for its own readers to find."""

# Perfetto cuts a long name in the middle and keeps its last ten characters, which must not be "timeline".
TOTALS = "(not a timeline) [totals]"

# In Chrome JSON: the key of a drawing's description and of each event's record or mark, and that of a
# timeline's header.
KEY, HEADER_KEY = "spanfold", "spanfoldHeader"
# The key of the `cuts` and `backlogs` of a trace that is otherwise written as it was read.
CUTS_KEY = "spanfoldCuts"
# What the points of an arrow have under KEY if they stand for a `launch_id`, and for no record.
LAUNCH_MARK = '{"launch":true}'
# The key in `extra` of what a replayed kernel has from its graph's capture.
CAPTURED = "captured"


def lane_stride(tracks: int) -> int:
    """In Chrome JSON a `tid` is the track's number, from 1, plus this much for each further lane."""
    stride: int = 10 ** len(str(tracks))
    return stride
