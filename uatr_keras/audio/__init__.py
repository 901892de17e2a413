"""Audio file discovery, decoding, timestamps, windowing and fingerprints."""
