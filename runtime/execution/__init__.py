"""From a traced graph to an executable, and the ways to check, dump and shard that."""
