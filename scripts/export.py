"""The same as `ptpattern export`; pass --help for examples."""

import sys

from ptpattern.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
