"""Special token ids and the limits on input."""

# torchtext's order, so that ids carry over from code built on it.
SPECIALS = ("<unk>", "<pad>", "<s>", "</s>")
UNK, PAD, START, END = range(4)
# Training text has no unknown subwords, which leaves that id free to stand for a hidden word.
MASK = UNK

BOXES_PER_PHRASE = 5

MAX_LINE_CHARACTERS = 10_000
MAX_SENTENCE_SUBWORDS = 250
# Enough for the longest translation that the search rules allow.
MAX_POSITIONS = 6 * (MAX_SENTENCE_SUBWORDS + 1)
MAX_PHOTO_PIXELS = 150_000_000
MAX_SENTENCE_BOXES = 500
MAX_BEAM = 64
MAX_PARAMETERS = 1_000_000_000
