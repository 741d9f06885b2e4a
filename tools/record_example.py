"""Records the bundled trace: a tiny transformer that trains on the CPU for two profiler steps.

python tools/record_example.py fixtures/tiny-transformer.json.gz
"""

import gzip
import re
import socket
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, TOKENS = 512, 128, 4, 2, 8, 64


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(functional.gelu(self.up(x)))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.attention = Attention()
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = MLP()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class TinyTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def record(path: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = TinyTransformer()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    text = torch.randint(VOCABULARY, (BATCH, TOKENS + 1))
    with torch.profiler.profile(
        schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=1),
        on_trace_ready=lambda finished: finished.export_chrome_trace(str(path)),
        record_shapes=True,
        profile_memory=True,
        with_stack=True,
    ) as profiler:
        for _ in range(4):
            optimizer.zero_grad()
            with torch.profiler.record_function("forward"):
                loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
            with torch.profiler.record_function("backward"):
                loss.backward()
            optimizer.step()
            profiler.step()


def scrubbed(trace: str) -> str:
    """The trace as torch wrote it, less the names of this machine and its folders."""
    trace = re.sub(r'("host_name": *)"[^"]*"', r'\1"localhost"', trace)
    trace = re.sub(r'("traceName": *)"[^"]*"', r'\1"tiny-transformer.json"', trace)
    trace = re.sub(r'("name": *")(?:[A-Za-z]:)?/[^"]*/', r"\1", trace)
    for private in (socket.gethostname(), Path.home().as_posix(), Path(sys.prefix).as_posix()):
        if private != "localhost" and re.search(rf"(?<!\w){re.escape(private)}(?!\w)", trace):
            sys.exit(f"the trace still holds {private!r}")
    return trace


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "trace.json")
        record(raw)
        Path(sys.argv[1]).write_bytes(gzip.compress(scrubbed(raw.read_text("utf-8")).encode(), mtime=0))
