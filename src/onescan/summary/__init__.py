"""The mergeable summary, and the kernel that makes one from a block of rows."""
