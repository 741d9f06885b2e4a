"""`spanfold record`."""

from collections.abc import Sequence
from typing import Any

import click

from spanfold.cli import options

_CACHE_TYPE = options.one_of("f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1")
_SIZE, _COUNT = click.IntRange(1, 1 << 24), click.IntRange(0, 1 << 24)


@click.group()
def record() -> None:
    """Run a model and record its profile."""


@record.command()
@click.argument("model", metavar="MODEL.gguf")
@click.option("--prompt", required=True, help="The text to start from.")
@options.outputs
@click.option(
    "--tokens",
    type=click.IntRange(min=0),
    default=16,
    show_default=True,
    help="How many tokens to decode after the prompt.",
)
@click.option(
    "--threads", "-t", type=click.IntRange(1, 512), help="CPU threads. By default, half the processors."
)
@click.option(
    "--flash-attn",
    "-fa",
    "fa",
    type=options.one_of("on", "off", "auto", "1", "0"),
    help="Whether attention is one fused operator.",
)
@click.option("--cache-type-k", "-ctk", "type_k", type=_CACHE_TYPE, help="The type of the cache's keys.")
@click.option("--cache-type-v", "-ctv", "type_v", type=_CACHE_TYPE, help="The type of the cache's values.")
@click.option("--batch-size", "-b", "n_batch", type=_SIZE, help="The most tokens in one step.")
@click.option("--ubatch-size", "-ub", "n_ubatch", type=_SIZE, help="The most tokens in one graph.")
@click.option(
    "--n-gpu-layers", "--gpu-layers", "-ngl", "ngl", type=_COUNT, help="How many layers to put on the GPU."
)
@click.option(
    "--n-depth",
    "--depth",
    "-d",
    "n_depth",
    type=_COUNT,
    help="Tokens to put in the context first, unrecorded.",
)
@click.option("--per-layer", is_flag=True, help="Time layers and not nodes, which disturbs the run less.")
@click.option(
    "--rule", metavar="PATTERN=CATEGORY", multiple=True, help="Categorise tensors by name. Repeatable."
)
@click.option(
    "--library",
    metavar="PATH",
    help="libllama or its folder. By default, llama-cpp-python's, or that of llama.cpp on PATH.",
)
def ggml(model: str, prompt: str, outputs: Sequence[str], rule: Sequence[str], **settings: Any) -> None:
    """Run a GGUF model with llama.cpp, and record a timeline of its steps, layers and nodes."""
    from spanfold import writers
    from spanfold.capture.ggml import runner
    from spanfold.capture.ggml.rules import parse_rules

    writers.check(outputs, inputs=[model])
    writers.write(runner.record(model, prompt, rules=parse_rules(rule), **settings), outputs)
