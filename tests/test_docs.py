"""The examples in the docs run as written."""

import inspect
import re
import shlex
import signal

import pytest

import uatr_keras
from tests.support import (
    DEFAULT_XLA_ENVIRONMENT,
    REAL_DATA_DIRECTORY,
    REPOSITORY_ROOT,
    read_csv_rows,
    requires_real_data,
    run_cli,
    run_python,
    write_labeled_dataset,
)

# Flags that shorten the survey tutorial's commands.
SURVEY_FLAGS_BY_COMMAND = {
    "simulate": ["--hours=6", "--sample-rate=4000"],
    "train": ["--epochs=3", "--no-calibrate", "--num-layers=1"],
}
# Flags that shorten the commands of own-model.md.
CUSTOM_NETWORK_FLAGS_BY_COMMAND = {
    "compare": ["--repeats=1", "--no-calibrate", "--num-layers=1"],
    "train": ["--no-calibrate"],
}
# Fewer garbage collections shorten imports and tracing, as in the CLI.
GC_TUNING_CODE = "import gc; gc.set_threshold(100_000)\n"


def read_code_blocks(page_name):
    """Return the language and the text of each fenced block in a page of docs/."""
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def read_cli_commands(page_name):
    """Return the arguments of each `uatr` command in a page of docs/."""
    scripts = [code for language, code in read_code_blocks(page_name) if language == "sh"]
    return [shlex.split(line)[1:] for script in scripts for line in script.splitlines()]


def test_python_reference_lists_every_function_and_argument():
    text = (REPOSITORY_ROOT / "docs/python.md").read_text()
    signatures = dict(re.findall(r"## `(\w+)\((.*)\)`", text))
    assert signatures.keys() == set(uatr_keras.__all__) - {"UatrError"}
    for name, signature in signatures.items():
        expected = list(inspect.signature(getattr(uatr_keras, name)).parameters)
        assert re.findall(r"\w+", signature) == expected


def test_documentation_links_resolve_to_files_and_headings():
    for page in (*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text(errors="replace")
            anchors = [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in anchors, (page.name, target, anchor)


@pytest.mark.parametrize("page_name", ["code-map.md", "performance.md"])
def test_documented_source_paths_exist(page_name):
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    paths = re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", text)
    assert paths
    roots = (REPOSITORY_ROOT, REPOSITORY_ROOT / "uatr_keras")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


@pytest.mark.slow
def test_python_reference_examples_run(tmp_path):
    script = "\n".join(code for _, code in read_code_blocks("python.md"))
    output = run_python("-c", GC_TUNING_CODE + script, cwd=tmp_path, **DEFAULT_XLA_ENVIRONMENT)
    assert "Estimated total" in output
    assert len(read_csv_rows(tmp_path / "epochs.csv")) == 3
    assert len(read_csv_rows(tmp_path / "windows.csv")) == 3


@pytest.mark.slow
def test_survey_tutorial_adds_reviewed_class_to_model(tmp_path, open_review_page):
    for command, *arguments in read_cli_commands("survey-and-review.md"):
        if command != "review":
            run_cli(command, *arguments, *SURVEY_FLAGS_BY_COMMAND.get(command, ()), cwd=tmp_path)
            continue
        server, page = open_review_page(tmp_path / arguments[0])
        page.keyboard.type("sssscMotorboat\n")
        page.wait_for_selector("#progress:text-matches('^1 of')")
        page.keyboard.press("4")
        page.wait_for_selector("#progress:text-matches('^2 of')")
        server.send_signal(signal.SIGINT)
        server.wait()
    rows = [row for row in read_csv_rows(tmp_path / "site/transits.csv") if row["ais"] == "none"]
    assert [(row["class"], row["model_class"]) for row in rows] == [("Motorboat",) * 2] * 2


@pytest.mark.slow
@requires_real_data
def test_classification_tutorial_writes_latex_table(tmp_path):
    (tmp_path / "DeepShip").symlink_to(REAL_DATA_DIRECTORY / "deepship_public")
    prepare_arguments, compare_arguments = read_cli_commands("classify.md")
    assert "Tanker" in run_python("-P", "-m", "uatr_keras", *prepare_arguments, cwd=tmp_path)
    compare_arguments += ["--epochs=1", "--no-calibrate", "--num-layers=1"]
    run_python("-P", "-m", "uatr_keras", *compare_arguments, cwd=tmp_path)
    table = (tmp_path / "runs/table/results.tex").read_text()
    assert all(name in table for name in ("uatr-transformer", "crnn", "linear"))


@pytest.mark.slow
def test_custom_network_examples_run(tmp_path):
    pytest.importorskip("jax2onnx")
    write_labeled_dataset(tmp_path / "recordings", 5, duration_s=10)
    for language, code in read_code_blocks("own-model.md"):
        if file_name_match := re.match(r"# (\w+\.py)", code):
            (tmp_path / file_name_match[1]).write_text(code)
        elif language == "python":
            run_python("-c", code, cwd=tmp_path, **DEFAULT_XLA_ENVIRONMENT)
        else:
            for _, command, *arguments in map(shlex.split, code.splitlines()):
                extra_flags = CUSTOM_NETWORK_FLAGS_BY_COMMAND.get(command, ())
                run_cli(command, *arguments, *extra_flags, cwd=tmp_path)
    rows = read_csv_rows(tmp_path / "runs/mine-and-ours/results.csv")
    assert [row["model"] for row in rows] == ["uatr-transformer", "my_nets:build_network", "linear"]
    assert float(rows[1]["accuracy"]) > 0.9
    assert (tmp_path / "runs/mine/model.onnx").is_file()
