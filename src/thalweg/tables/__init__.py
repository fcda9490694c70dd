"""Reading a file and encoding its columns."""
