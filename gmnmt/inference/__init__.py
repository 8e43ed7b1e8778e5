"""Using a trained model."""

from gmnmt.inference.captioner import Caption, Captioner
from gmnmt.inference.translator import Candidate, Translation, Translator

__all__ = ["Candidate", "Caption", "Captioner", "Translation", "Translator"]
