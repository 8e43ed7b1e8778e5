"""Model folders and run folders: what they hold, and whether it still stands."""
