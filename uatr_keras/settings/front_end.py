"""Settings of the log-Mel front end, and the dimensions that they determine."""

from dataclasses import dataclass

from uatr_keras.utils.validation import require, validate_fields

MIN_SAMPLE_RATE = 500
MAX_SAMPLE_RATE = 2_000_000
_MAX_SPECTROGRAM_CELLS = 2**21
_MIN_FRAME_SAMPLES = 4


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """The conversion of a waveform to a log-Mel spectrogram."""

    sample_rate: int = 16_000
    """Sample rate to which audio is resampled, in Hz."""
    segment_s: float = 5.0
    """Duration of a segment, the model's input, in seconds."""
    frame_ms: float = 256.0
    """Length of the STFT's Hamming window, in milliseconds."""
    frame_hop_ms: float = 152.0
    """Interval between STFT frames, in milliseconds."""
    num_bands: int = 256
    """Number of Mel bands."""
    min_hz: float = 10.0
    """Lower edge of the lowest Mel band, in Hz."""
    max_hz: float | None = None
    """Upper edge of the highest Mel band, in Hz.
    Defaults to the Nyquist frequency, reduced by --roll-off."""
    roll_off: float = 0.0
    """Fraction of the spectrum to exclude at the Nyquist frequency, where resamplers distort it."""

    def __post_init__(self) -> None:
        validate_fields(
            self,
            sample_rate=(MIN_SAMPLE_RATE, MAX_SAMPLE_RATE),
            segment_s=(0.05, 600),
            frame_ms=(0.1, 60_000),
            frame_hop_ms=(0.1, 60_000),
            num_bands=(16, 2048),
            min_hz=(0, MAX_SAMPLE_RATE),
            max_hz=(1, MAX_SAMPLE_RATE),
            roll_off=(0, 0.5),
        )
        nyquist_hz = self.sample_rate / 2
        require(
            self.top_hz <= nyquist_hz,
            f"--max-hz must be at most {nyquist_hz:g} (half of --sample-rate), "
            f"got {self.top_hz:g}.",
        )
        require(
            self.min_hz < self.top_hz,
            f"--min-hz must be below the upper band edge of {self.top_hz:g} Hz, "
            f"got {self.min_hz:g}.",
        )
        require(
            self.frame_samples >= _MIN_FRAME_SAMPLES,
            f"--frame-ms {self.frame_ms:g} is too short: it must span at least "
            f"{_MIN_FRAME_SAMPLES} samples at --sample-rate {self.sample_rate}.",
        )
        require(
            self.hop_samples >= 1,
            f"--frame-hop-ms {self.frame_hop_ms:g} is too short: it must span at least 1 sample "
            f"at --sample-rate {self.sample_rate}.",
        )
        require(
            self.num_frames >= 1,
            f"--segment-s {self.segment_s:g} is too short: --frame-ms {self.frame_ms:g} requires "
            f"at least {self.fft_samples / self.sample_rate:g} s.",
        )
        require(
            self.num_frames * self.num_bands <= _MAX_SPECTROGRAM_CELLS,
            f"A spectrogram of {self.num_frames} frames x {self.num_bands} bands exceeds the limit "
            f"of {_MAX_SPECTROGRAM_CELLS} cells. Decrease --segment-s or --num-bands, or increase "
            "--frame-hop-ms.",
        )

    @property
    def top_hz(self) -> float:
        """The effective upper edge of the highest Mel band."""
        return self.max_hz or self.sample_rate / 2 * (1 - self.roll_off)

    @property
    def segment_samples(self) -> int:
        """`segment_s` in samples."""
        return round(self.segment_s * self.sample_rate)

    @property
    def frame_samples(self) -> int:
        """`frame_ms` in samples."""
        return round(self.frame_ms * self.sample_rate / 1000)

    @property
    def hop_samples(self) -> int:
        """`frame_hop_ms` in samples."""
        return round(self.frame_hop_ms * self.sample_rate / 1000)

    @property
    def fft_samples(self) -> int:
        """The FFT size: `frame_samples` rounded up to a power of two."""
        return 1 << (self.frame_samples - 1).bit_length()

    @property
    def num_frames(self) -> int:
        """The number of STFT frames in a segment, without padding."""
        return 1 + (self.segment_samples - self.fft_samples) // self.hop_samples

    @property
    def shape(self) -> tuple[int, int]:
        """The shape `(num_frames, num_bands)` of a segment's spectrogram."""
        return self.num_frames, self.num_bands
