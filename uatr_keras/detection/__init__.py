"""The tonal vessel detector. It operates on arrays and has no trained parameters."""
