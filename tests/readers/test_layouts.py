import re

from spanfold.readers.text.layouts import by_layout, fields


def test_lines_of_one_layout_are_matched_once_and_keep_their_own_digits():
    matched = []

    @by_layout
    def layout(line):
        matched.append(line)
        return fields(re.search(r"(\w+) = ([\d.]+) ms(?: / (\d+))?", line))

    lines = ["é漢 q4 = 1.25 ms / 7", "é漢 q8 = 9.03 ms / 2", "é漢 q8 = 19.03 ms"]
    assert [layout(line)(line) for line in lines] == [
        ("q4", "1.25", "7"),
        ("q8", "9.03", "2"),
        ("q8", "19.03", ""),
    ]
    assert matched == ["é漢 q0 = 0.00 ms / 0", "é漢 q0 = 00.00 ms"]
