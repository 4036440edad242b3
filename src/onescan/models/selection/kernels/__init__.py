"""The compiled code. It allocates nothing: callers bring every array."""
