"""The `gradloom` command, a file per subcommand."""
