"""cloud.py DIR STEP [ARGUMENT...]: the lab's health checks and seed data.

Every seeding step looks before it creates, so an interrupted one can run again.
"""

import pathlib
import re
import socket
import sys
import time
import tomllib
from collections.abc import Callable
from typing import Any

import amqp
import pymysql
import requests
import yaml

DIR = pathlib.Path(sys.argv[1])
SETTINGS = dict(line.split("=") for line in (DIR / "settings").read_text().split())
RELEASE = pathlib.Path(__file__).with_name(SETTINGS.get("RELEASE", "zed"))
SEED = tomllib.loads((RELEASE / "seed.toml").read_text())
CA = DIR / "tls/ca.pem"
REGION = "RegionOne"
PATIENCE = 300

# Service name: catalog type and the path that the catalog advertises.
CATALOG = {
    "glance": ("image", ""),
    "placement": ("placement", ""),
    "nova": ("compute", "/v2.1"),
    "neutron": ("network", ""),
    "cinder": (SEED["cinder"]["type"], SEED["cinder"]["path"]),
    "octavia": ("load-balancer", ""),
}
# Name: vCPUs, MiB of memory, GiB of disk, extra specs. A host has 1,000 vCPUs.
FLAVORS: dict[str, tuple[int, int, int, dict[str, str]]] = {
    "m1.small": (1, 2048, 20, {}),
    "m1.large": (4, 16384, 100, {}),
    "m1.huge": (2000, 16384, 100, {}),
    "g1.large": (8, 32768, 100, {"resources:VGPU": "1", "hw:cpu_policy": "shared"}),
}
# The message queues that a service without an HTTP port listens on.
QUEUES = {
    "nova-conductor": ["conductor"],
    "nova-conductor-cell2": ["conductor"],
    "nova-scheduler": ["scheduler"],
    "cinder-scheduler": ["cinder-scheduler"],
    "cinder-volume": [f"cinder-volume.controller@{zone}" for zone in ("az1", "az2")],
    "octavia-worker": ["octavia_provisioning_v2"],
}


def port(service: str) -> int:
    return int(SETTINGS[f"{service.upper()}_PORT"])


def url(service: str) -> str:
    return f"{'https' if CA.exists() else 'http'}://127.0.0.1:{port(service)}"


def password(user: str) -> str:
    return SETTINGS["ADMIN_PASSWORD" if user == "admin" else "USER_PASSWORD"]


class Client:
    """A user logged in to the project of the same name."""

    def __init__(self, user: str) -> None:
        named = {"name": user, "domain": {"id": "default"}}
        proof = {"user": {**named, "password": password(user)}}
        auth = {
            "identity": {"methods": ["password"], "password": proof},
            "scope": {"project": named},
        }
        reply = requests.post(url("keystone") + "/v3/auth/tokens", json={"auth": auth}, timeout=60)
        reply.raise_for_status()
        self.token = reply.headers["X-Subject-Token"]
        self.user = reply.json()["token"]["user"]["id"]
        self.project = reply.json()["token"]["project"]["id"]

    def call(
        self,
        method: str,
        service: str,
        path: str,
        json: object = None,
        headers: dict[str, str] | None = None,
        **more: Any,
    ) -> Any:
        headers = {"X-Auth-Token": self.token, **(headers or {})}
        reply = requests.request(
            method, url(service) + path, json=json, headers=headers, timeout=120, **more
        )
        if not reply.ok:
            sys.exit(f"{method} {service} {path}: {reply.status_code} {reply.text}")
        return reply.json() if reply.content else None

    def find(self, service: str, path: str, **match: object) -> Any:
        listing = self.call("GET", service, path)
        items = next(v for k, v in listing.items() if isinstance(v, list) and "links" not in k)
        return next((item for item in items if match.items() <= item.items()), None)

    def ensure(
        self, service: str, path: str, kind: str, by: tuple[str, ...] = ("name",), **fields: Any
    ) -> Any:
        """Returns the resource that matches on the `by` fields, creating it if need be."""
        found = self.find(service, path, **{key: fields[key] for key in by})
        return found or self.call("POST", service, path, {kind: fields})[kind]

    def ensure_image(self, name: str, **fields: Any) -> None:
        """Makes an active image of zeros, unless one has this name."""
        body = {"name": name, "disk_format": "raw", "container_format": "bare", **fields}
        image = self.find("glance", "/v2/images", name=name) or self.call(
            "POST", "glance", "/v2/images", body
        )
        if image["status"] == "queued":
            self.call(
                "PUT",
                "glance",
                f"/v2/images/{image['id']}/file",
                data=bytes(1 << 20),
                headers={"Content-Type": "application/octet-stream"},
            )


