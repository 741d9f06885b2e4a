"""`spanfold record`."""

from typing import Annotated

import typer

from spanfold.cli.options import Outputs

app = typer.Typer(help="Run a model and record its profile.", no_args_is_help=True)


@app.command()
def ggml(
    model: Annotated[str, typer.Argument(metavar="MODEL.gguf", help="A model that llama.cpp can run.")],
    prompt: Annotated[str, typer.Option(help="The text to start from.")],
    outputs: Outputs,
    tokens: Annotated[int, typer.Option(min=0, help="How many tokens to decode after the prompt.")] = 16,
    threads: Annotated[
        int | None, typer.Option(min=1, max=512, help="CPU threads.", show_default="half the processors")
    ] = None,
    per_layer: Annotated[
        bool, typer.Option("--per-layer", help="Time layers and not nodes, which disturbs the run less.")
    ] = False,
    rule: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN=CATEGORY", help="Categorise tensors by name. Can be repeated."),
    ] = None,
    library: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="libllama or its folder.",
            show_default="llama-cpp-python's, or that of llama.cpp on PATH",
        ),
    ] = None,
) -> None:
    """Run a GGUF model with llama.cpp, and record a timeline of its decodes, layers and nodes."""
    from spanfold import writers
    from spanfold.capture.ggml.rules import parse_rules
    from spanfold.capture.ggml.runner import record

    writers.check(outputs, inputs=[model])
    rules = parse_rules(rule or [])
    profile = record(
        model, prompt, tokens=tokens, threads=threads, per_layer=per_layer, rules=rules, library=library
    )
    writers.write(profile, outputs)
