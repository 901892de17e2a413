"""Helpers for listing, segmenting and partitioning test datasets."""

import numpy as np

from tests.support import write_recording
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.segments import Segmenter, SegmentTable
from uatr_keras.datasets.splitting.groups import group_by_vessel
from uatr_keras.datasets.splitting.partition import partition_segments
from uatr_keras.settings import FrontEnd, Source, Split

RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
)


def load_clip_table(data_path, **source_settings):
    """List the clips at `data_path`, for segments of 1 s."""
    return list_clips(Source(data=data_path, **source_settings), 1.0)


def partition_clips(clip_table, **split_settings):
    """Partition `clip_table` as if each clip were one segment."""
    starts_s = np.array([clip.start_s for clip in clip_table.clips])
    clip_indices = np.arange(len(starts_s))
    return partition_segments(clip_table, clip_indices, starts_s, Split(**split_settings))


def get_path_groups(clip_table):
    """Return the set of paths in each vessel group of `clip_table`."""
    groups = group_by_vessel(clip_table.clips)
    paths = np.array([clip.path for clip in clip_table.clips], object)
    return {frozenset(paths[groups == group]) for group in groups}


def segment_clips(clip_table, segment_s=5):
    """Segment every clip of `clip_table` at 500 Hz, and return the segment table."""
    segmenter = Segmenter(clip_table.root, FrontEnd(sample_rate=500, segment_s=segment_s))
    segmentations = []

    def iter_segments():
        for clip in clip_table.clips:
            segmentation = yield from segmenter.iter_segments(clip)
            segmentations.append(segmentation)

    list(iter_segments())
    return SegmentTable(clip_table, segmentations)


def write_excerpt_dataset(root):
    """Write 8 files of equal duration, which no grouped method can split, and return `root`."""
    for index in range(8):
        write_recording(root, f"class{index % 2}/{index}.wav", 5)
    return root
