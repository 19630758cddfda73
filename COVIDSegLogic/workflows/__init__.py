"""What a user does. The command line, Python callers and the worker all come through here."""
