"""`python -m vicinal`, for when the command isn't on the PATH."""

from vicinal.cli import main

if __name__ == "__main__":
    main()
