"""Construction of a run's initial network from an architecture, a body or a parent model."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras

from uatr_keras.layers import ShipClassifier
from uatr_keras.layers.base import Tensor
from uatr_keras.models.custom_networks import clone_body
from uatr_keras.models.registry import build_network
from uatr_keras.settings import Settings


@dataclass(frozen=True)
class NetworkFactory:
    """Builds identically initialized networks, such as one for each calibration fold.

    Attributes:
        settings: Provides the front end, the architecture and the seed.
        body: A custom body that replaces the named architecture. It is cloned, never trained.
        parent: The model to fine-tune, which provides the initial weights.
    """

    settings: Settings
    body: keras.Model | None = None
    parent: ShipClassifier | None = None

    def build(self, class_names: Sequence[str], dtype: str = "float32") -> keras.Model:
        """Build a new network with the initial weights.

        Args:
            class_names: The name of each class, in the order of the logits.
            dtype: The name of a Keras dtype policy.

        Returns:
            A model from log-Mel spectrograms `(batch, frames, bands)` to `(batch, classes)`.
        """

        def apply_cloned_body(image: Tensor) -> Tensor:
            # Cloning inside `build_network` seeds the generators of the clone.
            return clone_body(self.body, dtype)(image)

        body = None if self.body is None else apply_cloned_body
        network = build_network(self.settings, len(class_names), dtype, body=body)
        if self.parent is not None:
            self._copy_parent_weights(self.parent, network, list(class_names))
        return network

    def _copy_parent_weights(
        self, parent: ShipClassifier, network: keras.Model, class_names: list[str]
    ) -> None:
        """Copy the weights of `parent` to `network`, whose `class_names` may be different."""
        has_same_classes = parent.class_names == class_names
        parent_layers = parent.get_layer("network_alone").layers
        for layer, parent_layer in zip(network.layers, parent_layers, strict=True):
            if has_same_classes or layer.name not in ("head", "prototypes"):
                layer.set_weights(parent_layer.get_weights())
            elif layer.name == "head":
                self._copy_shared_outputs(layer, parent_layer, class_names, parent.class_names)

    def _copy_shared_outputs(
        self,
        head: keras.Layer,
        parent_head: keras.Layer,
        class_names: list[str],
        parent_class_names: list[str],
    ) -> None:
        """Copy the outputs of the classes in both lists from `parent_head` to `head`.

        The outputs of new classes keep their initial weights.
        """
        prototype_count = self.settings.architecture.prototypes
        weights = head.get_weights()
        for weight, parent_weight in zip(weights, parent_head.get_weights(), strict=True):
            for class_name in set(class_names) & set(parent_class_names):
                start = prototype_count * class_names.index(class_name)
                parent_start = prototype_count * parent_class_names.index(class_name)
                parent_outputs = parent_weight[..., parent_start : parent_start + prototype_count]
                weight[..., start : start + prototype_count] = parent_outputs
        head.set_weights(weights)
