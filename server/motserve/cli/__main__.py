"""`python -m motserve.cli` is the `motserve` command."""

from motserve.cli import main

if __name__ == "__main__":
    main()
