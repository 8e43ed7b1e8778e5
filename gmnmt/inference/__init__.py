"""Using a trained model."""

from gmnmt.inference.captioner import Caption, Captioner
from gmnmt.inference.engine import Candidate
from gmnmt.inference.translator import Translation, Translator

__all__ = ["Candidate", "Caption", "Captioner", "Translation", "Translator"]
