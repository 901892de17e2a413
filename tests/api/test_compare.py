import itertools
import json
import re
import shutil

import numpy as np
import pytest

import uatr_keras
from tests.support import TINY_SETTINGS, read_csv_rows, write_labeled_dataset, write_recording
from uatr_keras import UatrError
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.models.registry import ARCHITECTURES


def run_tiny_comparison(dataset_directory, output_directory):
    """Compare two variants and the baseline on two folds. Return the results by variant."""
    results = uatr_keras.compare(
        dataset_directory,
        out=output_directory,
        vary=["epochs=1"],
        repeats=1,
        folds=2,
        snr=[0],
        **TINY_SETTINGS,
    )
    return results["vessel"]


@pytest.fixture(scope="module")
def comparison(dataset_directory, tmp_path_factory):
    """The output directory and the results of a finished comparison."""
    output_directory = tmp_path_factory.mktemp("compare")
    return output_directory, run_tiny_comparison(dataset_directory, output_directory)


def test_compare_reports_paired_differences_on_shared_splits(comparison):
    output_directory, results = comparison
    split_tables = [path.read_text() for path in output_directory.glob("runs/*/*/split.csv")]
    assert len(split_tables) == 6
    assert len(set(split_tables)) == 2
    assert list(results) == ["uatr-transformer", "epochs=1", "linear"]
    difference = results["epochs=1"]["differences"]["linear"]["accuracy"]
    expected_mean = results["epochs=1"]["accuracy"] - results["linear"]["accuracy"]
    assert difference["mean"] == pytest.approx(expected_mean)
    assert difference["interval"][0] <= difference["mean"] <= difference["interval"][1]
    csv_rows = read_csv_rows(output_directory / "results.csv")
    assert [row["model"] for row in csv_rows] == list(results)
    assert "| epochs=1 |" in (output_directory / "results.md").read_text()


def test_every_table_format_contains_noise_metrics_and_paired_differences(comparison):
    output_directory, results = comparison
    variant_results = results["epochs=1"]
    noisy_kappa = variant_results["noise"]["levels"][0]["kappa"]
    run_kappas = [
        json.loads(path.read_text())["levels"][0]["kappa"]
        for path in output_directory.glob("runs/epochs=1/*/noise-*.json")
    ]
    assert noisy_kappa == pytest.approx(np.mean(run_kappas))
    csv_row = read_csv_rows(output_directory / "results.csv")[1]
    assert float(csv_row["kappa_at_0_db"]) == round(noisy_kappa, 4)
    for reference_name, differences in variant_results["differences"].items():
        expected = round(differences["macro_f1"]["interval"][0], 4)
        assert float(csv_row[f"macro_f1_over_{reference_name}_low"]) == expected
    visible_html = (output_directory / "report.html").read_text().split("<details>")[0]
    markdown = (output_directory / "results.md").read_text()
    latex = (output_directory / "results.tex").read_text()
    for document in (visible_html, markdown, latex):
        cell_text = " ".join(re.sub(r"</?td>|[|&]", " ", document).split())
        assert "epochs=1 0 dB" in cell_text
        for variant_pair in itertools.combinations(results, 2):
            assert re.search(rf"{' minus '.join(variant_pair)} (\+|-|\$-\$)\d", cell_text)


def test_compare_rejects_newer_format_version(dataset_directory, tmp_path):
    (tmp_path / "comparison.json").write_text('{"format_version": 2}')
    with pytest.raises(UatrError, match="newer uatr-keras"):
        run_tiny_comparison(dataset_directory, tmp_path)


def test_comparison_run_matches_standalone_training(comparison, dataset_directory, tmp_path):
    output_directory, _ = comparison
    (run_directory,) = output_directory.glob("runs/uatr-transformer/*fold1*")
    uatr_keras.train(dataset_directory, out=tmp_path, folds=2, fold=1, **TINY_SETTINGS)
    expected = read_csv_rows(tmp_path / "predictions.csv")
    assert read_csv_rows(run_directory / "predictions.csv") == expected


