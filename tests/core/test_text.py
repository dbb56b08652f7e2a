from lookonce.core.text import escape_control_characters, format_truncated_list


def test_escape_control_characters_keeps_other_unicode():
    assert escape_control_characters("猫\x1b[2J\n\udcff") == "猫\\x1b[2J\\n\\udcff"


def test_format_truncated_list_counts_omitted_items():
    assert format_truncated_list(["a", "b"], 2) == "a, b"
    assert format_truncated_list(["a", "b", "c", "d"], 2) == "a, b and 2 more"
