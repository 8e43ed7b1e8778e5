"""The two models that come with gmnmt."""

from pathlib import Path

# Adapters and messages for T5-base, which comes from the hub; and a whole model that needs nothing.
PACKAGED, SMALL = (Path(__file__).parents[1] / name for name in ("packaged", "shipped"))
_NAMES = {"packaged": PACKAGED, "small": SMALL, "shipped": SMALL}


def find_model(name: str | Path) -> Path:
    """A model of the user's comes before a built-in one of the same name."""
    folder = Path(name).expanduser()
    return folder if (folder / "model.json").exists() else _NAMES.get(str(name), folder)
