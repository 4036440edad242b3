"""Tables, summaries and chains stored as TileDB arrays."""
