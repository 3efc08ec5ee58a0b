"""`python -m mass`."""

from mass.cli import main

if __name__ == "__main__":
    main()
