from uatr_keras.reports.html_page import Section, write_html_page


def test_html_page_collapses_marked_sections_and_escapes_text(tmp_path):
    sections = [Section("Open", ["<b>"]), Section("Closed", ["text"], is_collapsed=True)]
    write_html_page(tmp_path / "page.html", "Title", ["<i>"], sections)
    html = (tmp_path / "page.html").read_text()
    assert "<h2>Open</h2>" in html
    assert "<details><summary>Closed</summary>" in html
    assert "<p>&lt;b&gt;</p>" in html
    assert '<p class="warning">&lt;i&gt;</p>' in html
