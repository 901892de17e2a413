import struct
from pathlib import Path

import pytest

from tests.support import SAMPLE_RATE, write_recording
from uatr_keras.audio.timestamps import assign_timestamps, format_iso_time
from uatr_keras.errors import UatrError

BURST_DURATION_S = 5


def get_timestamps(*names, time_format=None):
    """Return the timestamps that are assigned to `names`, in the order of `names`."""
    timestamps = assign_timestamps(map(Path, names), time_format)
    return [timestamps[Path(name)] for name in names]


def write_harp_file(directory, start_minutes, month=3):
    """Write a HARP file with one burst at each of `start_minutes` after 12:00."""
    burst_count = len(start_minutes)
    path = write_recording(directory, "HARP_210301_120000.x.wav", BURST_DURATION_S * burst_count)
    burst_bytes = 2 * BURST_DURATION_S * SAMPLE_RATE
    header_bytes = 108 + 32 * burst_count
    harp_chunk = struct.pack("<4sIB35xH18x", b"harp", 56 + 32 * burst_count, 1, burst_count)
    for burst_index, minute in enumerate(start_minutes):
        byte_offset = header_bytes + burst_index * burst_bytes
        harp_chunk += struct.pack("<6BH", 21, month, 1, 12, minute, 0, 0)
        harp_chunk += struct.pack("<4I8x", byte_offset, burst_bytes, 0, SAMPLE_RATE)
    wav_bytes = path.read_bytes()
    data_chunk_offset = wav_bytes.index(b"data")
    path.write_bytes(wav_bytes[:data_chunk_offset] + harp_chunk + wav_bytes[data_chunk_offset:])
    return path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("67416073.210610033655.flac", "2021-06-10T03:36:55.000"),
        ("1342988325.210610033655.wav", "2021-06-10T03:36:55.000"),
        ("site_CI01_03_20190825T191712Z.wav", "2019-08-25T19:17:12.000Z"),
        ("channelA_2021-10-11_13-11-09.wav", "2021-10-11T13:11:09.000"),
        ("multi_220925_223450.wav", "2022-09-25T22:34:50.000"),
        ("H_20140913T084017.774Z.wav", "2014-09-13T08:40:17.774Z"),
        ("x_230411-221029.038.wav", "2023-04-11T22:10:29.038"),
        ("DUB_20200623_000152_885.wav", "2020-06-23T00:01:52.885"),
        ("x_20190403T035946676.wav", "2019-04-03T03:59:46.676"),
        ("x_20190403T035946.000Z.wav", "2019-04-03T03:59:46.000Z"),
        ("x_20190403T035946+00.wav", "2019-04-03T03:59:46.000Z"),
        ("x_20190403T035946+1000_a.wav", "2019-04-03T03:59:46.000+10:00"),
        ("x_20190403T035946-0330.wav", "2019-04-03T03:59:46.000-03:30"),
        ("x_20190403_035946-0001.wav", "2019-04-03T03:59:46.000"),
        ("S4A_0+1_20170912$181500.wav", "2017-09-12T18:15:00.000"),
        ("5E90A4D4.WAV", "2020-04-10T16:54:44.000Z"),
        ("5E90A4D4.flac", "2020-04-10T16:54:44.000Z"),
        ("pibuoy-v2-mk2-3-1645399051-hydrophone.flac", "2022-02-20T23:17:31.000Z"),
        ("x_20220103_1830.wav", "2022-01-03T18:30:00.000"),
        ("x_2022-01-03T18-30Z.wav", "2022-01-03T18:30:00.000Z"),
        ("980315_120000.wav", "1998-03-15T12:00:00.000"),
        ("20191399T191712.wav", ""),
        ("67416073.wav", ""),
        ("20171104-12_200959.wav", ""),
        ("103.wav", ""),
        ("2020010112.wav", ""),
        ("2020-01-01_01-05-09_PM.wav", "2020-01-01T13:05:09.000"),
        ("20200101T120000_UTC+2.wav", "2020-01-01T12:00:00.000+02:00"),
        ("2020-01-01T12-00-00-0700.wav", "2020-01-01T12:00:00.000-07:00"),
    ],
)
def test_start_time_is_parsed_from_file_name(name, expected):
    (timestamp,) = get_timestamps(name)
    assert format_iso_time(timestamp.start) == expected


