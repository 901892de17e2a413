"""A subprocess that times one implementation of a network.

python -m benchmarks.implementations IMPLEMENTATION PRESET TASK BATCH_SIZE

IMPLEMENTATION is `keras`, or `torch` with any of `+fused`, `+bfloat16` and `+compile`. On a GPU,
`torch` also takes `+cudnn` (cuDNN attention), `+reduce-overhead` (that mode of `torch.compile`) and
`+graph` (the whole step as one CUDA graph). TASK is `predict` (spectrograms to logits), `waveforms`
(`predict_on_batch` of a loaded `.keras` file) or `train`. Inputs are already on the device.

The worker prints its compile time, and then the seconds per clip for each line on standard input.
"""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from uatr_keras.runtime import initialization
from uatr_keras.settings import RuntimeSettings, Settings
from uatr_keras.settings.presets import PRESETS

CLASS_NAMES = list("abcd")
CLASS_COUNT = len(CLASS_NAMES)
_MEASUREMENT_S = 1.0
# Runs the given number of batches, and blocks until the last batch has finished.
BatchRunner = Callable[[int], object]


def make_keras_runner(
    settings: Settings, task: str, inputs: np.ndarray, labels: np.ndarray
) -> BatchRunner:
    """Return a runner of `task` on this package's network, without the compilation cache."""
    initialization.owns_process = True
    initialization.initialize_runtime("jax")
    import jax
    import keras

    from uatr_keras.layers import ShipClassifier
    from uatr_keras.models.compiled_model import CompiledModel
    from uatr_keras.models.registry import build_network
    from uatr_keras.training.distribution import Devices

    jax.config.update("jax_enable_compilation_cache", False)
    devices = Devices(RuntimeSettings())
    if task == "predict":
        network = build_network(settings, CLASS_COUNT, devices.dtype_policy)
        compiled_model = CompiledModel(network, inputs[0].size, max_segments=len(inputs))
        device_inputs = jax.device_put(inputs) if devices.is_accelerator else inputs
        return lambda batch_count: [compiled_model(device_inputs) for _ in range(batch_count)]
    if task == "waveforms":
        network = build_network(settings, CLASS_COUNT)
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/model.keras"
            ShipClassifier(network, front_end=settings.front_end, class_names=CLASS_NAMES).save(
                path
            )
            model = keras.saving.load_model(path)
        return lambda batch_count: [model.predict_on_batch(inputs) for _ in range(batch_count)]
    return _make_keras_training_runner(settings, devices, inputs, labels)


