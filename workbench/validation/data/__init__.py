"""From a source to summaries that add up: chunks, workers, cells and groups."""
