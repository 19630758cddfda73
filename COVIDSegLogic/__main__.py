"""Run the command line as `python -m COVIDSegLogic`."""

from .cli import main

main()
