import gzip
import zipfile

import numpy as np
import pyais
import pytest

from tests.support import REAL_DATA_DIRECTORY, requires_real_data
from uatr_keras.ais.reader import read_ais_log
from uatr_keras.errors import UatrError

HYDROPHONE_POSITION = (48.5, -123.2)
RADIUS_M = 5000
MMSI = 316001234
REPORT_TIME_S = 1_715_601_600  # 2024-05-13T12:00:00Z
CSV_ROW = "316001234,2024-05-13T12:00:00,48.51,-123.2,12.5,EAGLE,52"
CSV_LOG = f"MMSI,BaseDateTime,LAT,LON,SOG,VesselName,VesselType\n{CSV_ROW}\n"
(POSITION_SENTENCE,) = pyais.encode_dict(
    {"type": 1, "mmsi": MMSI, "lat": 48.51, "lon": -123.2, "speed": 12.5}, sentence_type="VDM"
)
STATIC_SENTENCES = pyais.encode_dict(
    {"type": 5, "mmsi": MMSI, "shipname": "EAGLE", "ship_type": 52}, sentence_type="VDM"
)


def make_nmea_log(line_template):
    """Format a position report between the two fragments of a static data message."""
    sentences = (STATIC_SENTENCES[0], POSITION_SENTENCE, STATIC_SENTENCES[1])
    return "\n".join(line_template.format(sentence) for sentence in sentences)


