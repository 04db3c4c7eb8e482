"""Node's mysql2 and Rust's mysql_async. Each has a program here that asserts as it goes."""

from pathlib import Path

from programs import HOME, run
from sites import PASSWORD, Site

HERE = Path(__file__).parent


def url(site: Site, database: str) -> str:
    return f"mysql://root:{PASSWORD}@127.0.0.1:{site.port}/{database}"


def test_node_mysql2(site: Site, database: str, user: str) -> None:
    output = run("node", HERE / "node/check.cjs", user, DATABASE_URL=url(site, database), NODE_PATH=str(HOME / "node/node_modules"))
    assert output == "done\n"


def test_rust_mysql_async(site: Site, database: str, user: str) -> None:
    cargo = ["cargo", "run", "--quiet", "--locked", f"--manifest-path={HERE}/mysql_async/Cargo.toml", f"--target-dir={HOME}/cargo"]
    assert run(*cargo, "--example=check", user, DATABASE_URL=url(site, database)) == "done\n"
