"""The guide and the README, run as a reader would run them."""

import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest

import spanfold
from spanfold.cli.main import main
from tests.dataset.runs import night, put
from tests.support import FIXTURES, ROOT


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def transcript(block):
    """A block of commands and their output, with the output that they give now."""
    commands = re.findall(r"^\$ (.*)", block, re.MULTILINE)
    script = [f'python() {{ "{sys.executable}" "$@"; }}', 'spanfold() { python -m spanfold "$@"; }']
    for number, command in enumerate(commands, 1):
        script.append(f'code=$?; echo "\\$ ${number}"; (exit $code); {command.removeprefix("uv run ")}')
    arguments = ["bash", "-c", "\n".join(script), "bash", *commands]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(arguments, env=os.environ | {"COLUMNS": "110"}, encoding="utf-8", **streams).stdout


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    monkeypatch.chdir(tmp_path)


def store_thirty_nights():
    """By the guide's recipe. Attention takes half as long again from night 21."""
    recipe, noise = Template(blocks("docs/guide.md", "sh")[-1]), random.Random(1)
    for number in range(1, 31):
        put(Path("out/trace.json"), night(number, (600 if number >= 21 else 400) + int(40 * noise.random())))
        assert main(shlex.split(recipe.substitute(NIGHT=number, COMMIT=f"{number:07x}"))[1:]) == 0


def test_the_guide(clone):
    store_thirty_nights()
    for block in blocks("docs/guide.md", "console"):
        assert transcript(block) == block


def test_the_guides_recording(clone):
    pytest.importorskip("torch")
    subprocess.run(
        [sys.executable, "-c", blocks("docs/guide.md", "python")[0]], check=True, capture_output=True
    )
    operators = spanfold.summary(spanfold.read("trace.json"), "op").to_pylist()
    assert [row["calls"] for row in operators if row["name"] == "aten::argsort"] == [5]


# The pages whose commands need only a clone, and print the same each time.
PAGES = [
    "README.md",
    "docs/cut-and-merge.md",
    "docs/datasets.md",
    "docs/diff.md",
    "docs/estimate.md",
    "docs/gpu-profilers.md",
    "docs/groups.md",
    "docs/kt.md",
    "docs/llama-cpp.md",
    "docs/on-device.md",
    "docs/other-tools.md",
    "docs/outputs.md",
    "docs/pytorch.md",
    "docs/qnn.md",
    "docs/sharing.md",
    "docs/steps.md",
    "docs/summary.md",
    "docs/traces.md",
    "docs/viewing.md",
    "docs/why-slow.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands(page, clone):
    found = blocks(page, "console")
    assert found
    assert list(map(transcript, found)) == found


def test_the_python_page_runs_and_names_all_that_is_public(clone, capsys):
    exec(blocks("docs/python.md", "python")[0], {})
    assert capsys.readouterr().out == blocks("docs/python.md", "text")[0]
    text = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in spanfold.__all__ if not re.search(rf"`(spanfold\.)?{name}[`(]", text)] == []


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "schema/README.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
