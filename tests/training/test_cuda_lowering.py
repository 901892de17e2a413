"""Lowering the training and scoring programs for CUDA, on a CPU.

Lowering runs JAX's checks of the cuDNN kernels, but neither XLA's GPU compiler nor the kernels.
`python -m benchmarks.gpu` runs the compiler and the kernels for every architecture.
"""

import math
import re

import jax
import keras
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.sharding import Mesh

from benchmarks import gpu_checks
from uatr_keras.layers import ShipClassifier
from uatr_keras.layers.blocks import TransformerBlock
from uatr_keras.layers.kernels.sharding import build_forward_program
from uatr_keras.models.registry import ARCHITECTURES
from uatr_keras.runtime import hardware
from uatr_keras.runtime.executable import BATCH_AXIS
from uatr_keras.settings import RuntimeSettings
from uatr_keras.settings.presets import PRESETS
from uatr_keras.training.distribution import Devices
from uatr_keras.training.trainer import Trainer

# Compute capabilities. Turing has neither bfloat16 nor flash attention.
AMPERE = 8.0
TURING = 7.5
CLASS_NAMES = ["a", "b", "c", "d"]
STEP_COUNT = 3
BATCH_SIZE = 16

# Each kernel is lowered at least once; every case also checks float32 scoring.
LOWERING_CASES = [
    ("uatr-transformer", 1, AMPERE),  # cuDNN flash attention.
    ("odd-sizes", 2, AMPERE),  # Token counts and head widths that require padding for cuDNN.
    ("ast", 2, AMPERE),  # Patches and a class token.
    ("paper", 1, AMPERE),  # Long sequences.
    ("uatr-transformer-mlp", 2, TURING),  # Tiled attention and its gradient.
    ("crnn", 2, AMPERE),  # An LSTM and batch normalization in bfloat16.
    ("own-lstm", 1, TURING),  # LSTMs in float32, for which Keras would select cuDNN.
    ("own-cnn", 2, TURING),  # A custom network with dropout and a regularizer.
    ("linear", 1, AMPERE),
]


def mock_cuda_devices(monkeypatch, device_count, compute_capability):
    """Present `device_count` CPU devices as GPUs of `compute_capability`. Return their mesh."""
    if jax.device_count() < device_count:
        pytest.skip(f"needs {device_count} devices")
    devices = jax.devices()[:device_count]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "devices", lambda *_: devices)
    monkeypatch.setattr(jax, "device_count", lambda: device_count)
    monkeypatch.setattr(hardware, "get_compute_capability", lambda: compute_capability)
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91200)
    monkeypatch.setattr(
        cudnn,
        "check_compute_capability",
        lambda min_capability: compute_capability >= float(min_capability),
    )
    # Sampling the initial weights takes longer than the lowering, which uses only their shapes.
    for class_name in ("TruncatedNormal", "VarianceScaling", "Orthogonal"):
        monkeypatch.setattr(getattr(keras.initializers, class_name), "__call__", initialize_zeros)
    return Mesh(devices, (BATCH_AXIS,))


def initialize_zeros(initializer, shape, dtype=None):
    return np.zeros(shape, dtype)


def make_float_spec(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


def lower_for_cuda(program, *arguments):
    """Return the StableHLO text of the jitted `program` for `arguments`."""
    return program.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def lower_forward_pass(model, cell_count, mesh):
    weights = [
        [
            make_float_spec(*variable.shape) if variable.dtype == "float32" else variable.value
            for variable in variables
        ]
        for variables in (model.trainable_variables, model.non_trainable_variables)
    ]
    batch = make_float_spec(32 * mesh.size, *model.input_shape[1:])
    return lower_for_cuda(build_forward_program(model, cell_count, mesh), weights, batch)


def lower_training_loop(trainer, settings):
    output_count = len(CLASS_NAMES) * settings.architecture.prototypes
    stacked_batches = [
        make_float_spec(STEP_COUNT, BATCH_SIZE, *settings.front_end.shape),
        make_float_spec(STEP_COUNT, BATCH_SIZE, output_count),
        make_float_spec(STEP_COUNT, BATCH_SIZE),
    ]
    loop = trainer.compiled_loop
    with trainer.devices.enter_scope():
        return lower_for_cuda(loop.program, loop.get_state(), stacked_batches, np.int32(STEP_COUNT))


def find_max_tensor_size(program_text):
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", program_text))
    return max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)


def test_gpu_checks_cover_every_architecture_and_preset():
    case_settings = [case.settings for case in gpu_checks.CASES.values()]
    assert {settings.architecture.model for settings in case_settings} >= set(ARCHITECTURES)
    assert all(preset in case_settings for preset in PRESETS.values())


@pytest.mark.slow
@pytest.mark.parametrize(("case_name", "device_count", "compute_capability"), LOWERING_CASES)
def test_programs_lower_to_expected_kernels(
    monkeypatch, case_name, device_count, compute_capability
):
    mesh = mock_cuda_devices(monkeypatch, device_count, compute_capability)
    network_factory = gpu_checks.CASES[case_name].make_network_factory()
    front_end = network_factory.settings.front_end
    cell_count = math.prod(front_end.shape)
    is_ampere = compute_capability == AMPERE
    # A run that started on Ampere requests bfloat16 when it resumes, on any GPU.
    devices = Devices(RuntimeSettings(precision="bfloat16"))
    trainer = Trainer(network_factory, CLASS_NAMES, devices)
    network = trainer.scorer.network
    has_attention = any(isinstance(layer, TransformerBlock) for layer in network.layers)

    program_texts = [lower_training_loop(trainer, network_factory.settings)]
    if is_ampere:
        program_texts.append(lower_forward_pass(trainer.epoch_scorer.network, cell_count, mesh))
    for program_text in program_texts:
        assert ("__cudnn$fmha" in program_text) == (has_attention and is_ampere)
        assert ("bf16" in program_text) == is_ampere
        assert "cudnn_rnn" not in program_text
        assert f"mhlo.num_partitions = {device_count}" in program_text

    classifier = ShipClassifier(network, front_end=front_end, class_names=CLASS_NAMES)
    inference_text = lower_forward_pass(classifier, cell_count, mesh)
    assert "bf16" not in inference_text
    assert "cudnn" not in inference_text
    if has_attention:  # With the paper's preset, 32 untiled score matrices have 2**29 elements.
        assert find_max_tensor_size(inference_text) <= 2**25
