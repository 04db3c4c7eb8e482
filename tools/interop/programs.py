"""Where `run` has put the programs, and how the checks call them."""

import os
import subprocess
from pathlib import Path

from sites import PASSWORD, Site

HOME = Path(os.environ["INTEROP_HOME"])
MYSQL_BIN = Path(os.environ["MYSQL_PREFIX"]) / "bin"
MYSQL_9_BIN = Path(os.environ["MYSQL_9_PREFIX"]) / "bin"
EPOCHLINE = os.environ["EPOCHLINE"]
# Only a failing check waits this long.
PATIENCE_S = 600


def run(*argv: object, stdin: str | bytes = b"", fails: bool = False, **environment: str) -> str:
    """Returns the program's output, or its complaint if it is meant to fail."""
    done = subprocess.run(
        [str(word) for word in argv],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env=os.environ | environment,
        timeout=PATIENCE_S,
    )
    output, complaint = done.stdout.decode(errors="surrogateescape"), done.stderr.decode(errors="replace")
    assert (done.returncode != 0) == fails, f"{argv[0]} ended with {done.returncode}\n{output[-2000:]}\n{complaint[-4000:]}"
    return complaint if fails else output


def login(site: Site) -> list[str]:
    return ["--no-defaults", "--host=127.0.0.1", f"--port={site.port}", "--user=root"]


def stock(program: str, site: Site, *argv: object, stdin: str | bytes = b"", fails: bool = False, password: str = PASSWORD) -> str:
    """Runs one of MySQL's own clients, such as mysqldump, as root unless `argv` names another user."""
    charset = "--default-character-set=utf8mb4"
    return run(MYSQL_BIN / program, *login(site), charset, *argv, stdin=stdin, fails=fails, MYSQL_PWD=password)
