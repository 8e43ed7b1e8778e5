"""The networks, in plain PyTorch. Speed is applied to them from `gmnmt.fast`."""
