"""HTML pages, plots and tables. They format results that other packages compute."""
