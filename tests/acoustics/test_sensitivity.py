import numpy as np
import pytest

from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.audio.windowing import filter_stream
from uatr_keras.errors import UatrError


@pytest.mark.parametrize(
    "table_text",
    [
        "10,-180.5\n1000,-170\n",
        "Hydrophone 7\n\nFrequency (Hz);Sensitivity (dB)\n1000;-170\n10;-180,5\n",
        "kHz\tdB\n0.01\t180.5\n1.0\t170\n",
        'f,dB\n"10","-180.5"\n"1,000",-170\n',
        "sensitivity_db,frequency_khz\n-180.5,0.01\n-170,1\n",
        "Hz,Phase,dB re 1 V/uPa,Remarks\n10,3,-180.5,checked\n1000,90,-170,checked\n",
        "10  \u2212180.5\n1000  \u2212170\n",
    ],
)
def test_sensitivity_curve_is_parsed_from_common_table_formats(tmp_path, table_text):
    (tmp_path / "curve.csv").write_text(table_text)
    sensitivity = Sensitivity.from_setting(tmp_path / "curve.csv")
    actual_db = sensitivity.interpolate_db(np.array([1, 100, 5000]))
    np.testing.assert_allclose(actual_db, [180.5, 175.25, 170])


@pytest.mark.parametrize("header", ["", "frequency,level\n"])
def test_khz_in_title_does_not_set_frequency_unit(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"Calibrated at 96 kHz\n{header}10,-180\n100,-170\n")
    assert Sensitivity.from_setting(tmp_path / "a.csv").frequencies_hz == (10, 100)


def test_constant_sensitivity_ignores_sign():
    assert Sensitivity.from_setting(-176) == Sensitivity.from_setting("176.0")


def test_constant_sensitivity_has_no_response_hash():
    assert Sensitivity.from_setting(-176).response_hash is None


def test_sensitivity_out_of_range_is_rejected():
    with pytest.raises(UatrError, match=r"--sensitivity must be 60 to 260 dB .* got 20\."):
        Sensitivity.from_setting(20)


def test_flattening_filter_equalizes_response_without_delay():
    taps = Sensitivity((100, 1000), (180, 160)).design_flattening_filter(4000)
    times_s = np.arange(20_000) / 4000
    low_tone = np.sin(2 * np.pi * 50 * times_s).astype(np.float32)
    high_tone = np.sin(2 * np.pi * 1500 * times_s).astype(np.float32)
    blocks = np.array_split(low_tone / 10 + high_tone, 37)
    actual = np.concatenate(list(filter_stream(blocks, taps)))
    expected = low_tone + high_tone
    assert len(actual) == len(expected)
    np.testing.assert_allclose(actual[2000:-2000], expected[2000:-2000], atol=0.03)
