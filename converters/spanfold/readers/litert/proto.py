"""`BenchmarkProfilingData`, which `--op_profiling_output_mode=proto` writes."""

import numpy as np

from spanfold.model.profile import Profile
from spanfold.model.tree import Node, TreeBuilder, group
from spanfold.readers.binary.wire import Messages, Slices, WireError
from spanfold.readers.input import Input
from spanfold.readers.litert.graphs import DELEGATE_INTERNAL, PRODUCER, operator, section
from spanfold.readers.text.numbers import US

_INITIALIZATION, _RUNS = 2, 3
_CUT = "LiteRT's profile is cut short or damaged; copy it again"


def read_proto(source: Input) -> Profile:
    data = np.frombuffer(source.whole(), np.uint8)
    builder = TreeBuilder(source.name)
    try:
        root = Messages(Slices(data, np.array([0]), np.array([len(data)])))
        for field in (_INITIALIZATION, _RUNS):
            message = Messages(root.nested(field))
            if graphs := _graphs(message.repeated(1)[1], 3):
                graphs += _graphs(message.repeated(2)[1], 2, DELEGATE_INTERNAL)
                tree = section(graphs[0], graphs[1:], is_init=field == _INITIALIZATION)
                tree.step = 0 if tree.role == "step" else None
                builder.add(tree, builder.track(PRODUCER, "operators"))
            elif field == _RUNS:
                raise source.error(_CUT)
    except WireError as error:
        raise source.error(_CUT, f"byte {error.position:,}") from error
    return builder.finish(source.source_id, PRODUCER, "proto")


def _graphs(slices: Slices, nodes_field: int, name: str = "") -> list[Node]:
    graphs = Messages(slices)
    owner, listed = graphs.repeated(nodes_field)
    nodes = Messages(listed)
    times = Messages(nodes.nested(2))
    total_us, calls, calls_per_run = times.number(8), times.number(9), nodes.number(4)
    if len(negative := np.flatnonzero((total_us < 0) | (calls < 0))):
        raise WireError(int(listed.start[negative[0]]))
    kinds, names = nodes.nested(1).text().to_pylist(), nodes.nested(5).text().to_pylist()
    operators = list(map(operator, kinds, names, [US * us for us in total_us.tolist()], calls.tolist()))
    found = []
    for at, title in enumerate(graphs.nested(1).text().to_pylist()):
        own = np.flatnonzero(owner == at)
        # Calls per run are rounded down, so the least quotient is the number of runs.
        every_run = own[calls_per_run[own] > 0]
        runs = min((calls[every_run] // calls_per_run[every_run]).tolist(), default=None)
        found.append(group(name or title or f"subgraph {at}", [operators[row] for row in own], calls=runs))
    return found
