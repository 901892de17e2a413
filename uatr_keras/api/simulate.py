"""`simulate`: generate the audio and the AIS log of a synthetic deployment."""

import logging
from pathlib import Path

from uatr_keras.api.arguments import public_api
from uatr_keras.simulation import deployment
from uatr_keras.simulation.ais_log import write_ais_log
from uatr_keras.storage.atomic import write_atomically
from uatr_keras.storage.overwrite_guard import require_empty_directory
from uatr_keras.utils.validation import require_in_range

logger = logging.getLogger(__name__)


@public_api()
def simulate(
    out: str | Path, *, hours: float = 8.0, sample_rate: int = 8000, seed: int = 0
) -> Path:
    """Generate a synthetic deployment: audio files in `out/audio/`, and the AIS log `out/ais.csv`.

    Args:
        out: Output directory. It must not exist, or contain only hidden files.
        hours: Duration of the deployment, from 1 to 1000. Each audio file lasts 10 minutes.
        sample_rate: Sample rate of the audio, from 1000 to 192000 Hz.
        seed: Random seed of the vessels and the ambient noise.

    Returns:
        The output directory.

    Raises:
        UatrError: An argument is out of range, or `out` is not empty.

    Example:
        directory = uatr_keras.simulate("demo", hours=4)
    """
    require_in_range(hours, "hours", 1, 1000)
    require_in_range(sample_rate, "sample_rate", 1000, 192_000)
    require_in_range(seed, "seed", 0, 2**31 - 1)
    output_directory = Path(out)
    require_empty_directory(output_directory)
    audio_directory = output_directory / "audio"
    ais_path = output_directory / "ais.csv"

    generate_source = deployment.make_source_generator(sample_rate, seed)
    generate_ambient = deployment.make_ambient_generator(sample_rate, seed)
    vessels = deployment.schedule_vessels(hours, seed, generate_source)
    with write_atomically(audio_directory) as temporary_directory:
        deployment.write_audio(temporary_directory, vessels, hours, sample_rate, generate_ambient)
    write_ais_log(ais_path, vessels, hours)

    position = ",".join(map(str, deployment.POSITION))
    logger.info("Simulated %d vessels in %g h. To survey the deployment, run:", len(vessels), hours)
    logger.info(
        "uatr survey %s --ais %s --position %s --out survey", audio_directory, ais_path, position
    )
    return output_directory
