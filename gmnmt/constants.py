"""The version, special token ids and the limits on input."""

from typing import NamedTuple

VERSION = "0.2.0"

# torchtext's order, so that ids carry over from code built on it.
SPECIALS = ("<unk>", "<pad>", "<s>", "</s>")
UNK, PAD, START, END = range(4)


class Specials(NamedTuple):
    """The ids that stand for no text. A tokenizer names its own; these are the usual ones."""

    pad: int = PAD
    start: int = START  # the decoder's first input
    end: int = END
    unknown: int = UNK
    # Training text has no unknown subwords, which leaves that id free to stand for a hidden word.
    hidden: int = UNK
    before: tuple[int, ...] = ()  # around each source sentence
    after: tuple[int, ...] = (END,)
    banned: tuple[int, ...] = (UNK, PAD, START)  # from a translation


USUAL = Specials()

BOXES_PER_PHRASE = 5

MAX_LINE_CHARACTERS = 10_000
MAX_SENTENCE_SUBWORDS = 250
MAX_POSITIONS = 6 * (MAX_SENTENCE_SUBWORDS + 1)
MAX_PHOTO_PIXELS = 150_000_000
MAX_SENTENCE_BOXES = 500
MAX_BEAM = 64
MAX_PARAMETERS = 1_000_000_000