def project_id(admin: Client, name: str) -> Any:
    return admin.find("keystone", "/v3/projects", name=name)["id"]


def ensure_limit(admin: Client, kind: str, resource: str, value: object, **owner: str) -> None:
    """One of Nova's unified limits, which Keystone keeps."""
    nova = admin.find("keystone", "/v3/services", name="nova")["id"]
    key = {"service_id": nova, "region_id": REGION, "resource_name": resource, **owner}
    if not admin.find("keystone", f"/v3/{kind}", **key):
        field = "resource_limit" if owner else "default_limit"
        admin.call("POST", "keystone", f"/v3/{kind}", {kind: [{**key, field: value}]})


def set_compute_quota(admin: Client, project: str, servers: int) -> None:
    """Leaves the number of servers as the only limit that a test can reach."""
    if "registered_limits" in SEED:
        limits = {"servers": servers, "class:MEMORY_MB": 100_000_000, "class:DISK_GB": 1_000_000}
        for resource, limit in limits.items():
            ensure_limit(admin, "limits", resource, limit, project_id=project)
    else:
        quota = {
            "instances": servers,
            "cores": 100_000,
            "ram": 100_000_000,
            "server_groups": 1000,
            "server_group_members": 1000,
        }
        admin.call("PUT", "nova", f"/v2.1/os-quota-sets/{project}", {"quota_set": quota})


def identity() -> None:
    admin = Client("admin")

    def ensure(kind: str, **fields: Any) -> Any:
        return admin.ensure("keystone", f"/v3/{kind}s", kind, **fields)["id"]

    for name, (kind, path) in CATALOG.items():
        service = ensure("service", name=name, type=kind)
        for interface in ("public", "internal", "admin"):
            ensure(
                "endpoint",
                by=("service_id", "interface"),
                service_id=service,
                interface=interface,
                region_id=REGION,
                url=url(name) + path,
            )

    for name, secret, roles in (
        ("service", SETTINGS["SERVICE_PASSWORD"], ("admin", "service")),
        ("demo", password("demo"), SEED["roles"]),
        ("tight", password("tight"), SEED["roles"]),
    ):
        project = ensure("project", name=name, domain_id="default")
        user = ensure("user", name=name, domain_id="default", password=secret)
        for role in roles:
            grant = f"/v3/projects/{project}/users/{user}/roles/{ensure('role', name=role)}"
            admin.call("PUT", "keystone", grant)

    if "registered_limits" in SEED:
        # Nova reads every project's limits, which takes a role on the whole system.
        user, reader = ensure("user", name="service"), ensure("role", name="reader")
        admin.call("PUT", "keystone", f"/v3/system/users/{user}/roles/{reader}")
        for resource, limit in SEED["registered_limits"].items():
            ensure_limit(admin, "registered_limits", resource, limit)

    demo = Client("demo")
    credential = demo.ensure(
        "keystone",
        f"/v3/users/{demo.user}/application_credentials",
        "application_credential",
        name="lab",
        secret=password("demo"),
    )

    def entry(auth_type: str, **auth: str) -> dict[str, object]:
        auth = {"auth_url": url("keystone") + "/v3", **auth}
        return {
            "auth_type": auth_type,
            "auth": auth,
            "region_name": REGION,
            "identity_api_version": 3,
            **({"cacert": str(CA)} if CA.exists() else {}),
        }

    def login(user: str) -> dict[str, object]:
        return entry(
            "password",
            username=user,
            password=password(user),
            project_name=user,
            user_domain_name="Default",
            project_domain_name="Default",
        )

    clouds = {
        "openstack": login("demo"),
        "tight": login("tight"),
        "admin": login("admin"),
        "appcred": entry(
            "v3applicationcredential",
            application_credential_id=credential["id"],
            application_credential_secret=password("demo"),
        ),
    }
    (DIR / "clouds.yaml").write_text(yaml.safe_dump({"clouds": clouds}, sort_keys=False))


