import sys

import pytest

from tests.support import run_python
from uatr_keras.errors import UatrError
from uatr_keras.runtime import extras, initialization

INITIALIZATION_SCRIPT = """
import logging, sys
from uatr_keras.runtime import initialization
logging.basicConfig()
initialization._NVIDIA_DRIVER_PATHS = [sys.argv[1]]
initialization.find_spec = lambda name: name != "jax_plugins" or sys.argv[2] == "True"
initialization.initialize_runtime("jax")
initialization.initialize_runtime("jax")
"""


@pytest.mark.parametrize(
    ("has_driver", "has_plugin", "environment_overrides", "expected_warning_count"),
    [
        (True, False, {}, 1),
        (False, False, {}, 0),
        (True, True, {}, 0),
        (True, False, {"JAX_PLATFORMS": "cpu"}, 0),
        (True, False, {"CUDA_VISIBLE_DEVICES": ""}, 0),
    ],
)
def test_unused_gpu_logs_one_warning(
    tmp_path, has_driver, has_plugin, environment_overrides, expected_warning_count
):
    driver_path = tmp_path / "nvidiactl"
    if has_driver:
        driver_path.touch()
    environment = {"JAX_PLATFORMS": "", "CUDA_VISIBLE_DEVICES": "0", **environment_overrides}
    output = run_python("-c", INITIALIZATION_SCRIPT, driver_path, has_plugin, **environment)
    assert output.count('pip install ".[cuda13]"') == expected_warning_count


def test_missing_backend_error_contains_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "keras", raising=False)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UatrError, match=r'pip install ".\[torch\]"'):
        initialization.initialize_runtime("torch")
