"""Every speed figure of stocktune, each beside a peer: `python -m benchmarks --help`."""
