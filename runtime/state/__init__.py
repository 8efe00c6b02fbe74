"""What outlives a run: parameters' buffers, served tables and the prefetch queue."""
