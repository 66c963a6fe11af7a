"""`python -m autoscore` is the `autoscore` command."""

from autoscore.cli.app import main

if __name__ == "__main__":
    main()
