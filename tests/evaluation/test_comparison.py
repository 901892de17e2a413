import pytest

from tests.support import REPOSITORY_ROOT
from uatr_keras.evaluation.comparison import VariantResults


@pytest.mark.parametrize(
    ("leak_statuses", "expected"),
    [((False, False), False), ((False, None), None), ((None, True), True)],
)
def test_pooled_metrics_have_worst_leak_status_of_all_runs(leak_statuses, expected):
    results = VariantResults([REPOSITORY_ROOT / "tests/released/0.2.0/run"] * 2, [])
    for metrics, leak_status in zip(results.run_metrics, leak_statuses, strict=True):
        metrics["leaks"] = leak_status
    assert results.compute_pooled_metrics()["leaks"] is expected
