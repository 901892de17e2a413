"""One correctness check of one model on the GPU: `python -m benchmarks.gpu_checks CASE CHECK`.

CASE is a key of `CASES`, and CHECK is `numerics` or `commands`.
"""

import contextlib
import csv
import io
import json
import signal
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.timing import start_python, wait_for_exit
from uatr_keras import cli
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.settings import RuntimeSettings, Settings
from uatr_keras.settings.presets import PRESETS
from uatr_keras.simulation import vessel_noise
from uatr_keras.utils.formatting import format_flag

# Limits on the relative error, by dtype policy. bfloat16 has an 8-bit significand.
_MAX_RELATIVE_ERROR = {"float32": 1e-3, "mixed_bfloat16": 5e-2}
_MAX_PROBABILITY_DIFFERENCE = 1e-4
_EPOCH_COUNT = 20
_SIGINT_STATUS = 130

Row = dict[str, object]


def build_custom_cnn(image: Any) -> Any:
    """Build a custom network with batch statistics, dropout and a regularization loss."""
    from keras import layers

    x = layers.Conv2D(16, 3, strides=2, kernel_regularizer="l2")(image)
    x = layers.MaxPooling2D()(layers.ReLU()(layers.BatchNormalization()(x)))
    return layers.Dropout(0.2)(layers.Flatten()(x))


def build_custom_lstm(image: Any) -> Any:
    """Build a custom network with a unidirectional and a bidirectional LSTM."""
    from keras import layers

    x = layers.LSTM(32, return_sequences=True)(layers.Reshape(image.shape[1:3])(image))
    return layers.Bidirectional(layers.LSTM(32))(x)


@dataclass(frozen=True)
class Case:
    """A preset, and the settings that override it."""

    overrides: dict[str, Any] = field(default_factory=dict)
    preset: str = "fast"

    @property
    def settings(self) -> Settings:
        return PRESETS[self.preset].replace_fields(**self.overrides)

    def make_network_factory(self) -> Any:
        """Return the `NetworkFactory` for `self.settings`."""
        from uatr_keras.models.custom_networks import build_body, import_function
        from uatr_keras.models.network_factory import NetworkFactory

        name = self.settings.architecture.model
        body = build_body(import_function(name), self.settings) if ":" in name else None
        return NetworkFactory(self.settings, body)


_TRANSFORMER_MODELS = ("uatr-transformer", "uatr-transformer-mlp", "ast", "ast-tp")
_BASELINE_MODELS = ("efficientnet-b0", "mobilenet-v2", "crnn", "linear")
CASES = {
    **{name: Case({"model": name}) for name in (*_TRANSFORMER_MODELS, *_BASELINE_MODELS)},
    "paper": Case(preset="paper"),
    # 5 tokens and a head width of 12: both require padding for cuDNN.
    "odd-sizes": Case({"num_bands": 80, "segment_s": 2, "hidden_dim": 36}),
    "own-cnn": Case({"model": "benchmarks.gpu_checks:build_custom_cnn"}),
    "own-lstm": Case({"model": "benchmarks.gpu_checks:build_custom_lstm"}),
}


