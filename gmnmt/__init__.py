"""Graph-based multimodal machine translation."""

import logging
from typing import TYPE_CHECKING, Any

from gmnmt.constants import VERSION
from gmnmt.errors import InputError

if TYPE_CHECKING:
    from gmnmt.inference import Captioner, Translator

__version__ = VERSION
__all__ = ["Captioner", "InputError", "Translator"]

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    # These bring in torch, which `gmnmt --help` and `gmnmt score` must not wait for.
    if name in __all__:
        from gmnmt import inference

        return getattr(inference, name)
    raise AttributeError(f"module 'gmnmt' has no attribute {name!r}")
