"""The module calls inside graph launches, which only the captured calls on their kernels tell."""

import msgspec
import numpy as np
import pyarrow as pa

from spanfold.analysis.layerwise.names import decoded, module_names, operator_name
from spanfold.edit.graphs.captured import Module, captured
from spanfold.model.arrays import Ints
from spanfold.trees.labels import Labels, classes
from spanfold.trees.records import Records


class ReplayedModules:
    """A node for each captured call of a module in each launch, numbered from `first`.

    Kernels in A, in A and B, and in no module, launched from node 7 with `first` 10, give nodes A (10) and
    B (11) with `parent` [7, 10] and `first_work` [0, 1]. The kernels' `holder` is [10, 11, 7].
    """

    def __init__(self, work: Records, launch: Ints, holder: Ints, first: int) -> None:
        self._work, self._captured = work, captured(work)
        rows, code, calls = self._captured
        numbers: dict[Module, int] = {}
        stacks = [[numbers.setdefault(each, len(numbers)) for each in call.modules] for call in calls]
        self._modules, self.holder = list(numbers), holder.copy()
        levels = [np.empty((3, 0), np.int64)]
        for depth in range(max(map(len, stacks), default=0)):
            module = np.array([stack[depth] if depth < len(stack) else -1 for stack in stacks])[code]
            inside, module = rows[module >= 0], module[module >= 0]
            node, example = classes(launch[inside] + 1, module)
            levels.append(np.array([self.holder[inside[example]], inside[example], module[example]]))
            self.holder[inside] = first + node
            first += len(example)
        self.parent, self.first_work, self._module = np.concatenate(levels, axis=1)

    def __len__(self) -> int:
        return len(self.parent)

    def columns(self) -> dict[str, pa.Array]:
        args = pa.chunked_array([[each.args for each in self._modules]], pa.string())
        names, paths = module_names([each.name for each in self._modules], args)
        return {
            "name": Labels.of(self._module, names).arrow(),
            "path": Labels.of(self._module, paths).arrow(),
            "role": pa.repeat("module", len(self)),
            "calls": pa.repeat(1, len(self)),
            "step": self._work.arrow("step").take(self.first_work),
        }

    def traces(self, others: pa.Array) -> pa.Array:
        """The captured operator of each piece of work that has one, and `others` for the rest."""
        rows, code, calls = self._captured
        if not len(rows):
            return others
        self._work.need("launch_op", "launch_shape")
        op, shape = self._work.labels("launch_op").take(rows), self._work.labels("launch_shape").take(rows)
        numbers, example = classes(code, op.codes, shape.codes)
        texts = []
        for row, name, dims in zip(
            example, op.take(example).tolist(), shape.take(example).tolist(), strict=True
        ):
            args = msgspec.to_builtins(calls[code[row]]) | {"Input Dims": decoded(dims, list)}
            texts.append(name and operator_name(name, msgspec.json.encode(args).decode()))
        place = np.arange(len(others))
        place[rows] = len(others) + numbers
        return pa.concat_arrays([others, pa.array(texts, pa.string())]).take(place)
