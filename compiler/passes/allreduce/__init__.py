"""Data parallelism: from a frontend's marks to fused, overlapped collectives."""
