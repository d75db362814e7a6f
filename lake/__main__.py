"""`python -m lake` is the `strainlake` command."""

from lake.jobs.cli.main import main

if __name__ == "__main__":
    main()
