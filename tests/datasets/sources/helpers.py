"""Writers of small manifests and Raven tables, for the tests of the label readers."""

from tests.datasets.helpers import RAVEN_HEADER, load_clip_table
from tests.support import write_recording
from uatr_keras.utils.diagnostics import format_diagnostics

VALID_MANIFEST = (
    "path,label,vessel\nCargo/año.wav,Cargo,Peña\nCargo/b.wav,Cargo,B\nTug/c.wav,Tug,\n"
)
# The `(path, label, vessel)` of each clip of `VALID_MANIFEST`.
VALID_MANIFEST_CLIPS = [
    ("Cargo/año.wav", "Cargo", "Peña"),
    ("Cargo/b.wav", "Cargo", "B"),
    ("Tug/c.wav", "Tug", ""),
]


def load_manifest(root, contents, **settings):
    """Write four recordings and a manifest of `contents` (text or bytes) to `root`, and load it."""
    for name in ("Cargo/año.wav", "Cargo/b.wav", "Cargo/d.wav", "Tug/c.wav"):
        write_recording(root, name)
    encoded_contents = contents.encode() if isinstance(contents, str) else contents
    (root / "manifest.csv").write_bytes(encoded_contents)
    return load_clip_table(root, **settings)


def write_raven_table(root, headings, *rows, name="a.Table.1.selections.txt", channel=1):
    """Write a 3 s selection every 4 s, with the extra tab-separated `headings` and `rows`."""
    lines = [
        f"{index}\tSpectrogram 1\t{channel}\t{4 * index}\t{4 * index + 3}\t0\t900\t{row}"
        for index, row in enumerate(rows)
    ]
    table_path = root / name
    table_path.parent.mkdir(parents=True, exist_ok=True)
    table_path.write_text("\n".join([f"{RAVEN_HEADER}\t{headings}", *lines]) + "\n")


def load_intervals(root, **settings):
    """Return the `(start_s, end_s, label)` of each clip in `root`."""
    clips = load_clip_table(root, **settings).clips
    return [(clip.start_s, clip.end_s, clip.label) for clip in clips]


def load_messages(data_path, **settings):
    """Return the text of each diagnostic of the clip table at `data_path`."""
    return format_diagnostics(load_clip_table(data_path, **settings).diagnostics)
