"""A real Kubernetes control plane on loopback: etcd, the API server, and the controllers that make pods."""

import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

# Only a failing check waits this long.
PATIENCE_S = 300
NAMESPACE = "db"


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)


class Machine:
    """A folder, and the processes and ports that end with `stack`."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        # So that nothing finds the caller's own clusters or passwords.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def port(self) -> int:
        """Stays bound, but not listening, so that nobody else is handed it."""
        reservation = self.stack.enter_context(socket.socket())
        reservation.bind(("127.0.0.1", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return int(reservation.getsockname()[1])

    def start(self, name: str, *argv: object, **environment: str) -> subprocess.Popen[bytes]:
        with open(self.folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen([str(word) for word in argv], stdout=log, stderr=log, env=self.environment | environment)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def attempt(self, *argv: object, stdin: str = "", **environment: str) -> subprocess.CompletedProcess[str]:
        words, variables = [str(word) for word in argv], self.environment | environment
        return subprocess.run(words, input=stdin, capture_output=True, text=True, env=variables, timeout=PATIENCE_S)

    def run(self, *argv: object, stdin: str = "", **environment: str) -> str:
        done = self.attempt(*argv, stdin=stdin, **environment)
        assert done.returncode == 0, f"{argv} ended with {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        return done.stdout

    def get(self, kind: str, *argv: str) -> list[Any]:
        return list(json.loads(self.run("kubectl", "get", kind, "--output=json", *argv))["items"])


def start(machine: Machine) -> None:
    """Afterwards kubectl and helm work in a namespace that admits only pods of the "restricted" standard."""
    folder, token = machine.folder, secrets.token_hex()
    store, peers, api = (f"127.0.0.1:{machine.port()}" for _ in range(3))
    key, certificate = folder / "tls.key", folder / "tls.crt"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    machine.run("openssl", *request.split(), "-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", certificate)
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    config = {
        "clusters": [{"name": "local", "cluster": {"server": f"https://{api}", "certificate-authority": str(certificate)}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin", "namespace": NAMESPACE}}],
        "current-context": "local",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))

    urls = [f"--listen-client-urls=http://{store}", f"--advertise-client-urls=http://{store}", f"--listen-peer-urls=http://{peers}"]
    machine.start("etcd", "etcd", f"--data-dir={folder}/etcd", *urls)
    server = machine.start(
        "kube-apiserver",
        "kube-apiserver",
        f"--etcd-servers=http://{store}",
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={api.split(':')[1]}"),
        *(f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", f"--token-auth-file={folder}/tokens"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}", f"--service-account-issuer=https://{api}"),
        *("--authorization-mode=RBAC", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
    )

    def is_ready() -> bool:
        assert server.poll() is None, "the API server has ended"
        return machine.attempt("kubectl", "get", "--raw=/readyz").returncode == 0

    wait_until("the API server is ready", is_ready)
    controllers = "--controllers=statefulset,job,disruption,serviceaccount,-serviceaccount-token"
    options = [f"--kubeconfig={folder}/kubeconfig", "--leader-elect=false", "--secure-port=0", controllers]
    machine.start("kube-controller-manager", "kube-controller-manager", *options)
    machine.run("kubectl", "create", "namespace", NAMESPACE)
    machine.run("kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    wait_until("the controllers run", lambda: machine.get("serviceaccounts"))
