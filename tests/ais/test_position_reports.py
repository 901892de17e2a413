import json

import numpy as np

from tests.support import REPOSITORY_ROOT
from uatr_keras.ais.position_reports import AisLog
from uatr_keras.storage.result_store import ResultStore


def test_ais_log_round_trip_preserves_released_format(tmp_path):
    (released_path,) = (REPOSITORY_ROOT / "tests/released/0.2.0/survey/data/ais").glob("*/*.npz")
    ais_log = AisLog.load(ResultStore(released_path.parent), released_path.stem)
    ais_log.save(ResultStore(tmp_path), "log")
    with np.load(tmp_path / "log.npz") as actual, np.load(released_path) as expected:
        assert set(actual.files) == set(expected.files)
        assert actual["reports"].dtype == expected["reports"].dtype
        assert actual["reports"].tobytes() == expected["reports"].tobytes()
        assert json.loads(actual["plain"].item()) == json.loads(expected["plain"].item())
