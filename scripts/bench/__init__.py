"""gmnmt and its peers, side by side. Each measurement runs in a process of its own."""
