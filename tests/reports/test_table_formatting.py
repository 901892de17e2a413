from uatr_keras.reports.table_formatting import ReportTable, format_score

NUMERIC_TABLE = ReportTable(["Vessel", "Hours"], [["007", "1.50"], ["1e3", 12000]])


def test_latex_table_escapes_special_characters():
    table = ReportTable(["Model", "Score"], [["[a]_b&c\\d{~}", "-1.5 (-2.0 to +1.0) %"]])
    latex = table.to_latex("50 % $")
    expected_row = (
        r"{[}a]\_b\&c\textbackslash{}d\{\textasciitilde{}\} & $-$1.5 ($-$2.0 to +1.0) \% \\"
    )
    assert expected_row in latex
    assert r"\caption{50 \% \$}" in latex


def test_markdown_table_escapes_markup():
    markdown = ReportTable(["a|b"], [["<i>*x*_[y]`&\\"]]).to_markdown()
    header, _, row = markdown.splitlines()
    assert header == r"| a\|b |"
    assert row == r"| \<i\>\*x\*\_\[y\]\`\&\\ |"


def test_numeric_cells_are_not_reformatted():
    assert NUMERIC_TABLE.to_text() == "Vessel  Hours\n007     1.50\n1e3     12000"
    assert NUMERIC_TABLE.to_markdown().endswith("| 007 | 1.50 |\n| 1e3 | 12000 |\n")
    assert "007 & 1.50 \\\\\n1e3 & 12000 \\\\\n\\bottomrule" in NUMERIC_TABLE.to_latex("")


def test_differences_are_formatted_with_sign():
    accuracy_text = format_score("accuracy", 0.045, [-0.028, 0.109], is_difference=True)
    assert accuracy_text == "+4.5 (-2.8 to +10.9)"
    kappa_text = format_score("kappa", 0.1, [-0.2, 0.3], is_difference=True)
    assert kappa_text == "+0.100 (-0.20 to +0.30)"
