"""Octavia's no-op network driver, except that subnets and VIP ports are Neutron's."""

from typing import Any

from octavia.network import data_models
from octavia.network.drivers.neutron import allowed_address_pairs
from octavia.network.drivers.noop_driver import driver as noop


class Network(noop.NoopNetworkDriver):
    def __init__(self) -> None:
        super().__init__()
        self.neutron = allowed_address_pairs.AllowedAddressPairsDriver()

    def get_network(self, network_id: str, context: Any = None) -> Any:
        return self.neutron.get_network(network_id, context)

    def get_subnet(self, subnet_id: str, context: Any = None) -> Any:
        return self.neutron.get_subnet(subnet_id, context)

    def plug_fixed_ip(self, port_id: str, subnet_id: str, ip_address: str | None = None) -> Any:
        # The no-op driver invents a network, whose look-up would put every member in ERROR.
        return data_models.Port(id=port_id, network_id=self.get_subnet(subnet_id).network_id)

    def allocate_vip(self, loadbalancer: Any) -> Any:
        return self.neutron.allocate_vip(loadbalancer)

    def deallocate_vip(self, vip: Any) -> None:
        self.neutron.deallocate_vip(vip)
