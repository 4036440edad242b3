"""The one pass: blocks from a source, cleaned, grouped and reduced."""
