"""What is timed, each in a process of its own. A module imports only what its side needs, since memory counts."""
