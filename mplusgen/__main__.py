"""`python -m mplusgen`, for when the command is not on the search path."""

from mplusgen.cli.app import main

main()
