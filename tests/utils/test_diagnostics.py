from pathlib import Path

from uatr_keras.utils.diagnostics import Category, Diagnostic, diagnose_items, format_diagnostics


def test_diagnostic_text_truncates_items_and_appends_remedy():
    paths = [Path(f"{index}.wav") for index in range(4)]
    (diagnostic,) = diagnose_items(
        Category.EXCLUDED_INPUT, "Excluded", paths, remedy="Add labels.", max_listed=2
    )
    assert diagnostic.items == ("0.wav", "1.wav", "2.wav", "3.wav")
    assert str(diagnostic) == "Excluded: 0.wav, 1.wav and 2 more. Add labels."


def test_diagnose_items_returns_no_diagnostics_for_empty_input():
    assert diagnose_items(Category.EXCLUDED_INPUT, "Excluded", []) == ()


def test_format_diagnostics_removes_duplicates_in_order():
    diagnostics = [Diagnostic(Category.INFORMATION, summary) for summary in ("B", "A", "B")]
    assert format_diagnostics(diagnostics) == ["B.", "A."]
