"""Which forward operator each step of PyTorch's backward pass differentiates."""

import numpy as np

from spanfold.model.arrays import Ints, Mask, is_any, valid
from spanfold.producers import torch
from spanfold.trees.loading import Rows
from spanfold.trees.records import Records

FLOWS = Rows(
    lambda batch: (
        is_any(batch["kind"], "flow")
        & is_any(batch["category"], *torch.BACKWARD_FLOWS)
        & valid(batch["origin_id"])
    ),
    ("kind", "category", "origin_id"),
)


def forward_operators(spans: Records, parent: Ints, is_step: Mask, flows: Records) -> Ints:
    """For each step of the backward pass, the row of its forward operator, and for any other row -1."""
    source = flows.labels("source_id")
    origin, target = (spans.locate(source, flows.numbers(name)) for name in ("origin_id", "parent_id"))
    linked = (origin >= 0) & (origin < target)
    origin, target = origin[linked], target[linked]
    above, forward = parent[target], np.full(len(spans), -1, np.int32)
    # Autograd wraps each backward operator in a step, which also accumulates its gradients.
    forward[np.where(~is_step[target] & (above > origin) & is_step[above], above, target)] = origin
    return forward
