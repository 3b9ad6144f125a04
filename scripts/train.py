"""The same as `ptpattern train`; pass --help for examples."""

import sys

from ptpattern.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
