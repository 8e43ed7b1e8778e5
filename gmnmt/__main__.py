import sys

from gmnmt.cli import main

if __name__ == "__main__":
    sys.exit(main())
