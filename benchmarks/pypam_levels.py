"""Print pypam's decidecade levels of audio files as JSON. Run it in an environment with pypam.

python pypam_levels.py BIN_SECONDS FILE...
"""

import json
import sys

import numpy as np
import pyhydrophone
from pypam import utils
from pypam.acoustic_file import AcuFile

SENSITIVITY_DB = -176


def compute_band_levels(path: str, bin_duration_s: float | None) -> dict[str, list]:
    """Compute the decidecade levels of `path` in bins of `bin_duration_s`, or one bin if None.

    Returns:
        The band centers `(bands,)` as "centers_hz", and the levels `(bins, bands)` as "levels_db".
    """
    hydrophone = pyhydrophone.hydrophone.Hydrophone(
        "any", "any", 0, SENSITIVITY_DB, preamp_gain=0, Vpp=2, string_format="%Y%m%d_%H%M%S"
    )
    file = AcuFile(path, hydrophone, p_ref=1.0, gridded=False, dc_subtract=True)
    # `third_octaves_levels` of pypam 1.0.0 is not used, because it puts a 100 Hz tone in the
    # 200 Hz band.
    edges_hz, centers_hz = utils.get_decidecade_limits([10, file.fs / 2], file.fs, file.fs)
    spectra = file.psd(binsize=bin_duration_s, nfft=file.fs, db=False)["band_density"]
    density = utils.spectra_ds_to_bands(spectra, edges_hz, centers_hz, fft_bin_width=1, db=False)
    levels_db = 10 * np.log10(density.values * np.diff(edges_hz))
    return {"centers_hz": list(centers_hz), "levels_db": levels_db.tolist()}


if __name__ == "__main__":
    bin_duration_s = float(sys.argv[1]) or None
    print(json.dumps([compute_band_levels(path, bin_duration_s) for path in sys.argv[2:]]))
