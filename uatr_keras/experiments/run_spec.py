"""The specification of a run, which is validated before anything is written."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.datasets.bias import diagnose_dataset_bias
from uatr_keras.datasets.provenance import UNKNOWN_TRAINING_DATA_MESSAGE, TrainingProvenance
from uatr_keras.datasets.splitting.partition import Partition, partition_segments
from uatr_keras.experiments.run_inputs import (
    DatasetCache,
    NetworkFunction,
    add_parent_settings,
    diagnose_skipped_files,
    load_parent_model,
    make_network_factory,
    normalize_model_override,
    open_dataset,
)
from uatr_keras.runtime.initialization import initialize_distributed, initialize_runtime
from uatr_keras.settings import RuntimeSettings, Settings, Split
from uatr_keras.settings.presets import get_preset_settings
from uatr_keras.storage.hashing import hash_json
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics

if TYPE_CHECKING:
    from uatr_keras.datasets.features.cache import CachedFeatures
    from uatr_keras.models.network_factory import NetworkFactory
    from uatr_keras.training.distribution import Devices
    from uatr_keras.training.task import TrainingTask
    from uatr_keras.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """The settings, network, data and partition of one run.

    Attributes:
        preset: The name of the preset that the settings derive from.
        runtime_settings: The backend, precision and hosts.
        network_factory: Builds the initial network, and holds the settings.
        segments: All segments, with their cached spectrograms.
        partition: The split of each segment.
        excluded_from_test: The training data of `init` models, which must not be tested on.
        network_function: The user's function, which rebuilds a custom network for each seed.
    """

    preset: str
    runtime_settings: RuntimeSettings
    network_factory: "NetworkFactory"
    segments: "CachedFeatures"
    partition: Partition
    excluded_from_test: TrainingProvenance
    network_function: NetworkFunction | None = None

    @classmethod
    def from_preset(
        cls,
        preset: str,
        overrides: Mapping[str, Any],
        runtime_settings: RuntimeSettings,
        *,
        dataset_cache: DatasetCache | None = None,
        resumed_run: Run | None = None,
    ) -> "RunSpec":
        """Initialize the backend, load the network and the data, and partition the segments.

        Args:
            preset: The name of the preset to start from.
            overrides: Settings that replace the preset's. `model` may be a function.
            runtime_settings: The backend, precision and hosts.
            dataset_cache: Shared between calls, so that each dataset is read only once.
            resumed_run: A run whose saved custom network is used instead of the user's function.

        Returns:
            The specification.

        Raises:
            UatrError: A setting, the network, the data or the partition is invalid.
        """
        network_function = overrides["model"] if callable(overrides.get("model")) else None
        overrides = normalize_model_override(overrides)
        settings = get_preset_settings(preset).replace_fields(**overrides)
        initialize_runtime(runtime_settings.backend)
        initialize_distributed(runtime_settings)
        parent = None
        excluded_from_test = TrainingProvenance()
        if settings.recipe.init:
            parent = load_parent_model(settings.recipe.init)
            overrides = add_parent_settings(overrides, parent)
            settings = get_preset_settings(preset).replace_fields(**overrides)
            excluded_from_test = TrainingProvenance.from_metadata(parent.record)
        network_factory, network_function = make_network_factory(
            settings, parent, network_function, resumed_run
        )
        segments = open_dataset(settings, parent, {} if dataset_cache is None else dataset_cache)
        # A preset can depend on the dataset, which is identified only when it is read.
        dataset_name = segments.clip_table.dataset
        settings = get_preset_settings(preset, dataset_name).replace_fields(**overrides)
        return cls(
            preset=preset,
            runtime_settings=runtime_settings,
            network_factory=dataclasses.replace(network_factory, settings=settings),
            segments=segments,
            partition=_make_partition(segments, settings.splitting, excluded_from_test),
            excluded_from_test=excluded_from_test,
            network_function=network_function,
        )

    @property
    def settings(self) -> Settings:
        """The run's settings."""
        return self.network_factory.settings

    @property
    def is_simulated(self) -> bool:
        """Whether the audio is simulated."""
        return self.segments.clip_table.dataset == "simulated"

    @property
    def leaks(self) -> bool | None:
        """Whether the test split overlaps training data, or None if that cannot be determined."""
        if self._may_test_on_parent_data and not self.partition.leaks:
            return None
        return self.partition.leaks

    @property
    def _may_test_on_parent_data(self) -> bool:
        parent = self.network_factory.parent
        has_unknown_provenance = parent is not None and not parent.record.training_data_known
        return has_unknown_provenance and self.partition.name != "none"

    @property
    def diagnostics(self) -> Diagnostics:
        """The warnings about the data, the partition and the `init` model."""
        diagnostics = []
        if self.is_simulated:
            summary = "The audio is simulated, so the scores do not apply to real vessels"
            diagnostics.append(Diagnostic(Category.DATASET_BIAS, summary))
        diagnostics.extend(diagnose_skipped_files(self.segments.bad_files))
        diagnostics.extend(self.segments.diagnostics)
        diagnostics.extend(diagnose_dataset_bias(self.segments.clip_table, self.settings.front_end))
        diagnostics.extend(self.partition.diagnostics)
        if self._may_test_on_parent_data:
            diagnostics.append(
                Diagnostic(Category.LEAKAGE, f"--init: {UNKNOWN_TRAINING_DATA_MESSAGE}")
            )
        return tuple(diagnostics)

    @functools.cached_property
    def fingerprints(self) -> dict[str, Any]:
        """Hashes of the data, partition, `init` model and custom network, by `run.json` key."""
        from uatr_keras.models.custom_networks import compute_output_signature, hash_network_config

        fingerprints: dict[str, Any] = {
            "fingerprint": self.segments.fingerprint,
            "split_fingerprint": hash_json(list(self.partition.split_names)),
        }
        if self.network_factory.parent is not None:
            fingerprints["init"] = self.network_factory.parent.record.weights_hash
        if self.network_function is not None:
            fingerprints["network"] = hash_network_config(self.network_factory.body)
            fingerprints["behaviour"] = compute_output_signature(self.network_factory.body)
        return fingerprints

    def replace_split(
        self, split_settings: Split, excluded_from_test: TrainingProvenance
    ) -> "RunSpec":
        """Return a copy with a new partition, and with the network seeded by `split_settings`.

        Args:
            split_settings: The split method, seed and fold.
            excluded_from_test: Data to keep out of the test split.

        Returns:
            A specification that shares `segments` with this one.
        """
        settings = dataclasses.replace(self.settings, splitting=split_settings)
        network_factory, _ = make_network_factory(
            settings, self.network_factory.parent, self.network_function
        )
        return dataclasses.replace(
            self,
            network_factory=network_factory,
            partition=_make_partition(self.segments, split_settings, excluded_from_test),
            excluded_from_test=excluded_from_test,
        )

    def create_trainer(self) -> "Trainer":
        """Create a trainer, which specifications that differ only in their split can share."""
        from uatr_keras.training.distribution import Devices
        from uatr_keras.training.task import list_used_classes
        from uatr_keras.training.trainer import Trainer

        runtime_settings = self.runtime_settings
        if runtime_settings.precision == "auto" and self.network_factory.body is not None:
            # A custom network may be numerically unstable in bfloat16, so the user must opt in.
            runtime_settings = dataclasses.replace(runtime_settings, precision="float32")
        class_names = list_used_classes(self.segments, self.partition)
        return Trainer(self.network_factory, class_names, Devices(runtime_settings))

    def create_task(self, devices: "Devices") -> "TrainingTask":
        """Load the features for training on `devices`."""
        from uatr_keras.training.task import TrainingTask

        return TrainingTask.from_partition(
            self.network_factory, self.segments, self.partition, devices
        )


def extract_runtime_settings(settings: Mapping[str, Any]) -> tuple[RuntimeSettings, dict[str, Any]]:
    """Split the flat `settings` into a `RuntimeSettings` and a dictionary of all other settings."""
    runtime_names = {field.name for field in dataclasses.fields(RuntimeSettings)}
    runtime_values = {name: value for name, value in settings.items() if name in runtime_names}
    overrides = {name: value for name, value in settings.items() if name not in runtime_names}
    return RuntimeSettings(**runtime_values), overrides


def _make_partition(
    segments: "CachedFeatures", split_settings: Split, excluded_from_test: TrainingProvenance
) -> Partition:
    return partition_segments(
        segments.clip_table,
        segments.clip_indices,
        segments.start_s,
        split_settings,
        excluded_from_test,
    )
