"""The power spectrum of audio frames, by FFT or, for export, by matrix products."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import ops

from uatr_keras.layers.base import Tensor


def compute_power_spectrum(frames: Tensor) -> Tensor:
    """Return the squared magnitude of the real FFT of `frames`.

    Args:
        frames: Windowed frames `(batch, frames, fft_size)`, where `fft_size` is a power of two.

    Returns:
        Power `(batch, frames, fft_size // 2 + 1)`.
    """
    if isinstance(frames, keras.KerasTensor):
        # Symbolic input means tracing for export, and the FFT cannot be converted to ONNX.
        return _compute_power_by_matmul(frames)
    real, imaginary = ops.rfft(frames)
    return ops.square(real) + ops.square(imaginary)


def _compute_power_by_matmul(frames: Tensor) -> Tensor:
    """Compute the power of `frames` by one Cooley-Tukey step between two small DFT matrices."""
    _, frame_count, fft_size = frames.shape
    row_count = 1 << (fft_size.bit_length() // 2)
    column_count = fft_size // row_count
    column_dft = _make_dft_matrix(row_count, row_count, row_count)
    twiddle_factors = _make_dft_matrix(row_count, column_count, fft_size)
    row_dft = _make_dft_matrix(column_count, column_count // 2 + 1, column_count)

    grid = _swap_last_axes(ops.reshape(frames, (-1, frame_count, row_count, column_count)))
    column_spectra = [_swap_last_axes(ops.matmul(grid, component)) for component in column_dft]
    twiddled_spectra = _multiply_complex(column_spectra, twiddle_factors, ops.multiply)
    real, imaginary = _multiply_complex(twiddled_spectra, row_dft, ops.matmul)
    power = _swap_last_axes(ops.square(real) + ops.square(imaginary))
    power = ops.reshape(power, (-1, frame_count, fft_size // 2 + row_count))
    return power[:, :, : fft_size // 2 + 1]


def _make_dft_matrix(row_count: int, column_count: int, period: int) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary components of `exp(-2 pi i * row * column / period)`."""
    angles = -2 * np.pi / period * np.outer(np.arange(row_count), np.arange(column_count))
    return np.cos(angles).astype("float32"), np.sin(angles).astype("float32")


def _multiply_complex(
    left: Sequence[Tensor], right: Sequence[Tensor], multiply: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Multiply the (real, imaginary) pairs `left` and `right` with the real product `multiply`."""
    left_real, left_imaginary = left
    right_real, right_imaginary = right
    real = multiply(left_real, right_real) - multiply(left_imaginary, right_imaginary)
    imaginary = multiply(left_real, right_imaginary) + multiply(left_imaginary, right_real)
    return real, imaginary


def _swap_last_axes(grid: Tensor) -> Tensor:
    return ops.transpose(grid, (0, 1, 3, 2))
