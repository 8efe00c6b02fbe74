"""A folder for PYTHONPATH, whose `sitecustomize` sets up the aliases in a new process."""
