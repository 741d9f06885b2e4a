"""`spanfold record`."""

from collections.abc import Sequence
from typing import Any

import click

from spanfold.cli import options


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
@click.option("--threads", type=click.IntRange(1, 512), help="CPU threads. By default, half the processors.")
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
