"""Stands in for the kubelet: runs the pods that Kubernetes has made as local processes.

A command is changed in three ways only: a mounted path becomes a folder, a pod's name and port become a loopback port,
and it listens on loopback rather than on every address.
"""

import base64
import http.client
import os
import re
import subprocess
from typing import Any

from control_plane import NAMESPACE, Machine, wait_until

EPOCHLINE = os.environ["EPOCHLINE"]


class Pods:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.pods: dict[str, Any] = {}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        # By the pod's name in DNS and its port.
        self.ports: dict[tuple[str, int], int] = {}

    def adopt(self, selector: str, count: int) -> list[str]:
        """Waits until the controllers have made so many pods, and gives them their addresses."""
        wait_until(f"there are {count} pods with {selector}", lambda: len(self.machine.get("pods", "-l", selector)) == count)
        made = {pod["metadata"]["name"]: pod for pod in self.machine.get("pods", "-l", selector)}
        self.pods |= made
        for name, pod in made.items():
            for port in pod["spec"]["containers"][0].get("ports", []):
                self.ports[self.host(name), port["containerPort"]] = self.machine.port()
        named = [pod for pod in made.values() if "subdomain" in pod["spec"]]
        services = {service["metadata"]["name"]: service["spec"] for service in self.machine.get("services")}
        for pod in named:
            service = services[pod["spec"]["subdomain"]]
            assert service["clusterIP"] == "None" and service["publishNotReadyAddresses"]
            assert service["selector"].items() <= pod["metadata"]["labels"].items()
        return list(made)

    def host(self, name: str) -> str:
        spec = self.pods[name]["spec"]
        return f"{spec.get('hostname')}.{spec.get('subdomain')}.{NAMESPACE}.svc.cluster.local"

    def port(self, name: str, port_name: str) -> int:
        ports = {port["name"]: port["containerPort"] for port in self.pods[name]["spec"]["containers"][0]["ports"]}
        return self.ports[self.host(name), ports[port_name]]

    def secret(self, name: str) -> dict[str, str]:
        [secret] = self.machine.get("secrets", f"--field-selector=metadata.name={name}")
        return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}

    def environment(self, name: str) -> dict[str, str]:
        def value(source: Any) -> str:
            if reference := source.get("secretKeyRef"):
                return self.secret(reference["name"])[reference["key"]]
            return str(self.pods[name]["metadata"]["labels"][source["fieldRef"]["fieldPath"].split("'")[1]])

        return {it["name"]: value(it["valueFrom"]) for it in self.pods[name]["spec"]["containers"][0]["env"]}

    def mounts(self, name: str) -> dict[str, str]:
        spec, folders = self.pods[name]["spec"], {}
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in spec["containers"][0].get("volumeMounts", []):
            secret = volumes[mount["name"]].get("secret", {}).get("secretName")
            folder = self.machine.folder / (secret or volumes[mount["name"]]["persistentVolumeClaim"]["claimName"])
            folder.mkdir(exist_ok=True)
            for key, text in (self.secret(secret) if secret else {}).items():
                if not (folder / key).exists():
                    (folder / key).write_text(text)
            folders[mount["mountPath"]] = str(folder)
        return folders

    def start(self, name: str) -> None:
        container, environment, mounts = self.pods[name]["spec"]["containers"][0], self.environment(name), self.mounts(name)

        def local(word: str) -> str:
            word = re.sub(r"\$\$|\$\((\w+)\)", lambda it: environment[it[1]] if it[1] else "$", word)
            for path, folder in mounts.items():
                word = word.replace(path, folder)
            word = re.sub(r"([\w.-]+\.svc\.cluster\.local):(\d+)", lambda it: f"127.0.0.1:{self.ports[it[1], int(it[2])]}", word)
            word = re.sub(r"(^--port=|0\.0\.0\.0:)(\d+)", lambda it: f"{it[1]}{self.ports[self.host(name), int(it[2])]}", word)
            return word.replace("0.0.0.0", "127.0.0.1")

        assert container["command"] == ["epochline"]
        self.processes[name] = self.machine.start(name, EPOCHLINE, *map(local, container["args"]), **environment)

    def fetch(self, name: str, path: str, port_name: str = "metrics") -> tuple[int, str]:
        assert self.processes[name].poll() is None, f"{name} has ended"
        connection = http.client.HTTPConnection("127.0.0.1", self.port(name, port_name), timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return 0, ""
        finally:
            connection.close()

    def passes(self, name: str, probe: str) -> bool:
        request = self.pods[name]["spec"]["containers"][0][probe]["httpGet"]
        return self.fetch(name, request["path"], request["port"])[0] == 200

    def wait_until_ready(self, names: list[str]) -> None:
        probes = ["livenessProbe", "readinessProbe"]
        wait_until(f"{names} are ready", lambda: all(self.passes(name, probe) for name in names for probe in probes))

    def url(self, name: str) -> str:
        password = self.environment(name)["EPOCHLINE_ROOT_PASSWORD"]
        return f"mysql://root:{password}@127.0.0.1:{self.port(name, 'mysql')}?ssl-mode=REQUIRED"
