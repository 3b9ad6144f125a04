"""The same as `ptpattern cluster`; pass --help for examples."""

import sys

from ptpattern.cli import main

if __name__ == "__main__":
    main(["cluster", *sys.argv[1:]])
