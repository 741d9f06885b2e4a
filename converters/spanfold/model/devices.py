"""What it means for a record to be on a device. Readers, writers and analyses all ask here."""

from spanfold.model.arrays import Mask, Rows, is_any
from spanfold.model.columns import DEVICE_WORK, Basis

# Roles that say by themselves that a record is on a device.
DEVICE_ROLES = (*DEVICE_WORK, "sync")


def default_basis(role: str | None) -> Basis:
    return "device" if role in DEVICE_ROLES else "wall"


def on_device(rows: Rows) -> Mask:
    """A device's work, its waits, and runtime calls drawn on it. It reads `role` and `basis`.

    Such a span is no one's parent: work that overlaps other work is not part of it.
    """
    drawn_call = is_any(rows["role"], "runtime") & is_any(rows["basis"], "device")
    return is_any(rows["role"], *DEVICE_ROLES) | drawn_call


def device_work(rows: Rows) -> Mask:
    """The kernels, copies and fills that keep a device busy, each once. It reads `role` and `relation`."""
    return is_any(rows["role"], *DEVICE_WORK) & ~is_any(rows["relation"], "overlap", "alternative")
