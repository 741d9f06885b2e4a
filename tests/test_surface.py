"""What released programs rely on. A name may be added here; none may be changed or taken away."""

import importlib
import inspect

import click
import pytest

import spanfold
from spanfold.cli.main import spanfold as root

READ = "format=None, strict=False, cumulative=None, strategy=None, unit=None"
CUT = (
    "window_ns=None, steps=None, ranks=None, tracks=None, categories=None, drop_python=False, "
    "drop_args=False, min_duration_ns=None"
)
GROUPS = (
    "groups=None, layer_token=None, steps=None, tracks=None, step_span=None, step_start=None, capture=None"
)
CALLS = {
    "spanfold": {
        "read": f"source, *, {READ}, where=None, labels=None",
        "cut": f"profile, *, {CUT}",
        "merge": "profiles, *, offsets_ns=None",
        "redact": "profile",
        "summary": f"profile, by=None, *, {GROUPS}",
        "device_summary": "profile",
        "model_tree": "profile",
        "join_capture": "profile, capture, *, strict=False",
        "sql": "profile, query",
        "diff": f"base, new, by=None, *, {GROUPS}",
        "verdict": "base, new, *, fail_over=None, gate='auto', steps=None, tracks=None, step_span=None, "
        "step_start=None",
        "trend": "profile, over='run', *, steps=None, step_span=None, step_start=None",
        "estimate": "description_path",
        "validate": "source, *, format=None",
        "view": "profile, *, ui='https://ui.perfetto.dev', port=9001, open_browser=True, clock_mhz=None, "
        "group_tracks=False",
        "write_dataset": f"sources, directory, *, scheduler=None, {READ}, where=None, labels=None, {CUT}, "
        "redact=False",
        "write_report": f"profile, path, *, new=None, over=None, {GROUPS}",
        "write_vllm": "profile, path, *, tree='summary'",
        "Profile.write": "self, path, *, to=None, clock_mhz=None, measure=None, group_tracks=False, "
        "labels=None",
        "Profile.__arrow_c_stream__": "self, requested_schema=None",
        "Builder": "producer, *, rank=None, clock='', metadata=None",
        "Builder.span": "self, name, start_ns, duration_ns, *, parent=None, launch=None, **columns",
        "Builder.total": "self, name, duration_ns, *, calls=None, parent=None, **columns",
        "Builder.instant": "self, name, start_ns, *, parent=None, **columns",
        "Builder.counter": "self, name, start_ns, value, **columns",
        "Builder.warning": "self, code, message, *, place=''",
        "Builder.build": "self",
    },
    "spanfold.capture.torch": {
        "Recorder": "model=None, **options",
        "Recorder.step": "self",
        "Recorder.profile": "self",
        "collect": "profiler, model=None",
        "trace_handler": "directory, model=None, *, suffix='.parquet'",
    },
    "spanfold.capture.kt": {
        "Recorder": "model",
        "Recorder.step": "self",
        "Recorder.profile": "self",
        "collect": "model, *, reset=False",
    },
    "spanfold.capture.ggml": {
        "NodeProfiler": "*, per_layer=False, rules=None",
        "NodeProfiler.profile": "self",
    },
}

READING = "--from --where --strict --cumulative --no-cumulative --strategy --unit"
SCOPE = "--steps --tracks --step-span --step-start --capture"
KEYS = "name|category|op|shape|group|block|kind|layer"
CACHE = "f32|f16|bf16|q8_0|q4_0|q4_1|iq4_nl|q5_0|q5_1"
COMMANDS = {
    "convert": "IN... --output -o --to --clock-mhz --offset --label --force "
    "--redact --scheduler --window --ranks "
    "--tracks "
    f"--categories --drop-python --drop-args --min-duration --measure --group-tracks {SCOPE} {READING}",
    "info": f"IN {READING}",
    "validate": "IN --from",
    "summary": f"IN --by={KEYS}|module|"
    "run|benchmark|device|step|pass|idle|sync|line|collective|memory|lane --model-tree --limit "
    f"--format=table|csv|json|vega-lite|vllm-json|vllm-csv --groups --layer-token {SCOPE} {READING}",
    "diff": f"BASE NEW --by=path|{KEYS}|pass|idle|sync|line|collective --fail-over --gate=auto|elapsed|sums "
    "--base --new --verdict "
    f"--format=table|csv|json --limit --groups --layer-token {SCOPE} {READING}",
    "sql": f"IN QUERY --format=table|csv|json --limit {SCOPE} {READING}",
    "trend": f"IN --over --format=table|csv|json --limit {SCOPE} {READING}",
    "estimate": "MODEL.toml --output -o",
    "record ggml": "MODEL.gguf --prompt --output -o --tokens --threads -t --per-layer --rule --library "
    f"--flash-attn=on|off|auto|1|0 -fa=on|off|auto|1|0 --cache-type-k={CACHE} -ctk={CACHE} "
    f"--cache-type-v={CACHE} -ctv={CACHE} "
    "--batch-size -b --ubatch-size -ub "
    "--n-gpu-layers --gpu-layers -ngl --n-depth --depth -d",
    "report": f"IN NEW --output -o --over --groups --layer-token --redact {SCOPE} {READING}",
    "view": f"IN --redact --ui --port --no-browser --clock-mhz --group-tracks {SCOPE} {READING}",
}


def parameters(function):
    bare = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


@pytest.mark.parametrize("name", CALLS)
def test_functions_and_their_arguments(name):
    module = importlib.import_module(name)
    found = {}
    for path in CALLS[name]:
        owner, _, method = path.partition(".")
        found[path] = parameters(
            getattr(getattr(module, owner), method) if method else getattr(module, owner)
        )
    assert found == CALLS[name]
    errors = {"SpanfoldError", "SpanfoldWarning"} if module is spanfold else set()
    assert set(module.__all__) == {path.partition(".")[0] for path in CALLS[name]} | errors


def test_a_profile_has_only_its_documented_members():
    profile = spanfold.Builder("mine").build()
    assert {name for name in dir(profile) if not name.startswith("_")} == {"header", "table", "write"}
    assert issubclass(spanfold.SpanfoldWarning, UserWarning) and issubclass(spanfold.SpanfoldError, Exception)


def usages(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from usages(command, f"{name} ")
            continue
        words = set()
        for each in command.params:
            choices = "=" + "|".join(each.type.choices) if isinstance(each.type, click.Choice) else ""
            flags = [each.human_readable_name] if isinstance(each, click.Argument) else each.opts
            flags = flags + each.secondary_opts
            words |= {flag + choices for flag in flags}
        yield prefix + name, words


def test_commands_and_their_flags():
    assert dict(usages(root)) == {name: set(words.split()) for name, words in COMMANDS.items()}
