"""What PyTorch calls things."""

import re

from spanfold.producers.dtypes import python_name

# The categories of the flows from a forward operator to its backward one.
BACKWARD_FLOWS = ("fwdbwd", "forward_backward")
FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"
DATA_LOADING, COMPILATION = "data loading", "compilation"
# What the names of a module's span and of a built-in operator start with.
MODULE, OPERATOR = "nn.Module: ", "aten::"
# Each type of device in a memory event, at its number in `c10::DeviceType`.
DEVICE_TYPES = [
    {0: "CPU", 1: "GPU", 6: "GPU", 9: "TPU", 12: "XPU", 13: "MPS", 19: "MTIA"}.get(n) for n in range(20)
]

# A Python frame is called `path/file.py(12): function`, and a built-in `<built-in function len>`.
_FRAME = re.compile(r"[^<].*\(\d+\): .+", re.DOTALL)
# PyTorch itself, the modules of Python's own that only pass a call on or wait, and the files that Inductor
# generates, which are named by a hash.
_WRAPPER = re.compile(
    r"(?:^|-packages/|/python3[.\d]*/)"
    r"(?:torch/|(?:multiprocessing|concurrent)/|(?:threading|queue|selectors|contextlib|functools)\.py\()"
    r"|(?:^|/)c[a-z2-7]{51}\.py\("
)
_NOT_TENSORS = ("", "Scalar", "ScalarList", "GenericList")
_ACTIVITIES = {
    DATA_LOADING: re.compile(
        r"enumerate\(DataLoader\)|enumerate\(DataPipe\)|.*torch/utils/data/dataloader\.py\("
    ),
    COMPILATION: re.compile(
        r".*\(dynamo_timed\)$|.*torch/_(?:dynamo/convert_frame|inductor/compile_fx)\.py\(\d+\): _?compile"
        r"|.*triton/compiler/compiler\.py\("
    ),
}


def is_backward_step(name: str) -> bool:
    """Autograd wraps each backward operator in one of these."""
    return name.startswith("autograd::engine::evaluate_function")


def only_allocates(name: str) -> bool:
    """Whether an operator does nothing but allocate, for the one that calls it."""
    return name.startswith(("aten::empty", "aten::new_empty", "aten::resize_"))


def pass_of(name: str) -> str | None:
    """The pass of training that a span of this name starts."""
    return BACKWARD if is_backward_step(name) else OPTIMIZER if name.startswith("Optimizer.") else None


def is_users_line(name: str) -> bool:
    """Whether a frame is one that its owner could change."""
    return bool(_FRAME.fullmatch(name)) and not _WRAPPER.search(name.replace("\\", "/"))


def activity_of(name: str) -> str | None:
    return next((activity for activity, rule in _ACTIVITIES.items() if rule.match(name)), None)


def module_class(name: str) -> str:
    """`Linear` for `nn.Module: Linear_3`."""
    return re.sub(r"_\d+$", "", name.removeprefix(MODULE))


def argument(kind: str, dims: object, value: str) -> str:
    """An operator's input as Python calls it, such as `float32[16, 256]`."""
    if kind in _NOT_TENSORS:
        return value or kind or "None"
    if kind == "TensorList":
        return str(dims)
    return f"{python_name(kind)}{dims}"
