"""Checks the chart in each of its forms, the alert rules and the systemd unit. `run` starts it."""

import json
import re
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import control_plane
from control_plane import Machine, wait_until
from pods import EPOCHLINE, Pods

TOOLS = Path(__file__).resolve().parent.parent
CHART = TOOLS / "helm/epochline"


def flags(values: str) -> list[str]:
    return [f"--set={value}" for value in values.split()]


def follows(role: str, release: str) -> str:
    return f"replication.role={role} replication.source.release={release}"


def launch(pods: Pods, release: str, values: str, nodes: int) -> list[str]:
    """Installs a release, and returns its pods, which do not run yet."""
    pods.machine.run("helm", "install", release, CHART, "--no-hooks", *flags(values))
    return pods.adopt(f"app.kubernetes.io/instance={release}", nodes)


def join(pods: Pods, release: str) -> None:
    """Runs the hook, for which Helm would wait for a kubelet."""
    pods.machine.run("kubectl", "create", "--filename=-", stdin=pods.machine.run("helm", "get", "hooks", release))
    [name] = pods.adopt(f"job-name={release}-epochline-join", 1)
    pods.start(name)
    assert pods.processes[name].wait(control_plane.PATIENCE_S) == 0, f"{name} has failed"


def install(pods: Pods, release: str, values: str) -> str:
    """A lone server, joined to its source."""
    [name] = launch(pods, release, values, 1)
    pods.start(name)
    if "replication.role" in values:
        join(pods, release)
    pods.wait_until_ready([name])
    return name


def write(pods: Pods, name: str) -> None:
    load = "--rows=200 --duration=200ms --connections=2 --keep-tables"
    pods.machine.run(EPOCHLINE, "load", pods.url(name), *load.split())


def assert_equal_copies(pods: Pods, *names: str) -> None:
    urls = [pods.url(name) for name in names]
    wait_until("all is sound", lambda: pods.machine.attempt(EPOCHLINE, "status", "--check", *urls).returncode == 0)

    def rows(name: str) -> list[str]:
        return [line for line in pods.fetch(name, "/metrics")[1].splitlines() if line.startswith("epochline_table_rows")]

    wait_until("all have the same tables", lambda: rows(names[0]) and all(rows(name) == rows(names[0]) for name in names))
    for url in urls[1:]:
        pods.machine.run(EPOCHLINE, "verify", urls[0], url)


def check_files(machine: Machine) -> None:
    machine.run("promtool", "test", "rules", TOOLS / "prometheus/alerts.test.yml")
    version = machine.run(EPOCHLINE, "--version").split()[1]
    assert f"\nappVersion: {version}\n" in (CHART / "Chart.yaml").read_text()
    if not shutil.which("systemd-analyze"):
        print("  the systemd unit is not checked, as there is no systemd-analyze")
        return
    unit = machine.folder / "epochline.service"
    unit.write_text((TOOLS / "systemd/epochline.service").read_text().replace("/usr/local/bin/epochline", EPOCHLINE))
    verified = machine.attempt("systemd-analyze", "verify", unit)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr


def check_values(machine: Machine) -> None:
    remote = "replication.role=peer replication.source.addresses={a.test:1,[::1]:2} existingSecret=s replication.ownAddresses={b.test:3}"
    rest = "antiAffinity.mode=preferred bindAddress=:: image.pullSecrets={p} storage.className=fast nodeSelector.a=b tolerations[0].key=k"
    for values in ["", "dataNodes=3 nodeServices.enabled=true", f"dataNodes=4 id=200000000 tls.existingSecret=t {remote} {rest}"]:
        machine.run("helm", "lint", "--strict", "--kube-version=1.28.0", CHART, *flags(values))
        rendered = machine.run("helm", "template", "any", CHART, *flags(values))
        machine.run("kubectl", "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-", stdin=rendered)
    refusals = {
        "dataNode=2": "dataNode",
        "dataNodes=5": "dataNodes",
        "replication.role=replica": "give either",
        "replication.source.release=east": "a primary has no source",
        "replication.role=peer replication.source.addresses={a:1}": "source's password",
        f"{follows('peer', 'east')} replication.sslMode=VERIFY_CA": "ca.crt",
    }
    for values, reason in refusals.items():
        refused = machine.attempt("helm", "template", "any", CHART, *flags(values))
        assert refused.returncode != 0 and reason in refused.stderr, (values, refused.stderr)


