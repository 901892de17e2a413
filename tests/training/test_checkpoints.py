import json

import numpy as np

from uatr_keras.training.checkpoints import Progress


def test_checkpoint_round_trips_under_its_stored_keys(tmp_path):
    path = tmp_path / "checkpoint.npz"
    expected = Progress(
        step=5,
        history=({"epoch": 1, "loss": 0.5},),
        metric_sums={"loss": 0.25},
        best_epoch=1,
        best_weights=(np.zeros(2),),
        variable_values=(np.ones(2), np.arange(3)),
    )
    expected.save(path)
    with np.load(path) as archive:
        assert json.loads(archive["header"].item()) == {
            "format_version": 2,
            "num_best": 1,
            "step": 5,
            "history": [{"epoch": 1, "loss": 0.5}],
            "sums": {"loss": 0.25},
            "best_epoch": 1,
            "is_done": False,
        }
    actual = Progress.load(path)
    np.testing.assert_equal(vars(actual), vars(expected))
    assert isinstance(actual.history[0]["epoch"], int)
