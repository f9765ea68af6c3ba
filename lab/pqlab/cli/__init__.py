"""The command line: a module for each command, with its `EXAMPLES` and `run_command`."""
