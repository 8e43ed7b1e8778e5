"""Photos, phrases, boxes and their features."""
