"""Where `config` is defined in MindSpore."""