def write_log(path, text):
    """Write `text` to `path`, compressed according to its suffix."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("README.txt", "About this log")
            archive.writestr("day/log.csv", text)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(text.encode()))
    else:
        path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        CSV_LOG,
        CSV_LOG.replace(",", ";").replace(".", ","),
        CSV_LOG.replace("2024-05-13T12:00:00", "2024-05-13 05:00:00-07:00"),
        CSV_LOG.replace("2024-05-13T12:00:00", "5/13/2024 12:00 PM"),
        CSV_LOG.replace("2024-05-13T12:00:00", "20240513_120000"),
        CSV_LOG.replace("2024-05-13T12:00:00", f"{REPORT_TIME_S}000"),
        CSV_LOG.replace("BaseDateTime", "Date,Time").replace("13T", "13,"),
        CSV_LOG.replace("316001234", "316001234.0").replace("52", "52.0"),
        "Exported today\n\n" + CSV_LOG.replace("\n", "\r\n\r\n"),
        "mmsi,base_date_time,longitude,latitude,sog,vessel_name,vessel_type\n"
        "316001234,2024-05-13 12:00:00,-123.2,48.51,12.5,EAGLE,52",
        "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,SOG,Name,Ship type\n"
        "13/05/2024 12:00:00,Class A,316001234,48.51,-123.2,12.5,,Undefined\n"
        "13/05/2024 12:00:01,Class A,316001234,91,0,,EAGLE,Tug",
        make_nmea_log(f"\\s:x,c:{REPORT_TIME_S}*00\\{{}}"),
        make_nmea_log("$PGHP,1,2024,5,13,12,0,0,390,231,45,992190934,1,2B*5B\n{}"),
        make_nmea_log(f"{{}},d-109,r003669946,{REPORT_TIME_S + 59},{REPORT_TIME_S}"),
        make_nmea_log("20240513T120000.000Z {}"),
    ],
)
@pytest.mark.parametrize("suffix", [".txt", ".gz", ".zip"])
def test_read_ais_log_returns_same_report_for_all_formats(tmp_path, text, suffix):
    path = write_log(tmp_path / f"log{suffix}", text)
    ais_log = read_ais_log(path, HYDROPHONE_POSITION, RADIUS_M)
    expected_reports = [(MMSI, REPORT_TIME_S, 0, 1112, 12.5)]
    np.testing.assert_allclose(ais_log.reports.tolist(), expected_reports, rtol=0, atol=0.5)
    assert ais_log.type_codes_by_mmsi == {MMSI: {52}}
    assert ais_log.names_by_mmsi == {MMSI: "EAGLE"}
    assert ais_log.invalid_line_count == 0


def test_unclosed_quote_does_not_consume_next_row(tmp_path):
    next_row = CSV_ROW.replace("T12", "T13").replace("EAGLE", '"EAGLE, THE"')
    path = write_log(tmp_path / "a.csv", CSV_LOG.replace("EAGLE", '"EAGLE') + next_row)
    ais_log = read_ais_log(path, HYDROPHONE_POSITION, RADIUS_M)
    assert len(ais_log.reports) == 2
    assert ais_log.invalid_line_count == 0


def test_invalid_csv_rows_are_counted_and_skipped(tmp_path):
    invalid_rows = [
        CSV_ROW[:30],
        CSV_ROW.replace("48.51", "north"),
        CSV_ROW.replace("T12", "T99"),
        CSV_ROW + ",extra",
    ]
    log_bytes = (CSV_LOG + "\n".join(invalid_rows)).encode()
    (tmp_path / "a.csv").write_bytes(log_bytes.replace(b"EAGLE", b"\xd1U"))  # Invalid UTF-8.
    ais_log = read_ais_log(tmp_path / "a.csv", HYDROPHONE_POSITION, RADIUS_M)
    assert (len(ais_log.reports), ais_log.invalid_line_count, ais_log.line_count) == (1, 4, 5)


def test_invalid_nmea_lines_are_counted_and_skipped(tmp_path):
    wrong_checksum_line = f"{REPORT_TIME_S} {POSITION_SENTENCE[:-2]}00"
    invalid_lines = [wrong_checksum_line, "noise", STATIC_SENTENCES[1]]
    text = "\n".join([make_nmea_log(f"{REPORT_TIME_S} {{}}"), *invalid_lines])
    ais_log = read_ais_log(write_log(tmp_path / "a.nmea", text), HYDROPHONE_POSITION, RADIUS_M)
    assert (len(ais_log.reports), ais_log.invalid_line_count, ais_log.line_count) == (1, 3, 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_nmea_log("{}"), "None of the 1 position reports has a timestamp"),
        (CSV_LOG.replace("BaseDateTime", "When"), "no time column"),
        (CSV_LOG.replace("2024-05-13T", "05/06/2024 "), "order of day and month .* is ambiguous"),
        (CSV_LOG.replace("316001234", "3.16E+08"), "MMSIs are rounded"),
        (CSV_LOG.replace(":00,", ":00 PDT,"), 'None of the 1 lines.* the time ".*PDT", expected'),
        ("a,b\n1,2\n", "neither NMEA nor a table"),
    ],
)
def test_read_ais_log_rejects_unusable_file(tmp_path, text, message):
    with pytest.raises(UatrError, match=message):
        read_ais_log(write_log(tmp_path / "log", text), HYDROPHONE_POSITION, RADIUS_M)


@requires_real_data
def test_read_ais_log_parses_real_logs_only_with_timestamps():
    for path in (REAL_DATA_DIRECTORY / "ais").iterdir():
        if path.name == "no_timestamps.nmea":
            with pytest.raises(UatrError, match="position reports has a timestamp"):
                read_ais_log(path, HYDROPHONE_POSITION, np.inf)
            continue
        ais_log = read_ais_log(path, HYDROPHONE_POSITION, np.inf)
        years = {str(np.datetime64(int(time_s), "s"))[:4] for time_s in ais_log.reports["time"]}
        assert len(years) == 1, path
        assert years.pop() in path.name
        assert ais_log.invalid_line_count <= ais_log.line_count / 10, path


def test_read_ais_log_rejects_encrypted_archive(tmp_path):
    path = tmp_path / "log.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("log.csv", CSV_LOG)
        archive.getinfo("log.csv").flag_bits |= 1  # Bit 0 marks an encrypted member.
    with pytest.raises(UatrError, match=r"cannot be used as an AIS log.*encrypted"):
        read_ais_log(path, HYDROPHONE_POSITION, RADIUS_M)
