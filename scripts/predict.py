"""The same as `ptpattern predict`; pass --help for examples."""

import sys

from ptpattern.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])
