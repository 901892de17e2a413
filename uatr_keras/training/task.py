"""The immutable inputs of one run, which every training stage receives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.datasets.provenance import TrainingProvenance
from uatr_keras.datasets.splitting.partition import Partition
from uatr_keras.layers import ShipClassifier
from uatr_keras.models.network_factory import NetworkFactory
from uatr_keras.settings import Settings
from uatr_keras.training.bandwidth import count_usable_bands, find_present_bands
from uatr_keras.training.distribution import Devices
from uatr_keras.training.feature_store import FeatureStore
from uatr_keras.training.input_pipeline import balance_class_weights, compute_sampling_weights
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics

if TYPE_CHECKING:
    from uatr_keras.datasets.features.cache import CachedFeatures


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """The network, data and splits of one run.

    Attributes:
        network_factory: Builds the initial network, and holds the settings.
        segments: The metadata of all segments.
        features: The spectrograms of `segments`.
        class_names: The classes that occur in any split, in the order of the outputs.
        labels: Indices into `class_names`, `(segments,)`. They are 0 for unused segments.
        vessel_groups: Equal for segments that may be of the same vessel, `(segments,)`.
        train_indices: The segment indices of the training split.
        validation_indices: The segment indices of the validation split, possibly none.
        test_indices: The segment indices of the test split, possibly none.
        parent_data_mask: Which segments the `init` model was trained on, `(segments,)`.
        present_bands: Which bands contain signal, `(segments, bands)`, or None if
            `missing_bands` is off.
        usable_band_count: The number of bands, from the lowest, that the model may use.
    """

    network_factory: NetworkFactory
    segments: "CachedFeatures"
    features: FeatureStore
    class_names: tuple[str, ...]
    labels: np.ndarray
    vessel_groups: np.ndarray
    train_indices: np.ndarray
    validation_indices: np.ndarray
    test_indices: np.ndarray
    parent_data_mask: np.ndarray
    present_bands: np.ndarray | None
    usable_band_count: int

    @classmethod
    def from_partition(
        cls,
        network_factory: NetworkFactory,
        segments: "CachedFeatures",
        partition: Partition,
        devices: Devices,
    ) -> "TrainingTask":
        """Load the features, and derive the labels and the usable bands.

        Args:
            network_factory: Builds the initial network, and holds the settings.
            segments: All segments and their cached spectrograms.
            partition: The split of each segment.
            devices: The devices that will consume the spectrograms.

        Returns:
            The task. The test split has no influence on `usable_band_count`.
        """
        settings = network_factory.settings
        is_used = partition.split_names != "unused"
        used_labels = np.unique(segments.labels[is_used])
        labels = np.where(is_used, np.searchsorted(used_labels, segments.labels), 0)
        features = FeatureStore(segments, devices)
        train_indices = partition.get_segment_indices("train")
        present_bands = None
        usable_band_count = settings.front_end.num_bands
        if settings.architecture.missing_bands:
            present_bands = find_present_bands(features.spectra)
            usable_band_count = count_usable_bands(
                present_bands[train_indices], labels[train_indices]
            )
        return cls(
            network_factory=network_factory,
            segments=segments,
            features=features,
            class_names=list_used_classes(segments, partition),
            labels=labels,
            vessel_groups=partition.vessel_groups,
            train_indices=train_indices,
            validation_indices=partition.get_segment_indices("validation"),
            test_indices=partition.get_segment_indices("test"),
            parent_data_mask=_find_parent_segments(network_factory, segments),
            present_bands=present_bands,
            usable_band_count=usable_band_count,
        )

    @property
    def settings(self) -> Settings:
        """The run's settings."""
        return self.network_factory.settings

    @property
    def epoch_count(self) -> int:
        """The `epochs` setting, or the default for the size of the training split."""
        return self.settings.recipe.get_epoch_count(len(self.train_indices))

    @property
    def batch_size(self) -> int:
        """The `batch_size` setting, limited to the size of the training split."""
        return min(self.settings.recipe.batch_size, len(self.train_indices))

    @property
    def is_baseline(self) -> bool:
        """Whether the model is the linear model alone."""
        return self.settings.architecture.is_baseline

    @property
    def is_ensemble(self) -> bool:
        """Whether the model averages the network and the linear model."""
        return self.settings.recipe.with_linear and not self.is_baseline

    @property
    def replayed_parent_model(self) -> ShipClassifier | None:
        """The `init` model if the training split contains its training data, or else None."""
        has_parent_data = self.parent_data_mask[self.train_indices].any()
        return self.network_factory.parent if has_parent_data else None

    @property
    def top_hz(self) -> float | None:
        """The center frequency of the first unusable band, or None if all bands are usable."""
        centers_hz = compute_band_centers_hz(self.settings.front_end)
        unusable_centers_hz = centers_hz[self.usable_band_count :]
        return round(unusable_centers_hz[0]) if len(unusable_centers_hz) else None

    @property
    def diagnostics(self) -> Diagnostics:
        """A warning if some bands are unusable."""
        if self.top_hz is None:
            return ()
        summary = (
            f"The model uses only the bands below {self.top_hz} Hz. Higher bands are empty in all "
            "classes, or much more often in some classes than in others, so the model could "
            "identify a class by its recorder"
        )
        return (Diagnostic(Category.DATASET_BIAS, summary),)

    def get_usable_bands(self, segment_indices: np.ndarray) -> np.ndarray | None:
        """Return the mask of present, usable bands for `segment_indices`, or None if untracked."""
        if self.present_bands is None:
            return None
        band_indices = np.arange(self.present_bands.shape[1])
        return self.present_bands[segment_indices] & (band_indices < self.usable_band_count)

    def compute_balanced_weights(self, segment_indices: np.ndarray) -> np.ndarray:
        """Compute probabilities for `segment_indices` that balance the classes and their vessels.

        With a `replayed_parent_model`, the new segments of a class have the same total weight as
        its replayed segments, so that a few corrected labels have an effect.
        """
        labels = self.labels[segment_indices]
        vessel_groups = self.vessel_groups[segment_indices]
        if self.replayed_parent_model is None:
            return compute_sampling_weights(labels, vessel_groups)
        class_and_origin = 2 * labels + self.parent_data_mask[segment_indices]
        weights = compute_sampling_weights(class_and_origin, vessel_groups)
        return balance_class_weights(weights, labels)


def list_used_classes(segments: "CachedFeatures", partition: Partition) -> tuple[str, ...]:
    """Return the class names of the `segments` that `partition` assigns to any split."""
    used_labels = np.unique(segments.labels[partition.split_names != "unused"])
    return tuple(segments.class_names[label] for label in used_labels)


def _find_parent_segments(
    network_factory: NetworkFactory, segments: "CachedFeatures"
) -> np.ndarray:
    """Return a mask of the `segments` that the `init` model was trained on.

    Those segments were either replayed from that model's run, or passed again in `data`.
    """
    is_replayed = segments.get_column("is_replayed").astype(bool)
    parent = network_factory.parent
    if parent is None or network_factory.settings.recipe.forget or is_replayed.any():
        return is_replayed
    clips = segments.clip_table.clips
    provenance = TrainingProvenance.from_metadata(parent.record).select_file_intervals()
    has_parent_class = [clip.label in parent.class_names for clip in clips]
    clip_mask = provenance.match_clips(clips) & has_parent_class
    return clip_mask[segments.clip_indices]
