"""The partition pass, which turns a whole graph into one rank's share of it."""
