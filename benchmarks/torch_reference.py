"""The UATR-Transformer in PyTorch, written from the paper and sharing no code with the package.

It is the reference for the Keras network's logits, gradients and speed.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def compute_attention(qkv: Tensor, head_count: int, fused: bool) -> Tensor:
    """Apply self-attention to `qkv` `(batch, tokens, 3 * width)`, in one kernel if `fused`."""
    batch_size, token_count, _ = qkv.shape
    query, key, value = qkv.reshape(batch_size, token_count, 3, head_count, -1).permute(
        2, 0, 3, 1, 4
    )
    if fused:
        context = nn.functional.scaled_dot_product_attention(query, key, value)
    else:
        context = (query / math.sqrt(query.shape[-1]) @ key.transpose(2, 3)).softmax(-1) @ value
    return context.transpose(1, 2).reshape(batch_size, token_count, -1)


class Block(nn.Module):
    """An encoder block or, with `input_width`, a tokenizer block with a value-tensor residual."""

    def __init__(
        self,
        width: int,
        head_count: int,
        mlp_ratio: int,
        fused: bool,
        input_width: int = 0,
        has_input_norm: bool = True,
    ) -> None:
        super().__init__()
        self.width = width
        self.head_count = head_count
        self.is_fused = fused
        self.is_encoder = not input_width
        self.attention_norm = (
            nn.LayerNorm(input_width or width) if has_input_norm else nn.Identity()
        )
        self.qkv = nn.Linear(input_width or width, 3 * width, bias=self.is_encoder)
        self.projection = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, mlp_ratio * width)
        self.contract = nn.Linear(mlp_ratio * width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(x))
        residual = x if self.is_encoder else qkv[..., 2 * self.width :]
        x = residual + self.projection(compute_attention(qkv, self.head_count, self.is_fused))
        return x + self.contract(nn.functional.gelu(self.expand(self.mlp_norm(x))))


class ReferenceTransformer(nn.Module):
    """Maps log-Mel `(batch, frames, bands)` to logits. `settings` is an `Architecture`.

    Unlike the Keras network, this module omits the detection of missing bands.
    """

    def __init__(
        self, settings: Any, shape: tuple[int, int], class_count: int, fused: bool
    ) -> None:
        super().__init__()
        token_dim, hidden_dim = settings.token_dim, settings.hidden_dim
        self.remove_level = settings.scaling == "band"
        self.row_count, self.column_count = (math.ceil(length / 16) for length in shape)
        self.mean = nn.Buffer(torch.zeros(shape[1]))
        self.gain = nn.Buffer(torch.ones(shape[1]))
        self.first_split = nn.Unfold(7, stride=4, padding=2)
        self.next_split = nn.Unfold(3, stride=2, padding=1)
        self.aggregate_1 = Block(token_dim, 1, 1, fused, 49, settings.patch_norm)
        self.aggregate_2 = Block(token_dim, 1, 1, fused, 9 * token_dim)
        self.projection = nn.Linear(9 * token_dim, hidden_dim)
        self.positions = nn.Parameter(torch.zeros(self.row_count * self.column_count, hidden_dim))
        self.encoders = nn.Sequential(
            *(
                Block(hidden_dim, settings.num_heads, settings.mlp_ratio, fused)
                for _ in range(settings.num_layers)
            )
        )
        self.final_norm = nn.LayerNorm(hidden_dim)
        self.pooling = nn.Conv2d(
            hidden_dim, class_count * settings.prototypes, (3, self.column_count), padding=(1, 0)
        )
        self.log_weights = nn.Buffer(torch.zeros(class_count, settings.prototypes))

    def _fold_tokens(self, tokens: Tensor, scale: int) -> Tensor:
        return tokens.transpose(1, 2).unflatten(
            2, (scale * self.row_count, scale * self.column_count)
        )

    def forward(self, x: Tensor) -> Tensor:
        if self.remove_level:
            x = x - (x - self.mean).mean((1, 2), keepdim=True)
        padding = (0, 16 * self.column_count - x.shape[2], 0, 16 * self.row_count - x.shape[1])
        x = nn.functional.pad((x - self.mean) * self.gain, padding)[:, None]
        x = self._fold_tokens(self.aggregate_1(self.first_split(x).transpose(1, 2)), 4)
        x = self._fold_tokens(self.aggregate_2(self.next_split(x).transpose(1, 2)), 2)
        x = self.projection(self.next_split(x).transpose(1, 2)) + self.positions
        x = self.pooling(self._fold_tokens(self.final_norm(self.encoders(x)), 1)).mean((2, 3))
        return (x.unflatten(1, self.log_weights.shape) + self.log_weights).logsumexp(2)


class LogMel(nn.Module):
    """Maps waveforms to log-Mel `(batch, frames, bands)`, for the package's `FrontEnd` settings."""

    def __init__(self, front_end: Any) -> None:
        super().__init__()
        import librosa

        self.stft_sizes = (front_end.fft_samples, front_end.hop_samples, front_end.frame_samples)
        self.window = nn.Buffer(torch.hamming_window(front_end.frame_samples))
        mel_options = {
            "n_mels": front_end.num_bands,
            "fmin": front_end.min_hz,
            "htk": True,
            "norm": None,
        }
        filter_bank = librosa.filters.mel(
            sr=front_end.sample_rate, n_fft=front_end.fft_samples, **mel_options
        )
        self.filter_bank = nn.Buffer(torch.tensor(filter_bank.T))

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(1, keepdim=True)
        x = torch.stft(x, *self.stft_sizes, self.window, center=False, return_complex=True).mT
        return torch.log((x.real**2 + x.imag**2) @ self.filter_bank + 1e-10)


def convert_to_state_dict(
    network: Any, arrays: dict[int, np.ndarray] | None = None
) -> dict[str, Tensor]:
    """Convert a Keras network's weights, or `arrays` keyed by variable id, to a state dict."""
    state_dict = {"log_weights": torch.zeros(network.output_shape[1], 1)}
    for layer in network.layers:
        for variable in layer.weights:
            if arrays is not None and id(variable) not in arrays:
                continue
            value = torch.tensor(
                np.array(variable.value if arrays is None else arrays[id(variable)])
            )
            *_, sublayer_name, weight_name = variable.path.split("/")
            name, _, encoder_number = layer.name.partition("encoder_")
            name = f"encoders.{int(encoder_number) - 1}" if encoder_number else name
            name += f".{sublayer_name}" if hasattr(layer, "qkv") else ""
            reads_patches = name in ("aggregate_2.attention_norm", "aggregate_2.qkv", "projection")
            if reads_patches and (weight_name != "bias" or sublayer_name == "attention_norm"):
                # `Unfold` patches are channels-first, and the Keras patches are channels-last.
                value = value.unflatten(0, (9, -1)).transpose(0, 1).flatten(0, 1)
            if name == "head":
                name, width = "pooling", layer.input.shape[-1]
                if weight_name == "kernel":
                    value = value.unflatten(0, (3, -1, width)).permute(3, 2, 0, 1)
            elif weight_name == "kernel":
                value = value.T
            parameter_name = {"kernel": "weight", "gamma": "weight", "beta": "bias"}.get(
                weight_name, weight_name
            )
            key = {"scaling": weight_name, "prototypes": weight_name, "positions": name}.get(
                name, f"{name}.{parameter_name}"
            )
            state_dict[key] = value.contiguous()
    return state_dict
