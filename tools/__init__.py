"""The `gradloom` command."""
