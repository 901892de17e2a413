"""Running a compiled model on the segments of labeled clips, under each test condition."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.segments import Segment, SegmentationResult, Segmenter, SegmentTable
from uatr_keras.errors import UatrError
from uatr_keras.evaluation.conditions import EvaluationConditions
from uatr_keras.runtime.executable import BatchedFunction
from uatr_keras.settings import Source
from uatr_keras.utils.diagnostics import join_sentences
from uatr_keras.utils.iterators import iter_batches, prefetch_items


@dataclass(frozen=True)
class SegmentOutputs:
    """The outputs of a model for selected segments of a segment table.

    Attributes:
        segments: All segments of the evaluated clips.
        segment_indices: The indices of the evaluated segments.
        probabilities: Class probabilities of shape `(segments, conditions, classes)`.
        network_logits: Logits of the network without the linear model, of the same shape.
    """

    segments: SegmentTable
    segment_indices: np.ndarray
    probabilities: np.ndarray
    network_logits: np.ndarray


@dataclass(frozen=True)
class ClipPredictor:
    """Runs a compiled model on clips.

    Attributes:
        model_metadata: Provides the front end and the class names.
        forward: Maps waveforms to the outputs "probabilities" and "network_logits".
        source: Sets the channel and the segment hop.
        conditions: The conditions to evaluate each segment under.
    """

    model_metadata: ModelMetadata
    forward: BatchedFunction
    source: Source
    conditions: EvaluationConditions

    def predict_clips(
        self, clip_table: ClipTable, is_selected: Callable[[Segment], bool] = lambda segment: True
    ) -> SegmentOutputs:
        """Segment the clips, and run the model on the selected segments.

        Args:
            clip_table: The clips to segment.
            is_selected: Returns whether to evaluate a segment.

        Returns:
            The outputs for each selected segment under each of `conditions`.

        Raises:
            UatrError: If no segment is selected.
        """
        front_end = self.model_metadata.front_end
        apply_conditions = self.conditions.make_transform(front_end)
        segmenter = Segmenter(
            clip_table.root, front_end, self.source.channel, self.source.segment_hop_s
        )
        segmentations: list[SegmentationResult] = []
        selected_indices: list[int] = []

        def iter_segments() -> Iterator[Segment]:
            for clip in tqdm(clip_table.clips, "Evaluating", disable=None, leave=False):
                segmentation = yield from segmenter.iter_segments(clip)
                segmentations.append(segmentation)

        def iter_waveforms() -> Iterator[np.ndarray]:
            for segment_index, segment in enumerate(iter_segments()):
                if is_selected(segment):
                    selected_indices.append(segment_index)
                    yield from apply_conditions(segment.waveform)

        batches = iter_batches(iter_waveforms(), self.forward.batch_size)
        batch_outputs = [
            wait_for_outputs()
            for wait_for_outputs in prefetch_items(map(self.forward.submit_batch, batches))
        ]
        segments = SegmentTable(clip_table, segmentations)
        if not batch_outputs:
            summary = f"{clip_table.root} has no decodable, non-silent segment to evaluate."
            raise UatrError(join_sentences([summary, *segments.bad_files, *segments.diagnostics]))

        def concatenate_output(output_name: str) -> np.ndarray:
            values = np.concatenate([outputs[output_name] for outputs in batch_outputs])
            return values.reshape(len(selected_indices), -1, len(self.model_metadata.class_names))

        return SegmentOutputs(
            segments=segments,
            segment_indices=np.array(selected_indices),
            probabilities=concatenate_output("probabilities"),
            network_logits=concatenate_output("network_logits"),
        )