def compute_logits_and_gradient(
    case: Case, policy: str, platform: str
) -> tuple[list[np.ndarray], str]:
    """Return the logits and the flattened gradient for a fixed batch, and the compiled HLO."""
    import jax
    import optax

    from uatr_keras.layers.kernels.recurrent import disable_cudnn_rnn

    rng = np.random.default_rng(0)
    with jax.default_device(jax.devices("cpu")[0]):
        network = case.make_network_factory().build(list("abcd"), policy)
    disable_cudnn_rnn(network)
    weights = [
        variable.numpy() + 0.03 * rng.standard_normal(variable.shape, "float32")
        for variable in network.trainable_variables
    ]
    state = [variable.numpy() for variable in network.non_trainable_variables]
    spectrograms = rng.standard_normal((2, *case.settings.front_end.shape), "float32")

    def compute_loss(weights: list, state: list, batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = network.stateless_call(weights, state, batch)[0]
        return optax.softmax_cross_entropy(logits, np.eye(4)[:2]).mean(), logits

    with (
        jax.default_device(jax.devices(platform)[0]),
        jax.default_matmul_precision("float32" if policy == "float32" else None),
        # The attention layers select their kernel by `default_backend`.
        mock.patch.object(jax, "default_backend", lambda: platform),
    ):
        compute_gradients = jax.jit(jax.grad(compute_loss, has_aux=True))
        executable = compute_gradients.lower(weights, state, spectrograms).compile()
        gradients, logits = executable(weights, state, spectrograms)
    flat_gradient = np.concatenate([np.ravel(gradient) for gradient in gradients])
    return [np.array(logits), flat_gradient], executable.as_text()


def check_numerics(case: Case) -> tuple[Row, bool]:
    """Compare logits and gradients in each supported precision with float32 on the CPU."""
    initialize_runtime("jax")
    import jax

    from uatr_keras.runtime.hardware import has_flash_attention
    from uatr_keras.training.distribution import Devices

    expected_arrays, _ = compute_logits_and_gradient(case, "float32", "cpu")
    has_attention = case.settings.architecture.model in _TRANSFORMER_MODELS

    def compute_errors(actual_arrays: list[np.ndarray]) -> list[float]:
        return [
            np.linalg.norm(actual - expected) / np.linalg.norm(expected)
            for actual, expected in zip(actual_arrays, expected_arrays, strict=True)
        ]

    row: Row = {}
    has_passed = True
    for policy in dict.fromkeys(
        ["float32", Devices(RuntimeSettings(precision="bfloat16")).dtype_policy]
    ):
        arrays, hlo_text = compute_logits_and_gradient(case, policy, jax.default_backend())
        errors = compute_errors(arrays)
        max_error = _MAX_RELATIVE_ERROR[policy]
        cell = ", ".join(f"{error:.0e}" for error in errors)
        if policy != "float32" and not has_attention and max(errors) >= max_error:
            # Rounding changes ReLU and max-pooling branches on any device, so use the CPU's error.
            cpu_error = max(compute_errors(compute_logits_and_gradient(case, policy, "cpu")[0]))
            max_error = 1.5 * cpu_error
            cell += f" (CPU: {cpu_error:.0e})"
        expects_flash = has_attention and policy != "float32" and has_flash_attention()
        has_passed &= all(error < max_error for error in errors)
        has_passed &= ("__cudnn$fmha" in hlo_text) == expects_flash
        row[policy.removeprefix("mixed_")] = cell
    return row, has_passed


def _read_probabilities(csv_path: Path) -> dict[tuple[str, float], list[float]]:
    """Read each row's class probabilities, keyed by its relative path and `start_s`."""
    with csv_path.open(newline="") as file:
        return {
            ("/".join(Path(row["path"]).parts[-2:]), float(row["start_s"])): [
                float(row[name]) for name in vessel_noise.CLASS_NAMES
            ]
            for row in csv.DictReader(file)
        }


def check_commands(case: Case, work_directory: Path) -> tuple[Row, bool]:
    """Train on simulated vessels, interrupt with SIGINT, resume, and then evaluate and predict."""
    run = Run(work_directory / "run")
    is_linear = case.settings.architecture.is_baseline
    flags = [f"{format_flag(name)}={value}" for name, value in case.overrides.items()]
    flags += [f"--preset={case.preset}", f"--epochs={_EPOCH_COUNT}"]
    process = start_python("train.py", "--out", run.folder, *flags)
    if not is_linear:
        next((line for line in process.stdout if line.startswith("Epoch")), None)
        process.send_signal(signal.SIGINT)
        wait_for_exit(process, _SIGINT_STATUS)
        process = start_python("train.py", "--resume", "--out", run.folder)
    wait_for_exit(process)

    evaluation_csv = work_directory / "evaluation/predictions.csv"
    prediction_csv = work_directory / "windows.csv"
    audio_directory = vessel_noise.get_simulated_dataset()
    with contextlib.redirect_stdout(io.StringIO()):
        statuses = [
            cli.main(["evaluate", str(run.folder), f"--out={evaluation_csv.parent}"]),
            cli.main(["predict", str(run.folder), str(audio_directory), f"--out={prediction_csv}"]),
        ]
    expected = _read_probabilities(run.folder / "predictions.csv")
    max_difference = max(
        np.abs(np.subtract(actual[key], expected[key])).max()
        for actual in map(_read_probabilities, (evaluation_csv, prediction_csv))
        for key in expected
    )
    losses = [epoch["loss"] for epoch in run.metrics["history"]]
    row: Row = {
        "Training precision": run.metadata["precision"],
        "First and last loss": f"{losses[0]:.2f}, {losses[-1]:.2f}",
        "Largest probability difference": f"{max_difference:.0e}",
    }
    has_trained = losses[-1] < losses[0] and (is_linear or len(losses) == _EPOCH_COUNT)
    return row, has_trained and not any(statuses) and max_difference < _MAX_PROBABILITY_DIFFERENCE


def main(case_name: str, check_name: str) -> None:
    """Print the check's table cells and pass status as JSON."""
    case = CASES[case_name]
    if check_name == "numerics":
        row, has_passed = check_numerics(case)
    else:
        with tempfile.TemporaryDirectory() as work_directory:
            row, has_passed = check_commands(case, Path(work_directory))
    print(json.dumps([row, bool(has_passed)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
