"""The `tdl` command as a process of its own, which `python -m tdl` also is."""

import atexit
import gc


def run() -> None:
    """Full collections of garbage would spend a tenth of a short command on imported modules."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    from tdl.cli import main

    main(prog_name="tdl")


if __name__ == "__main__":
    run()
