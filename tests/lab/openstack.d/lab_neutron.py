"""An ML2 mechanism that binds any port on any host and wires nothing."""

from typing import Any

from neutron.services.trunk.drivers import base as trunk
from neutron_lib.plugins.ml2 import api

VIF_TYPE = "other"


class Trunks(trunk.DriverBase):
    """Like Open vSwitch, refuses to add or remove the trunk of a bound port."""

    is_loaded = True


class Mechanism(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        self.trunks = Trunks("lab", (VIF_TYPE,), ("vlan",), can_trunk_bound_port=False)

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0]
        context.set_binding(segment["id"], VIF_TYPE, {"port_filter": True}, status="ACTIVE")