def zones(*hosts: str) -> None:
    admin = Client("admin")
    for host in hosts:
        zone = host.split("-")[0]
        group = admin.ensure(
            "nova", "/v2.1/os-aggregates", "aggregate", name=zone, availability_zone=zone
        )
        if host not in group.get("hosts", ()):
            action = f"/v2.1/os-aggregates/{group['id']}/action"
            admin.call("POST", "nova", action, {"add_host": {"host": host}})


def images() -> None:
    admin = Client("admin")
    for name, min_disk in (("rhcos", 10), ("ubuntu", 0)):
        admin.ensure_image(name, min_disk=min_disk, visibility="public")


def compute() -> None:
    admin = Client("admin")
    for name, (vcpus, ram, disk, specs) in FLAVORS.items():
        flavor = admin.ensure(
            "nova", "/v2.1/flavors", "flavor", name=name, vcpus=vcpus, ram=ram, disk=disk
        )
        if specs:
            path = f"/v2.1/flavors/{flavor['id']}/os-extra_specs"
            admin.call("POST", "nova", path, {"extra_specs": specs})
    for name, servers in (("demo", 5000), ("tight", 2)):
        user = Client(name)
        set_compute_quota(admin, user.project, servers)
        if not user.call("GET", "nova", "/v2.1/os-keypairs")["keypairs"]:
            user.call("POST", "nova", "/v2.1/os-keypairs", {"keypair": {"name": "demo"}})


def networks() -> None:
    admin, demo, tight = Client("admin"), Client("demo"), Client("tight")

    def ensure(user: Client, kind: str, **fields: Any) -> Any:
        return user.ensure("neutron", f"/v2.0/{kind.replace('_', '-')}s", kind, **fields)["id"]

    def subnet(user: Client, network: str, name: str, cidr: str, **more: object) -> Any:
        return ensure(
            user,
            "subnet",
            network_id=network,
            name=name,
            cidr=cidr,
            ip_version=6 if ":" in cidr else 4,
            **more,
        )

    kinds = "network subnet port router floatingip security_group security_group_rule trunk"
    quota = dict.fromkeys(kinds.split(), 10_000)
    admin.call("PUT", "neutron", f"/v2.0/quotas/{demo.project}", {"quota": quota})

    public = ensure(admin, "network", name="public", **{"router:external": True})
    subnet(admin, public, "public-v4", "198.18.0.0/20", enable_dhcp=False)
    subnet(demo, ensure(demo, "network", name="storage"), "storage-v4", "10.1.0.0/20")

    # Each project has its own `machines`, `router` and `workers`.
    for user in (demo, tight):
        machines = ensure(user, "network", name="machines")
        router = ensure(user, "router", name="router", external_gateway_info={"network_id": public})
        stateful = {"ipv6_address_mode": "dhcpv6-stateful", "ipv6_ra_mode": "dhcpv6-stateful"}
        for attached in (
            subnet(user, machines, "machines-v4", "10.0.0.0/20"),
            subnet(user, machines, "machines-v6", "fd10::/64", **stateful),
        ):
            query = f"/v2.0/ports?device_id={router}&fixed_ips=subnet_id={attached}"
            if not user.find("neutron", query):
                path = f"/v2.0/routers/{router}/add_router_interface"
                user.call("PUT", "neutron", path, {"subnet_id": attached})
        ensure(user, "security_group", name="workers")


def volumes() -> None:
    admin = Client("admin")
    root = CATALOG["cinder"][1] % {"project_id": admin.project}
    admin.ensure("cinder", f"{root}/types", "volume_type", name="fast")
    quota = {"volumes": 10_000, "snapshots": 10_000, "gigabytes": 1_000_000}
    path = f"{root}/os-quota-sets/{project_id(admin, 'demo')}"
    admin.call("PUT", "cinder", path, {"quota_set": quota})


