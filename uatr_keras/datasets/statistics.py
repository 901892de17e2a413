"""Summary statistics of a dataset, by class and split."""

import numpy as np

from uatr_keras.datasets.segments import SegmentTable
from uatr_keras.datasets.splitting.partition import ALL_SPLIT_NAMES
from uatr_keras.tabular.name_normalization import normalize_identifier
from uatr_keras.utils.units import SECONDS_PER_HOUR


def summarize_contents(segments: SegmentTable, split_names: np.ndarray) -> list[dict[str, object]]:
    """Count the vessels, recordings, hours and segments of each class in each split.

    Args:
        segments: The dataset.
        split_names: Each segment's split name, of shape `(segments,)`.

    Returns:
        One row for each class and split that has segments, with the keys `class`, `split`,
        `vessels` ("?" if no clip has a vessel name), `recordings`, `hours` and `segments`.
    """
    segment_hours_by_clip = np.array(
        [
            segmentation.duration_s / SECONDS_PER_HOUR / max(len(segmentation.starts_s), 1)
            for segmentation in segments.segmentations
        ]
    )
    rows: list[dict[str, object]] = []
    for label, class_name in enumerate(segments.class_names):
        for split_name in ALL_SPLIT_NAMES:
            segment_mask = (segments.labels == label) & (split_names == split_name)
            clip_indices = segments.clip_indices[segment_mask]
            if not len(clip_indices):
                continue
            clips = [segments.clip_table.clips[index] for index in np.unique(clip_indices)]
            vessels = {normalize_identifier(clip.vessel) for clip in clips} - {""}
            rows.append(
                {
                    "class": class_name,
                    "split": split_name,
                    "vessels": len(vessels) or "?",
                    "recordings": len({clip.recording for clip in clips}),
                    "hours": round(float(segment_hours_by_clip[clip_indices].sum()), 3),
                    "segments": len(clip_indices),
                }
            )
    return rows
