"""One module per kind of place that a table can live in."""
