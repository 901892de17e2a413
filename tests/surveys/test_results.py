import numpy as np

from uatr_keras.surveys.recorder import CLOCK_UTC, FileInterval, Recorder, RecorderFile
from uatr_keras.surveys.results import LevelSeries, SurveyArrays, SurveyMetadata, SurveyResults
from uatr_keras.surveys.transits import Transit

# A file name with a byte that is not valid UTF-8, as `os.fsdecode` returns it.
UNDECODABLE_PATH = "/audio/caf\udce9.wav"


def make_duty_cycled_recorder():
    """Return a recorder with one file, whose two 60 s bursts start at 1000 s and 1300 s."""
    return Recorder(
        name=UNDECODABLE_PATH,
        clock=CLOCK_UTC,
        files=(RecorderFile("0123abcd", UNDECODABLE_PATH, 2000),),
        bursts=(FileInterval(0, 0.0, 1000.0, 60.0), FileInterval(0, 60.0, 1300.0, 60.0)),
        recorded_intervals=((1000.0, 1060.0), (1300.0, 1360.0)),
    )


def test_recorder_maps_times_to_file_offsets_across_gaps():
    recorder = make_duty_cycled_recorder()
    assert recorder.locate_time(1310.0) == (0, 70.0)
    expected = [FileInterval(0, 50.0, 1050.0, 10.0), FileInterval(0, 60.0, 1300.0, 20.0)]
    assert list(recorder.iter_file_intervals(1050.0, 1320.0)) == expected
    assert not list(recorder.iter_file_intervals(1100.0, 1200.0))


def test_results_round_trip_numpy_scalars_and_undecodable_paths(tmp_path):
    minutes = LevelSeries(np.array([960.0]), np.array([20.0]), np.ones((1, 3)), np.ones((1, 2)))
    expected = SurveyResults(
        recorders=(make_duty_cycled_recorder(),),
        transits=(Transit(0, np.float64(1010), 1020.0, 1030.0, mmsi=np.int64(316_000_000)),),
        labels=(),
        warning_messages=(f"{UNDECODABLE_PATH} is truncated.",),
        metadata=SurveyMetadata(
            level_unit="dB re full scale",
            channel=1,
            replacement_file_ids={},
            class_names=(),
            background_class=None,
            has_ais=True,
            formatted_settings={"ais": UNDECODABLE_PATH},
        ),
        arrays=SurveyArrays.from_recorders([minutes], np.zeros((1, 4))),
    )
    expected.save(tmp_path / "findings.npz")
    actual = SurveyResults.load(tmp_path / "findings.npz")
    assert actual.recorders == expected.recorders
    assert actual.transits == expected.transits
    assert actual.warning_messages == expected.warning_messages
    assert actual.metadata == expected.metadata
    np.testing.assert_array_equal(actual.arrays.levels_db, minutes.levels_db)
