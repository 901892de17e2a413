import json
import os

import msgspec

from tests.support import REPOSITORY_ROOT
from uatr_keras.datasets.segments import SegmentationResult


def test_segmentation_result_round_trips_released_entry():
    metadata_path = REPOSITORY_ROOT / "tests/released/0.2.0/prepared/metadata.json"
    manifest, *_ = json.loads(metadata_path.read_text())["shards"].values()
    _, expected = manifest[0]
    segmentation = msgspec.convert(expected, SegmentationResult)
    assert segmentation.duration_s == expected["seconds"]
    assert json.dumps(msgspec.to_builtins(segmentation)) == json.dumps(expected)


def test_segmentation_result_round_trips_non_utf8_path_and_large_checksum():
    expected = SegmentationResult(
        starts_s=(), checksum=2**70, error_message=os.fsdecode(b"a\xf1o.wav cannot be read.")
    )
    serialized_result = json.dumps(msgspec.to_builtins(expected))
    assert msgspec.convert(json.loads(serialized_result), SegmentationResult) == expected
