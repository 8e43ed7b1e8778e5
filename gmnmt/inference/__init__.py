"""Using a trained model."""

from gmnmt.inference.captioner import Caption, Captioner
from gmnmt.inference.translation import Candidate, Translation
from gmnmt.inference.translator import Translator

__all__ = ["Candidate", "Caption", "Captioner", "Translation", "Translator"]
