"""Grouping of arbitrary items into the connected components of their shared keys."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from uatr_keras.audio.fingerprints import find_similar_hash_pairs


def group_by_shared_keys(keys_by_item: Iterable[Iterable[Hashable]]) -> np.ndarray:
    """Assign one group id to items that share a key, directly or through other items.

    Args:
        keys_by_item: The keys of each item. Every item must have at least one.

    Returns:
        Integer group ids of shape `(items,)`.
    """
    node_by_key: dict[Hashable, int] = {}
    nodes_by_item = [
        [node_by_key.setdefault(key, len(node_by_key)) for key in keys] for keys in keys_by_item
    ]
    if not nodes_by_item:
        return np.empty(0, int)
    edges = np.array([(nodes[0], node) for nodes in nodes_by_item for node in nodes])
    node_count = len(node_by_key)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(node_count, node_count))
    _, component_by_node = connected_components(graph, directed=False)
    return component_by_node[[nodes[0] for nodes in nodes_by_item]]


def group_by_audio(keys_by_item: Sequence[Sequence[str]]) -> np.ndarray:
    """Group items like `group_by_shared_keys`, treating similar perceptual hashes as one key.

    Args:
        keys_by_item: The keys of each item: perceptual hashes, content hashes or paths.

    Returns:
        Integer group ids of shape `(items,)`.
    """
    similar_pairs = find_similar_hash_pairs([key for keys in keys_by_item for key in keys])
    return group_by_shared_keys([*keys_by_item, *similar_pairs])[: len(keys_by_item)]
