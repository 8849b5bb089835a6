"""The `drqn` command."""
