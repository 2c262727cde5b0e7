"""`python -m doit_cuda` is `doit`, less two crashes that come before any dodo.py is read.

Plain doit exits 1, which means unhealthy hardware here, on an empty argument or a broken pyproject.toml.
"""

import sys
from pathlib import Path

from doit.doit_cmd import DoitMain

from ._core.errors import UsageError
from ._project.pyproject import Pyproject


def main(arguments: list[str]) -> int:
    try:
        if "" in arguments:
            raise UsageError(f"argument {arguments.index('') + 1} is empty.", "Is a shell variable unset?")
        has_own_table = "doit" in Pyproject(Path.cwd()).document.get("tool", {})
        DoitMain.BIN_NAME = "doit"
        # doit reads only plain UTF-8, so it is spared a file that holds nothing for it.
        doit = DoitMain(config_filenames=("pyproject.toml", "doit.cfg") if has_own_table else ("doit.cfg",))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.code
    except Exception as error:
        print(
            f"error: doit cannot read pyproject.toml or doit.cfg: {error}\n  Save it as plain UTF-8.", file=sys.stderr
        )
        return UsageError.code
    return int(doit.run(arguments) or 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
