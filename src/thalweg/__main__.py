"""`python -m thalweg` is the `thalweg` command."""

from thalweg.cli import command

if __name__ == "__main__":
    command()
