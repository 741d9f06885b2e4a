"""The running command's input, as another command would have to name it."""

import shlex

import click

# The options that change which records a command sees.
_KEPT = (
    "input_format",
    "cumulative",
    "strategy",
    "unit",
    "capture",
    "step_span",
    "step_start",
    "steps",
    "tracks",
    "where",
    "layer_token",
)


def as_argument(path: str) -> str:
    """A name that starts with a dash would be taken for an option."""
    return f"./{path}" if path.startswith("-") and path != "-" else path


def arguments_given() -> str:
    """Such as `trace.json --steps 2-`, quoted for a shell."""
    context = click.get_current_context()
    words = []
    for parameter in context.command.params:
        given = context.params.get(parameter.name or "")
        if given is False and parameter.name in _KEPT:
            words += parameter.secondary_opts
        for value in given if isinstance(given, tuple) else [given] * (given not in (None, False)):
            if isinstance(parameter, click.Argument):
                words.append(as_argument(str(value)))
            elif parameter.name in _KEPT:
                words += [parameter.opts[0], *[str(value)] * (value is not True)]
    return shlex.join(words)