def check_primary_and_replica(pods: Pods) -> None:
    machine = pods.machine
    primary = install(pods, "main", "")
    write(pods, primary)
    replica = install(pods, "copy", f"id=2 {follows('replica', 'main')}")
    write(pods, primary)
    assert_equal_copies(pods, primary, replica)
    page = pods.fetch(replica, "/metrics")[1]
    assert "\nepochline_read_only 2\n" in page and "\nepochline_server_id 21\n" in page
    machine.run("promtool", "check", "metrics", stdin=page)

    secret = pods.secret("main-epochline")
    machine.run("helm", "upgrade", "main", CHART, "--set=podAnnotations.a=b")
    assert pods.secret("main-epochline") == secret
    assert "cannot change" in machine.attempt("helm", "upgrade", "main", CHART, "--set=dataNodes=2").stderr


def check_pair_and_circle(pods: Pods) -> None:
    machine, shared = pods.machine, "existingSecret=shared tls.existingSecret=certificate"
    machine.run("kubectl", "create", "secret", "generic", "shared", "--from-literal=root-password=local-test-only")
    files = [f"--from-file={key}={machine.folder / file}" for key, file in [("tls.crt",) * 2, ("tls.key",) * 2, ("ca.crt", "tls.crt")]]
    machine.run("kubectl", "create", "secret", "generic", "certificate", *files)
    members = [install(pods, "east", f"id=3 {shared}")]
    for number, release in [(4, "west"), (5, "north")]:
        members.append(install(pods, release, f"id={number} {shared} {follows('peer', 'east')}"))
        for member in members:
            write(pods, member)
        assert_equal_copies(pods, *members)


def check_cluster(pods: Pods) -> None:
    machine = pods.machine
    first, second, arbiter = nodes = launch(pods, "big", "id=6 dataNodes=2", 3)
    pods.start(first)
    wait_until("it waits for the others", lambda: "waiting_for_cluster" in pods.fetch(first, "/readyz")[1])
    assert pods.passes(first, "livenessProbe") and not pods.passes(first, "readinessProbe")
    pods.start(second)
    pods.start(arbiter)
    pods.wait_until_ready(nodes)
    wait_until("the arbiter says what it is", lambda: pods.fetch(arbiter, "/readyz") == (503, "not ready: arbiter\n"))
    budget = "--field-selector=metadata.name=big-epochline"
    wait_until("the budget counts all", lambda: machine.get("poddisruptionbudgets", budget)[0]["status"]["desiredHealthy"] == 2)
    write(pods, second)

    far = launch(pods, "far", f"id=7 dataNodes=2 {follows('replica', 'big')} replication.source.dataNodes=2", 3)
    for name in far:
        pods.start(name)
    join(pods, "far")
    pods.wait_until_ready(far)
    pods.processes[first].terminate()
    assert pods.processes[first].wait(control_plane.PATIENCE_S) == 0

    def problems() -> list[str]:
        report = json.loads(machine.attempt(EPOCHLINE, "status", "--json", pods.url(second)).stdout)
        return [problem["what"] for problem in report["servers"][0]["problems"]]

    wait_until("the node is missed", lambda: problems() == ["a node is down"])
    write(pods, second)
    pods.start(first)
    pods.wait_until_ready(nodes)
    assert_equal_copies(pods, second, far[0])
    pages = [pods.fetch(name, "/metrics")[1] for name in far]
    for page in pages:
        machine.run("promtool", "check", "metrics", stdin=page)
    for name in set(re.findall(r"epochline_\w+", (TOOLS / "prometheus/alerts.yml").read_text())):
        assert f"# TYPE {name} " in "".join(pages), f"an alert reads {name}, which is no metric"


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="deployment-") as folder, ExitStack() as stack:
        machine = Machine(Path(folder), stack)
        started = time.monotonic()
        try:
            for step in [check_files, control_plane.start, check_values]:
                step(machine)
                print(f"{step.__name__}: done after {time.monotonic() - started:.0f} s", flush=True)
            for check in [check_primary_and_replica, check_pair_and_circle, check_cluster]:
                with ExitStack() as servers:
                    check(Pods(Machine(machine.folder, servers)))
                print(f"{check.__name__}: done after {time.monotonic() - started:.0f} s", flush=True)
        except BaseException:
            for log in sorted(machine.folder.glob("*.log")):
                print(f"--- {log.name}", *log.read_text().splitlines()[-8:], sep="\n", file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
