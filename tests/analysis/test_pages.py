"""The examples on the pages of the analyses."""

import shlex

import pytest

from spanfold.cli.main import main
from tests.examples import blocks
from tests.support import ROOT

PAGES = {
    "summary.md": "Where did the time go?",
    "steps.md": "Steps",
    "diff.md": "What changed?",
    "layerwise.md": "Time by module",
}


@pytest.mark.filterwarnings("ignore::spanfold.SpanfoldWarning")
@pytest.mark.parametrize("page", PAGES)
def test_a_page_opens_with_a_command_and_its_output(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    (_, first), *others = blocks(page, PAGES[page])
    command, _, output = first.partition("\n")
    assert main(shlex.split(command.replace("fixtures/", f"{ROOT.as_posix()}/fixtures/"))[2:]) == 0
    assert capsys.readouterr().out == output
    for _, code in others:
        exec(code.replace("fixtures/", f"{ROOT.as_posix()}/fixtures/"), {})
