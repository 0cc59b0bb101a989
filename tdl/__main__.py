"""`python -m tdl` is the `tdl` command."""

from tdl.cli import main

main(prog_name="tdl")
