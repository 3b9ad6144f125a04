"""The same as `ptpattern compare`; pass --help for examples."""

import sys

from ptpattern.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
