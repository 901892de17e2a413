"""Writers of a survey's tables. Each backs up its output file if the user has modified it."""
