"""What a notebook shows of a profile and of a verdict."""

import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

import spanfold
from spanfold.model.profile import derive
from tests.support import FIXTURES

NAME = "<script>x=1</script> <img src=x onerror='y'> $a$ &lt;"


def parsed(shown):
    root = ET.fromstring(shown._repr_html_())
    assert {each.tag for each in root.iter()} <= {
        "div",
        "p",
        "ol",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    return root


def rows(root):
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def stepped(step_ns, name="mm"):
    builder = spanfold.Builder("<b>mine</b>")
    for step in range(6):
        parent = builder.span("step", step * 10**7, step_ns + step, role="step", step=step)
        builder.span(name, step * 10**7, step_ns // 2, role="operator", parent=parent)
    return builder.build()


def test_a_profile_shows_findings_and_main_tables():
    root = parsed(spanfold.read(FIXTURES / "gpu/train"))
    findings = [each.text for each in root.iter("li")]
    assert any("mostly for rank 1" in each for each in findings)
    assert any("data loading" in each for each in findings)
    names = [row[0] for row in rows(root)]
    assert names[:3] == ["device", "GPU 0", "GPU 1"]
    assert "cudaStreamSynchronize" in names


def test_it_works_in_a_kernel_that_has_no_widgets():
    """DuckDB looks for these when it is imported."""
    script = f"""
import sys, types
kernel = types.SimpleNamespace(config={{"IPKernelApp": {{}}}})
sys.modules.update(IPython=types.SimpleNamespace(get_ipython=lambda: kernel), ipywidgets=None)
import spanfold
print(ascii(spanfold.read({str(FIXTURES / "kt/lora.json")!r})._repr_html_()))
"""
    assert b"tp.forward.numa_compute" in subprocess.check_output([sys.executable, "-c", script])


def test_names_stay_text():
    root = parsed(stepped(4000, NAME))
    assert root[0].text.startswith("Profile of <b>mine</b>")
    assert [NAME, "12.00 µs"] in [row[:2] for row in rows(root)]


def test_a_huge_profile_is_not_read():
    def scanner(columns, within):
        pytest.fail("it was scanned")

    root = parsed(derive(stepped(4000), scanner=scanner, rows=50_000_000, counted=True))
    assert "50,000,000 records" in root[0].text
    assert "spanfold.summary" in root[1].text


def test_an_empty_profile_shows_itself():
    assert "0 records" in parsed(spanfold.Builder("mine").build())[0].text


def test_a_verdict_shows_its_outcome_and_cases():
    root = parsed(spanfold.verdict(stepped(4_000_000), stepped(5_000_000), fail_over="5%"))
    assert root[0].text == "Fail (limit 5%)"
    assert root[1].text.startswith("Slower")
    assert ["4.00 ms", "5.00 ms", "+25.0%", "slower"] in [row[1:5] for row in rows(root)]
