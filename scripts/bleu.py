"""Score a translation: python scripts/bleu.py HYP REF"""

import sys

from gmnmt.cli import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
