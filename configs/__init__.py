"""The built-in configs; installed as gmnmt.configs."""
