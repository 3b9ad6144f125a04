"""Time ptpattern beside its peers; pass --help for the options."""

from benchmarks import main

if __name__ == "__main__":
    main()
