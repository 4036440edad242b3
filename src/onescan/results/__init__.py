"""The objects that users hold: a fitted model, its tables and what it can be applied to."""
