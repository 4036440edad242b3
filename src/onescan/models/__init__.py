"""Statistics on arrays and summaries. Nothing here sees a file or a connection."""