@pytest.mark.parametrize(
    ("previous_name", "current_name", "expected"),
    [
        ("a_20200101T235930.wav", "a_20200102T000030.wav", True),
        ("a_20200101T235930.wav", "a_20200102T000040.wav", False),
        ("a_20200101T235930.wav", "b_20200102T000030.wav", False),
        ("H_20140913T084017.774Z.wav", "H_20140913T084117.802Z.wav", True),
        ("DUB_20200623_000152_885.wav", "DUB_20200623_000252_901.wav", True),
        ("x_20201025T025930+0200.wav", "x_20201025T020030+0100.wav", True),
        (
            "x_20200101T000000Z_20200101T000100Z.wav",
            "x_20200101T000100Z_20200101T000200Z.wav",
            True,
        ),
        ("2020/01/01/20200101_235930.wav", "2020/01/02/20200102_000030.wav", True),
        ("card1/20200101_000000.wav", "card2/20200101_000100.wav", True),
        ("1342988325.200101000000.wav", "1342988326.200101000100.wav", False),
        ("5E90A4D4.WAV", "5E90A510.WAV", True),
    ],
)
def test_continuation_requires_same_recorder_and_no_gap(previous_name, current_name, expected):
    previous_timestamp, current_timestamp = get_timestamps(previous_name, current_name)
    assert current_timestamp.is_continuation_of(previous_timestamp, 60) == expected


@pytest.mark.parametrize(
    "name_template",
    [
        "site{recorder}/20220103_183{minute}00.wav",
        "s{recorder}/2022-01-03/20220103_183{minute}00.wav",
        "20220103_183{minute}00_00{recorder}.wav",
    ],
)
def test_simultaneous_recorders_are_not_merged(name_template):
    names = [
        name_template.format(recorder=recorder, minute=minute)
        for minute in (0, 1)
        for recorder in (1, 2)
    ]
    (
        previous_left_timestamp,
        previous_right_timestamp,
        current_left_timestamp,
        current_right_timestamp,
    ) = get_timestamps(*names)
    assert current_left_timestamp.is_continuation_of(previous_left_timestamp, 60)
    assert current_right_timestamp.is_continuation_of(previous_right_timestamp, 60)
    assert not current_left_timestamp.is_continuation_of(previous_right_timestamp, 60)
    actual_order = [str(path) for path in assign_timestamps(map(Path, names))]
    assert actual_order == [names[index] for index in (0, 2, 1, 3)]


def test_counter_in_file_name_does_not_split_recorder():
    names = [f"s_000{index}_20210610_120{index}00.wav" for index in range(3)]
    previous_timestamp, current_timestamp, _ = get_timestamps(*names)
    assert current_timestamp.is_continuation_of(previous_timestamp, 60)


def test_time_format_accepts_unpadded_fields():
    (timestamp,) = get_timestamps("OS_7_05_2019_08_24_00_.wav", time_format="%m_%d_%Y_%H_%M_%S")
    assert format_iso_time(timestamp.start) == "2019-07-05T08:24:00.000"


def test_time_format_with_slash_matches_parent_directory():
    previous_timestamp, current_timestamp, unmatched_timestamp = get_timestamps(
        "r_31.12.2021/23h59.wav", "r_01.01.2022/00h00.wav", "r/x.wav", time_format="%d.%m.%Y/%Hh%M"
    )
    assert format_iso_time(previous_timestamp.start) == "2021-12-31T23:59:00.000"
    assert current_timestamp.is_continuation_of(previous_timestamp, 60)
    assert "does not match --time-format" in unmatched_timestamp.error_message


def test_time_format_without_date_is_rejected():
    with pytest.raises(UatrError, match="must include the date"):
        get_timestamps("a.wav", time_format="%H%M")


def test_harp_clock_times_include_duty_cycle_gaps(tmp_path):
    (timestamp,) = get_timestamps(write_harp_file(tmp_path, [0, 15, 30]))
    times = [
        timestamp.get_clock_time(4),
        timestamp.get_clock_time(5, is_end=True),
        timestamp.get_clock_time(5),
        timestamp.get_clock_time(12),
    ]
    assert [f"{time:%M:%S}" for time in times] == ["00:04", "00:05", "15:00", "30:02"]


def test_damaged_harp_table_yields_no_start_time(tmp_path):
    (timestamp,) = get_timestamps(write_harp_file(tmp_path, [0, 15], month=0))
    assert timestamp.start is None
    assert "HARP" in timestamp.error_message