def test_compare_reuses_finished_runs_and_estimates_pending_runs(
    comparison, dataset_directory, caplog
):
    output_directory, results = comparison
    caplog.set_level("INFO", "uatr_keras")
    assert run_tiny_comparison(dataset_directory, output_directory) == results
    assert "Every run has already finished" in caplog.text
    settings = {**TINY_SETTINGS, "folds": 2, "weight_decay": 0}
    uatr_keras.compare(dataset_directory, out=output_directory, repeats=1, dry_run=True, **settings)
    assert "2 runs pending, about 1 min" in caplog.text


def test_report_expands_details_in_browser(comparison, open_page):
    output_directory, _ = comparison
    page = open_page(output_directory / "report.html")
    assert "Balanced accuracy over linear" in page.locator("table").first.inner_text()
    image = page.locator("details img").first
    assert not image.is_visible()
    page.locator("summary").first.click()
    assert image.is_visible()
    assert "SNR against white noise" in page.locator("details").first.inner_text()


@pytest.mark.slow
def test_reproduce_trains_every_architecture(dataset_directory, tmp_path):
    settings = {**TINY_SETTINGS, "learning_rate": 1e-3, "epochs": 6, "split": "segment"}
    experiments = ["ablation", "cnns", "heads"]
    results = uatr_keras.reproduce(
        dataset_directory, out=tmp_path, experiments=experiments, repeats=1, **settings
    )
    assert set(results["segment"]) == {*ARCHITECTURES, "num_heads=1", "num_heads=6"}
    for run_directory in tmp_path.glob("runs/*/*"):
        metrics = Run(run_directory).metrics
        assert metrics["history"][-1]["loss"] < metrics["history"][0]["loss"], run_directory
        reloaded_loss = uatr_keras.evaluate(run_directory)["calibration"]["log_loss"]
        np.testing.assert_allclose(reloaded_loss, metrics["calibration"]["log_loss"], atol=1e-3)
    # Without recomputed batch statistics, these models would predict one class for every segment.
    for model_name in ("efficientnet-b0", "mobilenet-v2", "crnn"):
        assert results["segment"][model_name]["accuracy"] > 0.6, model_name
    markdown = (tmp_path / "results.md").read_text()
    for expected_text in ("LEAKS", "Sweep of heads", "Segments per second"):
        assert expected_text in markdown


@pytest.mark.slow
def test_compare_with_init_shares_splits_and_recomputes_after_input_changes(
    run, dataset_directory, tmp_path
):
    extended_directory = shutil.copytree(dataset_directory, tmp_path / "data")
    manifest_path = extended_directory / "manifest.csv"
    original_manifest = manifest_path.read_text()
    write_labeled_dataset(extended_directory, prefix="new")
    _, _, new_rows = manifest_path.read_text().partition("\n")
    manifest_path.write_text(original_manifest + new_rows)
    init_path = shutil.copy(run.folder / "model.keras", tmp_path)
    output_directory = tmp_path / "comparison"
    noise_directory = tmp_path / "noise"

    def measure_noisy_baseline_accuracy():
        results = uatr_keras.compare(
            extended_directory,
            out=output_directory,
            init=init_path,
            epochs=1,
            calibrate=False,
            repeats=1,
            snr=[-20],
            noise=noise_directory,
        )
        return results["vessel"]["linear"]["noise"]["levels"][0]["accuracy"]

    write_recording(tmp_path, "noise/a.wav", 2)
    original_accuracy = measure_noisy_baseline_accuracy()
    first_table, second_table = output_directory.glob("runs/*/*/split.csv")
    assert first_table.read_text() == second_table.read_text()

    write_recording(tmp_path, "noise/a.wav", 2, "tug")
    (baseline_directory,) = output_directory.glob("runs/linear/*")
    expected = uatr_keras.evaluate(baseline_directory, snr=[-20], noise=noise_directory)
    updated_accuracy = measure_noisy_baseline_accuracy()
    assert original_accuracy != updated_accuracy == expected["noise"]["levels"][0]["accuracy"]
    assert len(list(output_directory.glob("runs/*/*/noise-*"))) == 4

    init_model = uatr_keras.load_model(init_path)
    init_model.set_weights([1.1 * weight for weight in init_model.get_weights()])
    init_model.save(init_path)
    measure_noisy_baseline_accuracy()
    assert len(list(output_directory.glob("runs/uatr-transformer/*"))) == 2
