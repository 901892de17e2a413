"""Generate a release's fixtures from simulated audio. Run it once, with that release installed:

    python tests/released/make.py tests/released/VERSION

Surveys and Raven tables store absolute paths, so the fixtures are generated in `BUILD_DIRECTORY`
and then moved. The only edit is in each `run.json`, whose paths become relative.
"""

import json
import logging
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import uatr_keras
from uatr_keras.review_app.schema import TransitEdit
from uatr_keras.review_app.session import ReviewSession
from uatr_keras.surveys.survey_directory import SurveyDirectory

BUILD_DIRECTORY = Path("/tmp/uatr-release")
SAMPLE_RATE = 4000
FRONT_END = {
    "sample_rate": SAMPLE_RATE,
    "segment_s": 1,
    "frame_ms": 32,
    "frame_hop_ms": 31,
    "num_bands": 32,
}
ARCHITECTURE = {"hidden_dim": 12, "num_layers": 1, "token_dim": 8}
RECIPE = {"epochs": 6, "learning_rate": 5e-3, "band_mask": 2, "frame_mask": 2}
SETTINGS = {**FRONT_END, **ARCHITECTURE, **RECIPE}
COMPARISON = {
    "vary": ["preset=paper"],
    "repeats": 1,
    "test_fraction": 0.5,
    "snr": [0.0],
    **SETTINGS,
}
LABEL_FILES = {"csv": "windows.csv", "raven": "raven.txt", "audacity": "audacity.txt"}
# The deployment file that contains the first transit, and the only input to `predict`.
LABELED_RECORDING = "site_20240501_061000.flac"


def write_dataset(directory):
    """Write three classes whose tones overlap, so that no probability is near 0 or 1."""
    rng, lines = np.random.default_rng(0), ["path,label,vessel"]
    times_s = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    for label, frequency_hz in {"cargo": 300, "ferry": 500, "tug": 800}.items():
        (directory / label).mkdir(parents=True)
        for index in range(14):
            tone = np.sin(2 * np.pi * frequency_hz * rng.uniform(0.7, 1.3) * times_s)
            samples = 0.2 * tone + 0.02 * rng.standard_normal(len(times_s))
            soundfile.write(directory / f"{label}/{index}.flac", samples, SAMPLE_RATE, "PCM_S8")
            lines.append(f"{label}/{index}.flac,{label},{label} {index}")
    (directory / "manifest.csv").write_text("\n".join(lines) + "\n")


def write_unfinished_run(dataset_directory, run_directory):
    """Train, and send SIGINT when the third epoch is logged."""

    class InterruptHandler(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("Epoch 3 "):
                signal.raise_signal(signal.SIGINT)

    logger, handler = logging.getLogger("uatr_keras"), InterruptHandler()
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        uatr_keras.train(dataset_directory, out=run_directory, **SETTINGS)
    except KeyboardInterrupt:
        (run_directory / ".lock").unlink(missing_ok=True)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def write_probabilities(root):
    """Store each model's predictions for one file of each class."""
    probabilities_by_model = {}
    for model_path in sorted(root.rglob("model.keras")):
        recordings = uatr_keras.predict(model_path, sorted(root.glob("ships/*/0.flac")))
        probabilities = np.concatenate([recording.probabilities for recording in recordings])
        key = model_path.relative_to(root).as_posix()
        probabilities_by_model[key] = probabilities.astype(float).round(7).tolist()
    (root / "probabilities.json").write_text(json.dumps(probabilities_by_model) + "\n")


def write_survey(root, deployment_directory):
    """Run `survey` with AIS, a model and a sensitivity, and prune one duplicate file."""
    audio_directory = deployment_directory / "audio"
    duplicate_path = shutil.copy(audio_directory / LABELED_RECORDING, audio_directory / "copy.flac")
    uatr_keras.survey(
        audio_directory,
        out=root / "survey",
        ais=deployment_directory / "ais.csv",
        position=(48.5, -123.2),
        sensitivity=-176,
        model=root / "run",
    )
    duplicate_path.unlink()
    uatr_keras.survey(out=root / "survey", prune=True)


def review_survey(survey_directory):
    """Save one review event of each type."""
    session = ReviewSession(SurveyDirectory(survey_directory))
    session.add_class("Research vessel")
    transits = sorted(session.get_state()["transits"], key=lambda transit: transit["start"])

    def save_decision(transit, **changes):
        state = session.get_state()
        fields = {name: transit[name] for name in ("id", "start", "end")} | changes
        fields["version"] = state["transit_versions"].get(transit["id"], 0)
        session.save_decision(state["results_version"], TransitEdit.from_json(fields))

    save_decision(transits[0], class_name="Research vessel", vessel_name="SIMULATED SURVEYOR")
    save_decision(transits[1], class_name="Cargo", end=transits[1]["end"] - 30)
    save_decision(transits[2], is_vessel=False)
    save_decision(transits[3], class_name="Tug")
    save_decision(transits[3], clear=True)
    first_start = transits[0]["start"]
    save_decision(
        {"id": "added", "start": first_start - 90, "end": first_start - 30}, class_name="Tug"
    )
    session.output_refresher.close()


def write_fixtures(root):
    """Write every stored format below `root`."""
    dataset_directory = root / "ships"
    write_dataset(dataset_directory)
    uatr_keras.train(dataset_directory, out=root / "run", **SETTINGS)
    write_unfinished_run(dataset_directory, root / "unfinished")
    uatr_keras.train(dataset_directory, out=root / "fine_tuned", init=root / "run", **RECIPE)
    uatr_keras.compare(dataset_directory, out=root / "comparison", **COMPARISON)
    shutil.copytree(uatr_keras.prepare(dataset_directory, **FRONT_END).folder, root / "prepared")
    write_probabilities(root)

    deployment_directory = uatr_keras.simulate(root / "deployment", hours=2, sample_rate=1000)
    for output_format, name in LABEL_FILES.items():
        audio_path = deployment_directory / "audio" / LABELED_RECORDING
        options = {"format": output_format, "hop_s": 5, "unknown": False}
        uatr_keras.predict(root / "run", audio_path, out=root / "labels" / name, **options)
    write_survey(root, deployment_directory)
    review_survey(root / "survey")
    shutil.rmtree(deployment_directory)

    for path in root.rglob("run.json"):
        path.write_text(path.read_text().replace(f"{root}/", ""))
    for path in root.rglob("*.lock"):
        path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["UATR_CACHE"] = cache_directory
        BUILD_DIRECTORY.mkdir()
        write_fixtures(BUILD_DIRECTORY)
        shutil.move(BUILD_DIRECTORY, sys.argv[1])
