"""The report in Chromium, with no network."""

import pytest

import spanfold

NAMES = ["</script><script>x=1</script>", "<b>x</b>", "a&lt;b<br>%{x} $y$", "<a href='#z'>é漢</a>"]


@pytest.fixture
def opened(browser, tmp_path):
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 1600})
    problems = []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("file:", "blob:", "data:")) or problems.append(sent.url)
    )

    def open_report(profile, **options):
        spanfold.write_report(profile, tmp_path / "r.html", **options)
        page.goto((tmp_path / "r.html").as_uri())
        page.wait_for_selector("h1:not(:empty)")
        return page

    yield open_report
    page.close()
    assert problems == []


def texts(page, selector):
    page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


def point_at(page, selector, at=0):
    found = page.locator(selector).nth(at).bounding_box()
    page.mouse.move(x := found["x"] + found["width"] / 2, y := found["y"] + found["height"] / 2, steps=2)
    return x, y


def model(mm_ns=3000):
    builder = spanfold.Builder("mine")
    for layer in (0, 1):
        block = builder.total(f"block {layer}", mm_ns + 1500 + layer * 500, role="layer", layer=layer)
        builder.total("gemm", mm_ns, calls=2, parent=block, role="operator", layer=layer)
        builder.total("softmax", 1500 + layer * 500, calls=9, parent=block, role="operator", layer=layer)
    builder.total("npu", None, cycles=77, basis="device")
    return builder.build()


def test_figures_zoom_sorting_search_and_sections(opened):
    page = opened(model())
    assert texts(page, ".tile strong") == ["9.50 µs", "matmul", "gemm", "layer 1"]
    assert "not a timeline" in page.inner_text("#flame")
    assert texts(page, "#by-op .bartext") == ["63.2%", "36.8%"]
    assert texts(page, "#by-group .ytick text") == ["matmul", "attention"]
    assert page.eval_on_selector("#heat .chart", "chart => chart.data[0].z") == [[3, 3], [1.5, 2]]

    labels = texts(page, "#flame .bartext")
    page.mouse.click(*point_at(page, "#flame .point", labels.index("gemm  6.00 µs")))
    page.wait_for_selector("#flame button:enabled")
    assert texts(page, "#flame .bartext") == ["Wall time", "block *  9.50 µs", "gemm  6.00 µs"]
    page.click("text=Reset zoom")
    assert texts(page, "#flame .bartext") == labels

    page.click("#table button:text-is('by op')")
    assert texts(page, "#table td:first-child") == ["gemm", "softmax"]
    page.click("#table th button:text-is('calls')")
    assert texts(page, "#table td:first-child") == ["softmax", "gemm"]
    page.fill("#table input", "SOFT")
    assert texts(page, "#table td:first-child") == ["softmax"]

    page.click("text=Device cycles")
    assert texts(page, ".tile strong")[0] == "77 cycles"


def test_names_stay_text_in_labels_tooltips_and_tables(opened):
    builder = spanfold.Builder("<i>p</i>")
    for at, name in enumerate(NAMES):
        builder.total(name, 100 - at, role="operator", layer=at)
    page = opened(builder.build(), groups={"<u>g</u>": ["*"]})
    assert page.inner_text("h1") == "<i>p</i> profile"
    for selector in ("#by-op .ytick text", "#heat .ytick text", "#table td:first-child"):
        assert texts(page, selector) == NAMES
    assert texts(page, "#by-group .ytick text") == ["<u>g</u>"]
    assert {each.partition("  ")[0] for each in texts(page, "#flame .bartext")} == {"Wall time", *NAMES}
    for chart in ("#by-op", "#flame"):
        point_at(page, f"{chart} .point", 1 if chart == "#by-op" else 3)
        assert texts(page, f"{chart} .hovertext")[0].startswith("<b>x</b>")
    assert page.locator("main :is(a, b, i, u, script)").count() == 0


def test_differences(opened):
    page = opened(model(), new=model(mm_ns=4000))
    assert texts(page, ".tile strong")[:3] == ["9.50 µs", "11.50 µs", "+2.00 µs"]
    assert (texts(page, "#changes .ytick text"), texts(page, "#changes .bartext")) == (["gemm"], ["+2.00 µs"])
    page.click("#changes button:text-is('by group')")
    assert texts(page, "#changes .ytick text") == ["matmul"]
    page.click("nav button:text-is('New')")
    assert "gemm  8.00 µs" in texts(page, "#flame .bartext")


def test_cycles_against_time_are_compared_as_shares(opened):
    base, new = spanfold.Builder("a"), spanfold.Builder("b")
    for name, ns, cycles in (("matmul", 50, 900), ("softmax", 50, 100)):
        base.total(name, ns, role="operator")
        new.total(name, None, cycles=cycles, role="operator")
    with pytest.warns(spanfold.SpanfoldWarning, match="comparing shares"):
        page = opened(base.build(), new=new.build())
    assert "comparing shares, not amounts" in page.inner_text(".warnings")
    assert sorted(texts(page, "#changes .bartext")) == ["+40.0 points", "-40.0 points"]


def test_what_is_left_out_is_said(opened):
    builder = spanfold.Builder("mine")
    for at in range(4100):
        builder.total(f"op{at}", at + 1)
    page = opened(builder.build())
    assert "Left out to keep this file small: 4 of the smallest rows" in page.inner_text("#table")
    assert "4 of the smallest nodes" in page.inner_text("#flame")


def test_an_empty_profile(opened):
    assert "no spans or totals" in opened(spanfold.Builder("mine").build()).inner_text("main")


def test_time_outside_any_layer_is_not_the_largest_layer(opened):
    builder = spanfold.Builder("mine")
    builder.total("load", 9000)
    builder.total("gemm", 1000, role="operator", layer=4)
    assert texts(opened(builder.build()), ".tile strong")[-1] == "layer 4"
