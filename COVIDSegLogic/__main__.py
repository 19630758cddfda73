"""Run the command line as `python -m COVIDSegLogic`."""

from .cli.commands import main

main()
