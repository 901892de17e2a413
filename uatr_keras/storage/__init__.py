"""Atomic writes, hashes, file formats, overwrite protection and downloads."""