def backends() -> None:
    """Waits until Cinder's scheduler has heard from each back end. Until then a volume fails."""
    admin = Client("admin")
    path = CATALOG["cinder"][1] % {"project_id": admin.project} + "/scheduler-stats/get_pools"
    deadline = time.monotonic() + PATIENCE
    while len(pools := admin.call("GET", "cinder", path)["pools"]) < len(QUEUES["cinder-volume"]):
        if time.monotonic() > deadline:
            sys.exit(f"Cinder's scheduler knows only these back ends: {pools}")
        time.sleep(0.5)


def balancer() -> None:
    demo = Client("demo")

    def ensure(kind: str, **fields: Any) -> Any:
        made = demo.ensure("octavia", f"/v2/lbaas/{kind}s", kind, **fields)
        for _ in range(PATIENCE * 2):
            state = demo.find("octavia", "/v2/lbaas/loadbalancers", name="api")
            if not state["provisioning_status"].startswith("PENDING"):
                break
            time.sleep(0.5)
        if state["provisioning_status"] != "ACTIVE":
            sys.exit(f"load balancer is {state['provisioning_status']} after adding a {kind}")
        return made["id"]

    subnet = demo.find("neutron", "/v2.0/subnets", name="machines-v4")["id"]
    lb = ensure("loadbalancer", name="api", vip_subnet_id=subnet)
    listener = ensure(
        "listener", name="api-listener", loadbalancer_id=lb, protocol="TCP", protocol_port=6443
    )
    ensure(
        "pool", name="api-pool", listener_id=listener, protocol="TCP", lb_algorithm="ROUND_ROBIN"
    )


def virtual_host(name: str) -> str:
    """Where on the message bus a service listens: each cell has its own place."""
    own = DIR / f"etc/{name.removeprefix('nova-compute-').removeprefix('nova-conductor-')}.conf"
    found = own.exists() and re.search(r"^transport_url = .*/(\w+)$", own.read_text(), re.MULTILINE)
    return found[1] if found else "/"


def healthy(name: str) -> bool:
    secret = SETTINGS["SERVICE_PASSWORD"]
    queues = QUEUES.get(name, [])
    if name.startswith("nova-compute-"):
        queues = ["compute." + name.removeprefix("nova-compute-")]
    try:
        if queues or name == "rabbitmq":
            address, place = f"127.0.0.1:{port('amqp')}", virtual_host(name)
            with amqp.Connection(
                address, "lab", secret, virtual_host=place, read_timeout=10
            ) as bus:
                channel = bus.channel()
                return all(channel.queue_declare(q, passive=True).consumer_count for q in queues)
        if name == "mariadb":
            pymysql.connect(host="127.0.0.1", port=port(name), user="lab", password=secret).close()
        elif name in ("memcached", "epmd"):
            socket.create_connection(("127.0.0.1", port(name)), 10).close()
        else:
            requests.get(url(name.removesuffix("-api")), timeout=10).raise_for_status()
        return True
    except (OSError, amqp.AMQPError, pymysql.Error):
        return False


def alive(pid: str) -> bool:
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def await_(*processes: str) -> None:
    """Takes NAME=PID pairs. On failure, prints the name that is to blame."""
    deadline = time.monotonic() + PATIENCE
    for name, pid in (process.split("=") for process in processes):
        while not healthy(name):
            if not alive(pid) or time.monotonic() > deadline:
                print(name)
                sys.exit(1)
            time.sleep(0.5)


def status(*processes: str) -> None:
    """Takes NAME=PID pairs, where the pid of a stopped process is empty."""
    states = set()
    for name, pid in (process.split("=") for process in processes):
        state = "stopped" if not pid else "ok" if healthy(name) else "unresponsive"
        service = name.removesuffix("-api")
        address = url(service) if service in ("keystone", *CATALOG) else ""
        print(f"{name:24} {state:13} {pid:8} {address}".rstrip())
        states.add(state)
    sys.exit(states != {"ok"})


if __name__ == "__main__":
    steps: tuple[Callable[..., None], ...] = (
        identity,
        zones,
        images,
        compute,
        networks,
        volumes,
        backends,
        balancer,
        await_,
        status,
    )
    {step.__name__.rstrip("_"): step for step in steps}[sys.argv[2]](*sys.argv[3:])
