"""Settings of the split into training and test data."""

from dataclasses import dataclass
from pathlib import Path

from uatr_keras.utils.validation import require, validate_fields

_SPLIT_METHODS = ("vessel", "recording", "segment", "none", "published")


@dataclass(frozen=True, kw_only=True)
class Split:
    """The selection of the test split."""

    split: str = "vessel"
    """Unit to hold out: vessel, recording, segment (as in the paper, which leaks) or none.
    Alternatively, published (ShipsEar's nine classes) or a file that lists the test recordings."""
    test_fraction: float = 0.3
    """Fraction of each class's vessels (or recordings, or segments) in the test split."""
    folds: int | None = None
    """Number of cross-validation folds, instead of --test-fraction. --fold is the test split."""
    fold: int = 0
    """Index of the test fold, starting at 0."""
    seed: int = 0
    """Random seed for the split, the initial weights, the segment order and the masks."""

    def __post_init__(self) -> None:
        validate_fields(
            self, test_fraction=(0.01, 0.99), folds=(2, 100), fold=(0, 99), seed=(0, 2**31 - 1)
        )
        if self.folds is None:
            require(self.fold == 0, f"--fold {self.fold} requires --folds.")
        else:
            require(
                self.fold < self.folds,
                f"--fold must be below --folds ({self.folds}), got {self.fold}.",
            )
        if self.is_list_file:
            path = Path(self.split).expanduser().resolve()
            # A stored run has a resolved path, and must load even if that file was deleted.
            is_resolved = Path(self.split) == path
            require(
                is_resolved or path.is_file(),
                f"--split must be one of {', '.join(_SPLIT_METHODS)} or an existing file, "
                f"got {self.split!r}.",
            )
            object.__setattr__(self, "split", str(path))

    @property
    def is_list_file(self) -> bool:
        """Whether `split` is the path of a list of test recordings."""
        return self.split not in _SPLIT_METHODS
