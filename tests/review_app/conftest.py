import shutil
from types import SimpleNamespace

import pytest

import uatr_keras
from uatr_keras.simulation.deployment import POSITION

# The first three hours of the deployment.
SURVEYED_FILE_COUNT = 18


@pytest.fixture(scope="session")
def survey_template(deployment, tmp_path_factory):
    """The value of `partial_survey`, and a directory with an unmodified copy of its files."""
    root_directory = tmp_path_factory.mktemp("review_app")
    working_directory = root_directory / "working copy"
    audio_directory = working_directory / "audio"
    audio_directory.mkdir(parents=True)
    audio_paths = sorted(deployment.audio.iterdir())
    for path in audio_paths[:SURVEYED_FILE_COUNT]:
        shutil.copy(path, audio_directory)
    result = uatr_keras.survey(
        audio_directory, out=working_directory / "site", ais=deployment.ais, position=POSITION
    )
    survey = SimpleNamespace(
        directory=result.folder,
        audio_directory=audio_directory,
        remaining_audio_paths=audio_paths[SURVEYED_FILE_COUNT:],
        transits=result.transits,
    )
    return survey, working_directory.rename(root_directory / "template")


@pytest.fixture
def partial_survey(survey_template):
    """A survey of the deployment's first three hours. Tests may modify its files and audio."""
    survey, template_directory = survey_template
    # A survey stores absolute paths, so each copy is restored to the original location.
    working_directory = survey.audio_directory.parent
    shutil.copytree(template_directory, working_directory)
    yield survey
    shutil.rmtree(working_directory)
