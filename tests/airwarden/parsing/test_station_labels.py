from airwarden.parsing.station_labels import LabelColumns


def test_one_word_that_names_only_the_type_is_understood():
    rows = [["urban background"], ["kerbside"], ["urban bakground"], ["mobile"]]
    columns = LabelColumns.from_table(["type"], rows, [0])
    assert [columns.parse_row(row)["unknown_label"] for row in rows] == [None, None, "urban bakground", "mobile"]
