"""``python -m hbgp``, the same as the ``hbgp`` command."""

from hbgp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
