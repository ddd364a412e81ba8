"""Sets up .venv if need be, and runs a command in it: `python3 start.py pytest`.

It runs on Python 3.8 or later. uv, which it installs for itself, finds or fetches the newer Python
that bayesgeo needs.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT, INSTALLER = ROOT / ".venv", ROOT / ".venv-installer"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def set_up() -> None:
    wanted, record = (ROOT / "pyproject.toml").read_bytes(), ENVIRONMENT / "installed.toml"
    if record.exists() and record.read_bytes() == wanted:
        return
    print("Installing bayesgeo in .venv", file=sys.stderr)
    venv.create(INSTALLER, with_pip=True)
    python = [INSTALLER / SCRIPTS / "python", "-m"]
    version = (ROOT / ".python-version").read_text().strip()
    install = ["install", "--compile-bytecode", "--editable", ".[test,lint]"]
    for step in [
        ["pip", "--disable-pip-version-check", "install", "uv"],
        ["uv", "venv", "--clear", "--seed", "--python", version, ENVIRONMENT],
        ["uv", "pip", *install, "--python", ENVIRONMENT],
    ]:
        if subprocess.call([*python, *step, "--quiet"], cwd=ROOT):
            sys.exit(f"The set-up failed. It needs a package index, and Python {version}.")
    record.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    set_up()
    sys.exit(subprocess.call([ENVIRONMENT / SCRIPTS / sys.argv[1], *sys.argv[2:]]))