def _make_keras_training_runner(
    settings: Settings, devices: Any, inputs: np.ndarray, labels: np.ndarray
) -> BatchRunner:
    """Return a runner of the compiled training loop on one repeated batch."""
    import jax

    from uatr_keras.models.network_factory import NetworkFactory
    from uatr_keras.training.optimizer import reset_optimizer
    from uatr_keras.training.progress_callback import ProgressCallback
    from uatr_keras.training.trainer import Trainer

    trainer = Trainer(NetworkFactory(settings), CLASS_NAMES, devices)
    reset_optimizer(trainer.model.optimizer, settings.recipe, 10**6, 1)
    targets = np.eye(CLASS_COUNT * settings.architecture.prototypes, dtype="float32")[labels]
    padded_size = len(inputs) + -len(inputs) % devices.device_count
    batch = [
        np.resize(array, (padded_size, *array.shape[1:]))
        for array in (inputs, targets, np.ones(len(inputs), "float32"))
    ]
    stack_size = min(
        devices.steps_per_dispatch, max(devices.bytes_per_dispatch // batch[0].nbytes, 1)
    )
    stacked_batches = jax.device_put(tuple(np.stack([array] * stack_size) for array in batch))
    progress_callback = ProgressCallback(tqdm(disable=True), devices, 1, None)

    def run_steps(step_count: int) -> None:
        stacks = (
            (stacked_batches, min(stack_size, step_count - first_step))
            for first_step in range(0, step_count, stack_size)
        )
        with devices.enter_scope():
            trainer.compiled_loop.train_on_batch_stacks(stacks, progress_callback)

    return run_steps


def build_torch_network(
    implementation: str, settings: Settings
) -> tuple[Any, Callable[[Any], Any], str]:
    """Return the PyTorch module, its compiled and autocast forward function, and its device."""
    import torch

    from benchmarks.torch_reference import ReferenceTransformer

    device = "cuda" if torch.cuda.is_available() else "cpu"
    is_fused = "fused" in implementation
    module = ReferenceTransformer(
        settings.architecture, settings.front_end.shape, CLASS_COUNT, is_fused
    )
    module.to(device)
    if "cudnn" in implementation:
        torch.backends.cuda.enable_flash_sdp(False)
        torch.backends.cuda.enable_mem_efficient_sdp(False)
        torch.backends.cuda.enable_math_sdp(False)
    forward = module
    if "compile" in implementation:
        mode = "reduce-overhead" if "reduce-overhead" in implementation else None
        forward = torch.compile(module, dynamic=False, mode=mode)
    autocast = torch.autocast(
        device,
        torch.bfloat16,
        enabled="bfloat16" in implementation,
        # A CUDA graph must record the casts of the weights, and not reuse cached casts.
        cache_enabled="graph" not in implementation,
    )
    return module, autocast(forward), device


def wrap_in_cuda_graph(run_step: Callable[[], Any]) -> Callable[[], Any]:
    """Return a function that captures `run_step` in a CUDA graph once, and replays the graph."""
    import torch

    @functools.cache
    def capture_graph() -> tuple[Any, Any]:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                run_step()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            return graph, run_step()

    def replay_graph() -> Any:
        graph, output = capture_graph()
        graph.replay()
        return output

    return replay_graph


def make_torch_runner(
    implementation: str, settings: Settings, task: str, inputs: np.ndarray, labels: np.ndarray
) -> BatchRunner:
    """Return a runner of `task` on the PyTorch variant named by `implementation`."""
    import torch

    from benchmarks.torch_reference import LogMel

    module, forward, device = build_torch_network(implementation, settings)
    device_inputs = torch.tensor(inputs, device=device)
    targets = torch.tensor(labels, device=device)
    front_end = (
        LogMel(settings.front_end).to(device) if task == "waveforms" else torch.nn.Identity()
    )
    uses_graph = "graph" in implementation
    optimizer = torch.optim.AdamW(
        module.parameters(), 1e-4, fused="fused" in implementation, capturable=uses_graph
    )

    @torch.inference_mode()
    def run_prediction_step() -> torch.Tensor:
        return forward(front_end(device_inputs))

    def run_training_step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(device_inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run_step = run_training_step if task == "train" else run_prediction_step
    if uses_graph:
        run_step = wrap_in_cuda_graph(run_step)

    def predict_batches(batch_count: int) -> None:
        for _ in range(batch_count):
            run_step().cpu()

    def train_batches(batch_count: int) -> None:
        for _ in range(batch_count):
            loss = run_step()
        loss.item()

    return train_batches if task == "train" else predict_batches


def main(implementation: str, preset: str, task: str, batch_size: int) -> None:
    """Print the seconds per clip for each line of standard input, until end of file."""
    result_stream = sys.stdout
    sys.stdout = sys.stderr
    settings = PRESETS[preset]
    rng = np.random.default_rng(os.getpid())
    front_end = settings.front_end
    shape = (front_end.segment_samples,) if task == "waveforms" else front_end.shape
    inputs = rng.standard_normal((batch_size, *shape), "float32")
    labels = rng.integers(0, CLASS_COUNT, batch_size)
    if implementation == "keras":
        run_batches = make_keras_runner(settings, task, inputs, labels)
    else:
        run_batches = make_torch_runner(implementation, settings, task, inputs, labels)

    def time_batches(batch_count: int) -> float:
        start_time = time.perf_counter()
        run_batches(batch_count)
        return time.perf_counter() - start_time

    first_batch_s = time_batches(1)
    print(max(first_batch_s - time_batches(1), 0), file=result_stream, flush=True)
    batch_count = 1
    for request_index, _ in enumerate(sys.stdin):
        while request_index == 0 and time_batches(batch_count) < _MEASUREMENT_S / 2:
            batch_count *= 2
        print(time_batches(batch_count) / batch_count / batch_size, file=result_stream, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:4], int(sys.argv[4]))
