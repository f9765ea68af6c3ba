"""`python -m pqlab`."""

from .cli.app import main

main()
