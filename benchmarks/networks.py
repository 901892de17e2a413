"""Per-batch speed of the package's networks and of their PyTorch implementations."""

import timeit
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.implementations import CLASS_COUNT
from benchmarks.timing import Worker, compute_median_s, format_ratio, time_interleaved
from benchmarks.torch_reference import ReferenceTransformer
from uatr_keras.runtime.hardware import get_core_count
from uatr_keras.settings.presets import PRESETS

# A preset, a task and a batch size.
Case = tuple[str, str, int]
CASES: Sequence[Case] = (
    ("paper", "predict", 16),
    ("paper", "train", 16),
    ("fast", "predict", 1),
    ("fast", "predict", 16),
    ("fast", "waveforms", 1),
    ("fast", "waveforms", 16),
    ("fast", "train", 1),
    ("fast", "train", 16),
)
GPU_CASES: Sequence[Case] = [
    (preset, task, 16) for preset in ("paper", "fast") for task in ("train", "predict")
]
GPU_IMPLEMENTATIONS = {
    "uatr-keras": "keras",
    "Eager": "torch+fused+bfloat16",
    "Compiled": "torch+fused+bfloat16+compile+reduce-overhead",
    "CUDA graph": "torch+fused+bfloat16+compile+graph",
    "CUDA graph, cuDNN": "torch+fused+bfloat16+compile+graph+cudnn",
}


def list_torch_variants() -> list[str]:
    """List the optimized PyTorch variants, without bfloat16 on devices that emulate bfloat16."""
    variants = ["torch+fused"]
    if torch.cuda.is_available() or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        variants.append("torch+fused+bfloat16")
    return [variant + suffix for variant in variants for suffix in ("", "+compile")]


def measure_matmul_flops() -> float:
    """Measure FLOP/s in a large matrix product: float32 on a CPU, bfloat16 on a GPU."""
    if torch.cuda.is_available():
        matrix = torch.randn(8192, 8192).to("cuda", torch.bfloat16)
    else:
        matrix = torch.randn(2048, 2048)
    duration_s = min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1))
    return 2 * len(matrix) ** 3 / duration_s


def count_flops(preset: str, task: str) -> int:
    """Count the operations in one clip's matrix products, without recomputation."""
    settings = PRESETS[preset]
    shape = settings.front_end.shape
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        module = ReferenceTransformer(settings.architecture, shape, CLASS_COUNT, fused=False)
        logits = module(torch.zeros(1, *shape))
        if task == "train":
            logits.sum().backward()
    return counter.get_total_flops()


def measure_cpu_cases(
    cases: Sequence[Case], round_count: int, torch_variants: Sequence[str]
) -> Iterator[dict[str, object]]:
    """Yield a row per case that compares Keras with eager PyTorch and the fastest variant."""
    peak_flops = measure_matmul_flops()
    for preset, task, batch_size in cases:
        names = ("keras", "torch", *torch_variants)
        workers = {name: Worker(name, preset, task, batch_size) for name in names}
        timings = time_interleaved(workers, round_count)
        peak_mb = {name: worker.close() for name, worker in workers.items()}
        median_s = {name: compute_median_s(timings[name]) for name in names}
        fastest_variant = min(("torch", *torch_variants), key=median_s.get)
        reported_names = ("keras", "torch", fastest_variant)
        utilization = count_flops(preset, task) / median_s["keras"] / peak_flops
        yield {
            "Case": f"{preset}, {task}, batch {batch_size}",
            "ms per clip (uatr-keras, eager, best)": ", ".join(
                f"{1e3 * median_s[name]:.3g}" for name in reported_names
            ),
            "Speedup over eager": format_ratio(timings["torch"], timings["keras"]),
            "Speedup over best": format_ratio(timings[fastest_variant], timings["keras"]),
            "Best variant": fastest_variant,
            "Peak host GB": ", ".join(f"{peak_mb[name] / 1000:.1f}" for name in reported_names),
            "Compile s (uatr-keras, best)": ", ".join(
                f"{workers[name].compile_s:.0f}" for name in ("keras", fastest_variant)
            ),
            f"Utilization of {peak_flops / 1e9:.0f} GFLOP/s": f"{utilization:.0%}",
        }


def measure_gpu_cases(on_cpu: bool, round_count: int = 3) -> Iterator[dict[str, object]]:
    """Yield rows of milliseconds per batch. Workers compile concurrently and run interleaved."""
    cases = [("fast", "train", 2)] if on_cpu else GPU_CASES
    implementations = GPU_IMPLEMENTATIONS
    if on_cpu:
        implementations = {"uatr-keras": "keras", "Eager": "torch+fused"}
    with ThreadPoolExecutor(get_core_count()) as pool:
        futures_by_case = {
            case: {
                title: pool.submit(Worker, implementation, *case)
                for title, implementation in implementations.items()
            }
            for case in cases
        }
    for (preset, task, batch_size), futures in futures_by_case.items():
        workers = {title: future.result() for title, future in futures.items()}
        timings = time_interleaved(workers, round_count)
        for worker in workers.values():
            worker.close()
        median_s = {title: compute_median_s(timings[title]) for title in timings}
        fastest_variant = min(timings.keys() - {"uatr-keras"}, key=median_s.get)
        yield {
            "Case": f"{preset}, {task}, batch {batch_size}",
            **{title: f"{1e3 * batch_size * median_s[title]:.3g}" for title in timings},
            "Speedup over best": format_ratio(timings[fastest_variant], timings["uatr-keras"]),
        }
