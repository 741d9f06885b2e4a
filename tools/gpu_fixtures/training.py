"""A simulated training loop: what each rank's host and GPU did, and when. Times are nanoseconds."""

import contextlib
import itertools
import random
from dataclasses import dataclass, field

US = 1000
STEPS = range(3, 9)
BATCH, WIDTH, HIDDEN = 8192, 2048, 8192
# Rank 1 waits longer for its data, so rank 0 waits for it in the first all-reduce of each step.
DATA_WAIT_US = (1500, 5500)
COMPUTE_STREAM, NCCL_STREAM = 7, 20
BF16, BF16_BYTES = "c10::BFloat16", 2
# Each kernel takes its work at one of these rates, give or take 2%.
FLOPS_PER_NS, DEVICE_BYTES_PER_NS, HOST_BYTES_PER_NS, LINK_BYTES_PER_NS = 230_000, 1300, 24, 120

GEMM = "ampere_bf16_s16816gemm_bf16_128x256_ldg8_f2f_stages_64x3_{}"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::{0}>(int, at::native::{0})"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
ITEM_LINE = "train.py(31): log_loss"


@dataclass
class Event:
    """`category` and `args` are as Kineto names them. `thread` is a stream's number for device work."""

    category: str
    name: str
    thread: int
    start: int
    end: int = 0
    args: dict = field(default_factory=dict)

    @property
    def on_device(self):
        return self.category in ("kernel", "gpu_memcpy")


