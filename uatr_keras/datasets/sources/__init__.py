"""One reader per layout of labeled audio. `reader_selection` chooses the reader for a path."""
