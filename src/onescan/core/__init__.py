"""What every layer needs: errors, threads, memory, progress and the saved format."""
