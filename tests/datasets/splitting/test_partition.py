import collections
from pathlib import Path

import numpy as np
from hypothesis import given, reject
from hypothesis import strategies as st

from tests.datasets.helpers import partition_clips
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics

# Tuples of label, vessel and recording. Some vessel names differ only in case.
CLIP_ROWS = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.sampled_from(["", *"klmnopqrstuvwxyzKLM"]),
        st.integers(0, 300).map(str),
    ),
    min_size=6,
    max_size=80,
)


def make_clip_table(rows):
    clips = tuple(
        Clip(path=f"{index}.wav", label=label, vessel=vessel, recording=recording)
        for index, (label, vessel, recording) in enumerate(rows)
    )
    return ClipTable(dataset="own", root=Path(), clips=clips)


def make_one_clip_per_vessel(**vessel_count_by_class):
    return make_clip_table(
        (label, f"{label}{index}", f"{label}{index}")
        for label, vessel_count in vessel_count_by_class.items()
        for index in range(vessel_count)
    )


@given(CLIP_ROWS, st.integers(0, 1000), st.sampled_from([None, 3]))
def test_partition_is_group_disjoint_with_every_class_in_train_split(rows, seed, fold_count):
    try:
        partition = partition_clips(make_clip_table(rows), seed=seed, folds=fold_count)
    except UatrError as error:
        assert "No test split can be created" in str(error)
        reject()
    splits_by_identifier = collections.defaultdict(set)
    for (label, vessel, recording), split_name in zip(rows, partition.split_names, strict=True):
        if vessel:
            splits_by_identifier[vessel.lower()].add(split_name)
        splits_by_identifier[recording].add(split_name)
        assert "train" in partition.split_names[[row[0] == label for row in rows]]
    assert all(len(split_names) == 1 for split_names in splits_by_identifier.values())


def test_each_vessel_is_in_test_split_of_exactly_one_fold():
    clip_table = make_one_clip_per_vessel(a=7, b=3)
    test_masks = np.array(
        [partition_clips(clip_table, folds=3, fold=fold).split_names == "test" for fold in range(3)]
    )
    assert (test_masks.sum(axis=0) == 1).all()
    assert (test_masks[:, 7:].sum(axis=1) == 1).all()


def test_validation_split_requires_enough_vessels_in_every_class():
    balanced_partition = partition_clips(make_one_clip_per_vessel(a=20, b=20))
    clip_counts = collections.Counter(balanced_partition.split_names)
    assert clip_counts == {"train": 24, "validation": 4, "test": 12}
    assert "validation" not in partition_clips(make_one_clip_per_vessel(a=20, b=3)).split_names


def test_single_vessel_class_is_assigned_to_train_split_and_reported():
    partition = partition_clips(make_one_clip_per_vessel(a=4, b=1))
    assert partition.split_names[-1] == "train"
    assert format_diagnostics(partition.diagnostics) == [
        "These classes are not tested, because they have too few vessels or recordings: b."
    ]
