"""The open case, the worklist and the worker's jobs. It has no Qt, and tells the panel of changes by signals."""
