"""Stratified sampling of groups, as a held-out fraction or as folds."""

import numpy as np


def assign_folds(
    groups: np.ndarray, labels: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Assign groups to stratified folds, starting with the class that has the fewest groups.

    Args:
        groups: Non-negative group ids of shape `(items,)`.
        labels: Class indices of shape `(items,)`.
        fold_count: Number of folds.
        rng: Orders the groups and breaks ties between folds.

    Returns:
        Each item's fold index, of shape `(items,)`.
    """
    fold_by_group = np.full(groups.max() + 1, -1)
    for class_groups in list_groups_by_class(groups, labels):
        class_folds = fold_by_group[class_groups]
        class_counts = np.bincount(class_folds[class_folds >= 0], minlength=fold_count)
        total_counts = np.bincount(fold_by_group[fold_by_group >= 0], minlength=fold_count)
        tie_breakers = total_counts + rng.random(fold_count)
        for group in rng.permutation(class_groups[class_folds < 0]):
            fold = np.lexsort((tie_breakers, class_counts))[0]
            fold_by_group[group] = fold
            class_counts[fold] += 1
    return fold_by_group[groups]


def restore_fully_held_out_classes(
    holdout_mask: np.ndarray, groups: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return one group to training for each class that is held out entirely.

    Args:
        holdout_mask: Whether each item is held out, of shape `(items,)`.
        groups: Group ids of shape `(items,)`.
        labels: Class indices of shape `(items,)`.

    Returns:
        The corrected holdout mask.
    """
    for label in np.unique(labels):
        class_mask = labels == label
        if holdout_mask[class_mask].all():
            holdout_mask = holdout_mask & (groups != groups[class_mask][0])
    return holdout_mask


def sample_holdout_mask(
    groups: np.ndarray,
    labels: np.ndarray,
    is_eligible: np.ndarray,
    fraction: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Hold out `fraction` of each class's groups: at least one, and never all of them.

    Args:
        groups: Non-negative group ids of shape `(items,)`.
        labels: Class indices of shape `(items,)`.
        is_eligible: Boolean mask of shape `(items,)`. A group with a false item is not held out.
        fraction: Target fraction of groups, between 0 and 1.
        rng: Selects the groups.

    Returns:
        Whether each item is held out, of shape `(items,)`.
    """
    is_held_out = np.zeros(groups.max() + 1, bool)
    is_assigned = np.isin(np.arange(len(is_held_out)), groups[~is_eligible])
    for class_groups in list_groups_by_class(groups, labels):
        target_count = min(max(round(fraction * len(class_groups)), 1), len(class_groups) - 1)
        missing_count = max(target_count - is_held_out[class_groups].sum(), 0)
        candidate_groups = rng.permutation(class_groups[~is_assigned[class_groups]])
        is_held_out[candidate_groups[:missing_count]] = True
        is_assigned[class_groups] = True
    return restore_fully_held_out_classes(is_held_out[groups], groups, labels)


def list_groups_by_class(groups: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the distinct group ids of each class, the class with the fewest groups first."""
    return sorted((np.unique(groups[labels == label]) for label in np.unique(labels)), key=len)
