import pytest

from tests.datasets.helpers import get_path_groups
from tests.datasets.sources.helpers import VALID_MANIFEST, VALID_MANIFEST_CLIPS, load_manifest


@pytest.mark.parametrize(
    "contents",
    [
        VALID_MANIFEST.replace("ñ", "n\u0303"),
        VALID_MANIFEST.replace("Tug,\n", "Tug,N/A\n"),
        VALID_MANIFEST.replace("Cargo,B", "cargo ,B"),
        VALID_MANIFEST.replace("Cargo,B", "Cargo.,B"),
    ],
)
def test_equivalent_spellings_parse_to_identical_clips(tmp_path, contents):
    clips = load_manifest(tmp_path, contents).clips
    assert [(clip.path, clip.label, clip.vessel) for clip in clips] == VALID_MANIFEST_CLIPS


@pytest.mark.parametrize("mmsi_cell", ["316001234.0", '"316,001,234"', "3.16001234E+08"])
def test_mmsi_formats_identify_one_vessel(tmp_path, mmsi_cell):
    contents = f"path,label,mmsi\nCargo/b.wav,Cargo,316001234\nCargo/d.wav,Cargo,{mmsi_cell}"
    assert len(get_path_groups(load_manifest(tmp_path, contents))) == 1
