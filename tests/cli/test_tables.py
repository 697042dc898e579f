"""Tables for the terminal."""

from tunemerge.cli.tables import print_table


def test_cells_stay_text_on_one_line_and_are_aligned(capsys):
    print_table(("id", "rows", "subject"), [("1e5", 7, "a\nb"), ("007", "1.50", "\x1b[2J")], right=["rows"], margin=" ")
    assert capsys.readouterr().out.splitlines() == [
        " id      rows  subject",
        " 1e5        7  a b",
        " 007     1.50  [2J",
    ]


def test_a_table_without_rows_has_its_header(capsys):
    print_table(("id", "rows"), [], right=["rows"])
    assert capsys.readouterr().out.split() == ["id", "rows"]
