"""The ZIP archive that the deep learning module of PAMGuard loads."""

import json
import zipfile
from pathlib import Path

from uatr_keras.artifacts.model_metadata import ModelMetadata


def write_pamguard_archive(
    metadata: ModelMetadata, saved_model_directory: Path, output_path: Path
) -> None:
    """Write a SavedModel and its PAMGuard descriptor to a ZIP archive.

    Args:
        metadata: Provides the class names and the input format.
        saved_model_directory: The SavedModel. Its `fingerprint.pb` is deleted.
        output_path: The archive to write.
    """
    front_end = metadata.front_end
    class_count = len(metadata.class_names)
    descriptor = {
        "framework_info": {"framework": "Bespoke"},
        "model_info": {
            "input_shape": [-1, front_end.segment_samples],
            "output_shape": [-1, class_count],
        },
        "class_info": {"name_class": metadata.class_names, "num_class": class_count},
        "transforms": [{"name": "load_audio", "params": {"sr": front_end.sample_rate}}],
        "seg_size": {"size_ms": 1000 * front_end.segment_s},
        "version_info": {"version": 1},
        "description": "Ship classes from a waveform, exported by uatr-keras.",
    }
    # PAMGuard loads the first `.pb` file in the archive as the graph.
    (saved_model_directory / "fingerprint.pb").unlink(missing_ok=True)
    with zipfile.ZipFile(output_path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("audio_repr.pdtf", json.dumps(descriptor, indent=2))
        for path in sorted(saved_model_directory.rglob("*")):
            archive.write(path, path.relative_to(saved_model_directory))
