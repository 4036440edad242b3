"""The public functions: open the source, scan, fit."""
