import shutil
import signal

import pytest

import uatr_keras
from tests.support import read_csv_rows, wait_for_exit

pytestmark = pytest.mark.slow

HTML_CLASS_NAME = "<img src=x onerror=alert(1)>"
TIME_WITHOUT_TRANSIT = "2024-05-01 08:12"
# `LEFT_MARGIN_PX` in drawing.js.
SPECTROGRAM_MARGIN_PX = 44


def press_keys(page, *keys):
    """Press each of `keys`, and wait for any resulting save request."""
    for key in keys:
        page.keyboard.press(key)
        page.wait_for_selector("#save-status:not(:text('Saving'))", state="attached")


def submit_prompt(page, key, text):
    """Open the prompt of the shortcut `key`, and submit `text`."""
    page.keyboard.press(key)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def get_reviewed_labels(page):
    return page.locator(".row.reviewed :nth-child(2)").all_inner_texts()


def read_review_manifest_rows(directory):
    return [row for row in read_csv_rows(directory / "manifest.csv") if row["labelled_by"] != "ais"]


def test_keyboard_decisions_persist_after_server_kill_and_rerun(partial_survey, open_review_page):
    from playwright.sync_api import expect

    directory = partial_survey.directory
    server, page = open_review_page(directory)
    assert page.evaluate("document.querySelector('main').scrollHeight <= innerHeight")
    press_keys(page, "Space")
    expect(page.locator("#audio")).to_have_js_property("paused", False)
    expect(page.locator("#audio")).not_to_have_js_property("currentTime", 0)
    press_keys(page, "Space", "Enter", "3", "n", "u")
    assert get_reviewed_labels(page) == ["✓ Cargo", "✓ Tug"]
    submit_prompt(page, "v", "Peña")
    expect(page.locator("#transit-details")).to_contain_text("Peña")
    submit_prompt(page, "c", HTML_CLASS_NAME)
    expect(page.locator("#progress")).to_contain_text("3 of")
    press_keys(page, "n")
    submit_prompt(page, "g", TIME_WITHOUT_TRANSIT)
    expect(page.locator("#transit-details")).to_contain_text("No transit")
    press_keys(page, "m", "ArrowRight", "]", "1")
    expected_labels = ["✓ Cargo", "✓ Tug", f"✓ {HTML_CLASS_NAME}", "✓ not a vessel", "✓ Cargo"]
    assert get_reviewed_labels(page) == expected_labels
    assert page.locator("img").count() == 0
    assert page.inner_text("#precision") == "3 of 4 were vessels"

    server.kill()
    server.wait()
    press_keys(page, "Enter")
    expect(page.locator("#error-banner")).to_contain_text("Not saved. The server is unreachable")
    manifest_rows = read_review_manifest_rows(directory)
    manifest_labels = {row["label"] for row in manifest_rows}
    assert manifest_labels == {"Cargo", "Tug", HTML_CLASS_NAME, "background"}
    server, page = open_review_page(directory)
    assert get_reviewed_labels(page) == expected_labels

    for path in partial_survey.remaining_audio_paths:
        shutil.copy(path, partial_survey.audio_directory)
    # The page also lists the rejected transit.
    transit_count = len(uatr_keras.survey(out=directory).transits) + 1
    expect(page.locator("#progress")).to_have_text(f"5 of {transit_count} reviewed")
    assert get_reviewed_labels(page) == expected_labels
    assert transit_count > len(partial_survey.transits) + 1
    assert read_review_manifest_rows(directory) == manifest_rows
    reviewed_rows = [
        row for row in read_csv_rows(directory / "transits.csv") if row["class_from"] == "review"
    ]
    named_row, added_row = reviewed_rows[2:]
    assert (named_row["class"], named_row["vessel"]) == (HTML_CLASS_NAME, "Peña")
    assert (added_row["class"], added_row["vessel"]) == ("Cargo", "")
    assert (added_row["start"][11:19], added_row["duration_s"]) == ("08:10:00", "150.0")
    server.send_signal(signal.SIGINT)
    assert "Traceback" not in wait_for_exit(server)


def test_key_presses_during_pending_save_apply_to_selected_transit(
    partial_survey, open_review_page
):
    from playwright.sync_api import expect

    _, page = open_review_page(partial_survey.directory)
    blocked_routes = []
    page.route("**/decision?*", lambda route: blocked_routes.append(route))
    page.keyboard.type("3u2")
    submit_prompt(page, "g", TIME_WITHOUT_TRANSIT)
    expect(page.locator("#transit-details")).to_contain_text("No transit")
    page.keyboard.type("m3")
    blocked_routes[0].continue_()
    page.unroute("**/decision?*")
    expect(page.locator("#save-status")).to_have_text("Saved")
    assert get_reviewed_labels(page) == ["✓ Passengership", "✓ Tug"]
    assert "reviewed" in page.locator(".row").first.get_attribute("class")

    page.locator(".row").first.click()
    submit_prompt(page, "c", "not a vessel")
    expect(page.locator("#error-banner")).to_contain_text("cannot be a class")
    press_keys(page, "-", "-", *["ArrowRight"] * 16, "]")
    expect(page.locator("#error-banner")).to_contain_text("merged with an adjacent transit")


def test_review_page_displays_edits_filtered_rows_and_errors(partial_survey, open_review_page):
    from playwright.sync_api import expect

    _, page = open_review_page(partial_survey.directory)
    stale_page = page.context.browser.new_page()
    stale_page.clock.install()  # A paused clock stops the page from polling for changes.
    stale_page.goto(page.url)
    stale_page.wait_for_selector("#stage[aria-busy=false]")
    stale_page.clock.pause_at(4e9)
    page.get_by_role("button", name="Not a vessel").click()
    expect(page.locator("#save-status")).to_have_text("Saved")
    press_keys(stale_page, "Enter")
    conflict_message = "Another page has changed this transit"
    expect(stale_page.locator("#error-banner")).to_contain_text(conflict_message)
    expect(stale_page.locator("#decision-label")).to_have_text("✓ not a vessel")

    original_range = page.inner_text("#time-range")
    canvas_box = page.locator("#spectrogram").bounding_box()
    plot_width_px = canvas_box["width"] - SPECTROGRAM_MARGIN_PX
    # Each margin is 1/4 of the transit duration, so the transit starts at 1/6 of the plot width.
    start_bound_x = canvas_box["x"] + SPECTROGRAM_MARGIN_PX + plot_width_px / 6
    page.mouse.move(start_bound_x, canvas_box["y"] + 50)
    page.mouse.down()
    page.mouse.move(start_bound_x + 100, canvas_box["y"] + 50)
    page.mouse.up()
    expect(page.locator("#time-range")).not_to_have_text(original_range)
    assert page.inner_text("#time-range").split(" to ")[1] == original_range.split(" to ")[1]

    page.select_option("#filter", "no-ais")
    assert page.locator(".row").count() == 1
    page.select_option("#filter", "all")
    page.locator(".row").nth(3).click()
    selected_range = page.inner_text("#time-range")
    press_keys(page, "l")
    expect(page.locator("#order")).to_have_value("similarity")
    assert page.inner_text("#time-range") == selected_range

    partial_survey.audio_directory.rename(partial_survey.audio_directory.with_name("moved"))
    press_keys(page, "+")
    missing_file_message = "does not exist. If the audio was moved"
    expect(page.locator("#spectrogram-error")).to_contain_text(missing_file_message)