class Rank:
    def __init__(self, number, world_size):
        self.number, self.world_size = number, world_size
        self.pid = self.thread = 4100 + 100 * number
        self.events, self.collectives = [], []
        self.passes = []  # each forward operator with its backward one
        self.now = self.stream_free = 1000 * US
        self._random = random.Random(number)
        self._ids = itertools.count(1)
        self._frames, self._operators, self._forward = [], [], []
        self._allocated = 1 << 30

    def about(self, ns):
        return round(ns * self._random.uniform(0.98, 1.02))

    @contextlib.contextmanager
    def span(self, category, name, args):
        event = Event(category, name, self.thread, self.now, args=args)
        self.events.append(event)
        self.now += self.about(3 * US)
        yield event
        event.end = self.now = self.now + self.about(2 * US)
        self.now += US

    @contextlib.contextmanager
    def python(self, *names):
        """Frames, each called by the one before."""
        with contextlib.ExitStack() as stack:
            for name in names:
                args = {"Python parent id": self._frames[-1] if self._frames else None}
                self._frames.append(args.setdefault("Python id", next(self._ids)))
                stack.callback(self._frames.pop)
                stack.enter_context(self.span("python_function", name, args))
            yield

    def module(self, name, *frames):
        return self.python(f"nn.Module: {name}", "torch/nn/modules/module.py(1755): _call_impl", *frames)

    @contextlib.contextmanager
    def operator(self, name, *shapes, category="cpu_op", args=()):
        args = {"External id": next(self._ids), **dict(args)}
        if shapes:
            args |= {"Input Dims": list(shapes), "Input type": [BF16] * len(shapes)}
        self._operators.append(args["External id"])
        with self.span(category, name, args) as event:
            yield event
        self._operators.pop()

    def annotation(self, name):
        return self.operator(name, category="user_annotation")

    def call(self, name, until=0):
        """A call of the runtime. Returns its ids."""
        ids = {"External id": self._operators[-1], "correlation": next(self._ids)}
        with self.span("cuda_runtime", name, ids):
            self.now = max(self.now, until)
        return ids

    def launch(self, name, ns, size=None):
        """A kernel, or with `size` a copy, on the compute stream."""
        args = self.call("cudaMemcpyAsync" if size else "cudaLaunchKernel") | self._place(COMPUTE_STREAM)
        args |= {"bytes": size} if size else {"grid": [108, 1, 1], "block": [256, 1, 1]}
        start = max(self.now + 2 * US, self.stream_free + US)
        self.stream_free = start + self.about(ns)
        category = "gpu_memcpy" if size else "kernel"
        self.events.append(Event(category, name, COMPUTE_STREAM, start, self.stream_free, args))

    def _place(self, stream):
        return {"device": self.number, "context": 1, "stream": stream}

    def product(self, layout):
        self.launch(GEMM.format(layout), 2 * BATCH * WIDTH * HIDDEN / FLOPS_PER_NS)

    def elementwise(self, functor, elements):
        self.launch(ELEMENTWISE.format(functor), 2 * US + elements * BF16_BYTES / DEVICE_BYTES_PER_NS)

    def allocate(self, elements):
        self._allocated += elements * BF16_BYTES
        args = {"Device Type": 1, "Device Id": self.number, "Bytes": elements * BF16_BYTES}
        # Blocks are released in the reverse order, as from a stack.
        args["Addr"] = (1 << 46) + self._allocated - max(elements, 0) * BF16_BYTES
        args |= {"Total Allocated": self._allocated, "Total Reserved": 2 << 30}
        self.events.append(Event("cpu_instant_event", "[memory]", self.thread, self.now, self.now, args))

    def load(self):
        with (
            self.python("<built-in function next>", "torch/utils/data/dataloader.py(728): __next__"),
            self.annotation("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"),
            self.python("torch/utils/data/dataloader.py(1425): _get_data", "queue.py(154): get"),
        ):
            self.now += self.about(DATA_WAIT_US[self.number] * US)
        size, shape = BATCH * WIDTH * BF16_BYTES, [BATCH, WIDTH]
        with (
            self.python("<built-in method to of Tensor object at 0x7f3a10c0>"),
            self.operator("aten::to", shape),
            self.operator("aten::copy_", shape, shape),
        ):
            self.launch("Memcpy HtoD (Pinned -> Device)", size / HOST_BYTES_PER_NS, size)

    @contextlib.contextmanager
    def differentiable(self, name, *shapes):
        with self.operator(
            name, *shapes, args={"Sequence number": next(self._ids), "Fwd thread id": 0}
        ) as op:
            self._forward.append(op)
            yield

    def linear(self, name, inputs, outputs):
        with (
            self.module(name, "torch/nn/modules/linear.py(124): forward", "<built-in function linear>"),
            self.operator("aten::linear", [BATCH, inputs], [outputs, inputs], [outputs]),
            self.differentiable("aten::addmm", [outputs], [BATCH, inputs], [inputs, outputs]),
        ):
            self.allocate(BATCH * outputs)
            self.product("tn")

    def forward(self):
        wrapper = "torch/nn/parallel/distributed.py(1637): forward"
        with contextlib.ExitStack() as stack:
            if self.world_size > 1:
                stack.enter_context(self.module("DistributedDataParallel_0", wrapper))
                stack.enter_context(self.annotation("DistributedDataParallel.forward"))
            stack.enter_context(self.module("MLP_0", "model.py(14): forward"))
            self.linear("Linear_0", WIDTH, HIDDEN)
            with (
                self.module("GELU_0", "torch/nn/modules/activation.py(733): forward"),
                self.python("<built-in function gelu>"),
                self.differentiable("aten::gelu", [BATCH, HIDDEN]),
            ):
                self.elementwise("GeluCUDAKernelImpl", 2 * BATCH * HIDDEN)
            self.linear("Linear_1", HIDDEN, WIDTH)
        with (
            self.python("torch/nn/functional.py(3841): mse_loss", "<built-in function mse_loss>"),
            self.differentiable("aten::mse_loss", [BATCH, WIDTH], [BATCH, WIDTH]),
        ):
            self.elementwise("mse_kernel_cuda", 2 * BATCH * WIDTH)

    @contextlib.contextmanager
    def gradient(self, name):
        """The backward operator of the last forward one that has none."""
        forward = self._forward.pop()
        args = {"Sequence number": forward.args["Sequence number"], "Fwd thread id": 1}
        with (
            self.operator(f"autograd::engine::evaluate_function: {name}", args=args),
            self.operator(name, args=args) as backward,
        ):
            self.passes.append((forward, backward))
            yield

    def linear_gradient(self, inputs, outputs):
        with self.gradient("AddmmBackward0"):
            with self.operator("aten::mm", [BATCH, outputs], [outputs, inputs]):
                self.product("nn")
            with self.operator("aten::mm", [outputs, BATCH], [BATCH, inputs]):
                self.product("nt")
            self.allocate(-BATCH * outputs)
        with self.operator("autograd::engine::evaluate_function: torch::autograd::AccumulateGrad"):
            if self.world_size > 1:
                self.all_reduce(inputs * outputs + outputs)

    def all_reduce(self, elements):
        """Launches one. Its end is not known until every rank has."""
        message = {
            "Collective name": "allreduce",
            "In msg nelems": elements,
            "Out msg nelems": elements,
            "Group size": self.world_size,
            "dtype": "BFloat16",
            "Process Group Name": "0",
            "Process Group Description": "default_pg",
            "Process Group Ranks": str(list(range(self.world_size))),
        }
        with (
            self.operator("c10d::allreduce_"),
            self.operator("record_param_comms", args=message) as record,
            self.annotation("nccl:all_reduce"),
        ):
            args = self.call("cudaLaunchKernelExC") | {"External id": record.args["External id"]}
        args |= self._place(NCCL_STREAM) | {"grid": [8, 1, 1], "block": [544, 1, 1]} | message
        kernel = Event("kernel", ALL_REDUCE, NCCL_STREAM, max(self.now, self.stream_free) + US, args=args)
        self.events.append(kernel)
        self.collectives.append(kernel)

    def backward(self):
        with self.python(
            "torch/_tensor.py(592): backward",
            "torch/autograd/graph.py(815): _engine_run_backward",
            "<built-in method run_backward of torch._C._EngineBase object at 0x7f3a2040>",
        ):
            self.thread = self.pid + 1
            narrow, wide = [BATCH, WIDTH], [BATCH, HIDDEN]
            with (
                self.gradient("MseLossBackward0"),
                self.operator("aten::mse_loss_backward", [], narrow, narrow),
            ):
                self.elementwise("mse_backward_cuda_kernel", 3 * BATCH * WIDTH)
            self.linear_gradient(HIDDEN, WIDTH)
            with self.gradient("GeluBackward0"), self.operator("aten::gelu_backward", wide, wide):
                self.elementwise("GeluBackwardCUDAKernelImpl", 3 * BATCH * HIDDEN)
            self.linear_gradient(WIDTH, HIDDEN)
            self.thread = self.pid

    def optimize(self):
        with (
            self.python("torch/optim/optimizer.py(465): wrapper"),
            self.annotation("Optimizer.step#SGD.step"),
            self.python("torch/optim/sgd.py(104): step"),
        ):
            for shape in ([HIDDEN, WIDTH], [WIDTH, HIDDEN]):
                with (
                    self.python("<built-in method add_ of Tensor object at 0x7f3a30e0>"),
                    self.operator("aten::add_", shape, shape),
                ):
                    self.elementwise("CUDAFunctor_add<c10::BFloat16>", 3 * WIDTH * HIDDEN)

    def log_loss(self):
        with (
            self.python(ITEM_LINE, "<built-in method item of Tensor object at 0x7f3a4100>"),
            self.operator("aten::item", []),
            self.operator("aten::_local_scalar_dense", []),
        ):
            self.launch("Memcpy DtoH (Device -> Pinned)", 2 * US, BF16_BYTES)
            self.call("cudaStreamSynchronize", until=self.stream_free)

    def run(self):
        """Pauses in each step until its collectives have ended."""
        with self.python("train.py(62): <module>", "train.py(48): main"):
            for step in STEPS:
                with self.annotation(f"ProfilerStep#{step}"):
                    self.load()
                    with self.python("train.py(36): train_step"):
                        self.forward()
                        self.backward()
                        yield
                        self.optimize()
                    self.log_loss()
        yield


def simulate(world_size):
    """The ranks, with their events."""
    ranks = [Rank(number, world_size) for number in range(world_size)]
    for _ in zip(*(rank.run() for rank in ranks), strict=True):
        end = 0
        for kernels in zip(*(rank.collectives for rank in ranks), strict=True):
            for kernel in kernels:
                kernel.start = max(kernel.start, end + US)
            size = kernels[0].args["In msg nelems"] * BF16_BYTES
            end = max(kernel.start for kernel in kernels) + size // LINK_BYTES_PER_NS
            for kernel in kernels:
                kernel.end = end
        for rank in ranks:
            rank.stream_free, rank.collectives = max(rank.stream_free, end), []
    return ranks
