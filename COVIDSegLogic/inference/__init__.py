"""From a scan to a draft. Only this package, the networks and training import torch."""
