"""Starting and ending a job's ranks. Every Python process loads this, so it imports nothing."""
