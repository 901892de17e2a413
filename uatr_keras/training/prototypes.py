"""Assigning the training vessels of each class to that class's outputs, its prototypes.

With few vessels per class, one output per class overfits to whatever separates those vessels.
A network that must distinguish vessels learns the spectrum of each, and assigns an unseen vessel
to the class of the most similar ones.
"""

import numpy as np

from uatr_keras.training.normalization import subtract_mean_level

_UNUSED_LOG_WEIGHT = -1e4


def assign_prototypes(
    spectra: np.ndarray, labels: np.ndarray, vessel_groups: np.ndarray, prototype_count: int
) -> np.ndarray:
    """Assign each vessel a prototype, clustering classes with over `prototype_count` vessels.

    Args:
        spectra: Time-averaged log-Mel spectra, `(segments, bands)`.
        labels: Class indices, `(segments,)`.
        vessel_groups: Vessel indices, `(segments,)`.
        prototype_count: The number of prototypes of each class.

    Returns:
        Each segment's prototype index within its class, `(segments,)`.
    """
    prototype_indices = np.zeros(len(labels), int)
    if prototype_count == 1:
        return prototype_indices
    for label in np.unique(labels):
        class_mask = labels == label
        _, vessel_indices, segment_counts = np.unique(
            vessel_groups[class_mask], return_inverse=True, return_counts=True
        )
        if len(segment_counts) <= prototype_count:
            prototype_indices[class_mask] = vessel_indices
            continue
        from sklearn.cluster import KMeans

        spectrum_sums = np.zeros((len(segment_counts), spectra.shape[1]))
        np.add.at(spectrum_sums, vessel_indices, subtract_mean_level(spectra[class_mask]))
        vessel_spectra = spectrum_sums / segment_counts[:, None]
        clusters = KMeans(prototype_count, random_state=0).fit_predict(vessel_spectra)
        prototype_indices[class_mask] = clusters[vessel_indices]
    return prototype_indices


def compute_pooling_log_weights(targets: np.ndarray) -> np.ndarray:
    """Compute the `log_weights` of `PrototypePooling` for the prototypes that `targets` uses.

    The weight is the geometric mean of summing, which favors classes with many vessels, and
    averaging, which favors classes with few.

    Args:
        targets: One-hot training targets, `(segments, classes, prototypes)`.

    Returns:
        Log weights, `(classes, prototypes)`.
    """
    used_mask = targets.any(axis=0)
    used_counts = used_mask.sum(axis=1, keepdims=True)
    return np.where(used_mask, -0.5 * np.log(used_counts), _UNUSED_LOG_WEIGHT)
