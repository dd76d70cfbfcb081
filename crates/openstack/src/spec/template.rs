//! `.MachineSpec` in user-data templates: the spec under Go's field names.

use bootstrap::{ToValue, Value, record};

use super::{
    AddressPair, BlockDevice, Fallback, Filter, FixedIp, GroupPolicy, ImageSelector, Network, Pool,
    Port, RootVolume, SecretReference, SecurityGroup, Spec, Storage, StorageType, Subnet,
    VolumeOptions,
};

/// Makes `Type` the Go struct with these fields, each read from `value`.
macro_rules! go_structs {
    ($($type:ident($value:ident) { $($fields:tt)* })*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                let $value = self;
                record! { $($fields)* }
            }
        }
    )*};
}

go_structs! {
    Spec(spec) {
        Kind: spec.kind,
        APIVersion: spec.api_version,
        CloudsSecret: spec.clouds_secret,
        CloudName: spec.cloud_name,
        Flavor: spec.flavor,
        Image: spec.image,
        ImageOwner: spec.image_owner,
        ImageSelector: spec.image_selector,
        KeyName: spec.key_name,
        SshUserName: spec.ssh_user_name,
        Networks: spec.networks,
        Ports: spec.ports,
        FloatingIP: spec.floating_ip,
        AvailabilityZone: spec.availability_zone,
        SecurityGroups: spec.security_groups,
        UserDataSecret: spec.user_data_secret,
        Trunk: spec.trunk,
        Tags: spec.tags,
        ServerMetadata: spec.server_metadata,
        ConfigDrive: spec.config_drive,
        RootVolume: spec.root_volume,
        AdditionalBlockDevices: spec.additional_block_devices,
        ServerGroupID: spec.server_group_id,
        ServerGroupName: spec.server_group_name,
        PrimarySubnet: spec.primary_subnet,
        FloatingIPNetwork: spec.floating_ip_network,
        LoadBalancerPools: spec.load_balancer_pools,
        ServerGroupPolicy: spec.server_group_policy.map_or("", GroupPolicy::as_str),
        Fallbacks: spec.fallbacks,
    }
    ImageSelector(selector) {
        Name: selector.name,
        Tags: selector.tags,
        Properties: selector.properties,
        Owner: selector.owner,
        MinAge: selector.min_age,
        ID: selector.id,
    }
    SecretReference(secret) { Name: secret.name, Namespace: secret.namespace }
    Network(network) {
        UUID: network.uuid,
        FixedIp: network.fixed_ip,
        Filter: network.filter,
        Subnets: network.subnets,
        NoAllowedAddressPairs: network.no_allowed_address_pairs,
        PortTags: network.port_tags,
        VNICType: network.vnic_type,
        Profile: network.profile,
        PortSecurity: network.port_security,
    }
    Subnet(subnet) {
        UUID: subnet.uuid,
        Filter: subnet.filter,
        PortTags: subnet.port_tags,
        PortSecurity: subnet.port_security,
    }
    SecurityGroup(group) { UUID: group.uuid, Name: group.name, Filter: group.filter }
    Filter(filter) {
        ID: filter.id,
        Name: filter.name,
        Description: filter.description,
        NetworkID: filter.network_id,
        TenantID: filter.tenant_id,
        ProjectID: filter.project_id,
        IPVersion: filter.ip_version,
        GatewayIP: filter.gateway_ip,
        CIDR: filter.cidr,
        IPv6AddressMode: filter.ipv6_address_mode,
        IPv6RAMode: filter.ipv6_ra_mode,
        SubnetPoolID: filter.subnetpool_id,
        Tags: filter.tags,
        TagsAny: filter.tags_any,
        NotTags: filter.not_tags,
        NotTagsAny: filter.not_tags_any,
        Status: filter.status,
        AdminStateUp: filter.admin_state_up,
        Shared: filter.shared,
        EnableDhcp: filter.enable_dhcp,
        Limit: filter.limit,
        Marker: filter.marker,
        SortKey: filter.sort_key,
        SortDir: filter.sort_dir,
    }
    Port(port) {
        NetworkID: port.network_id,
        NameSuffix: port.name_suffix,
        Description: port.description,
        AdminStateUp: port.admin_state_up,
        MACAddress: port.mac_address,
        FixedIPs: port.fixed_ips,
        TenantID: port.tenant_id,
        ProjectID: port.project_id,
        SecurityGroups: port.security_groups,
        AllowedAddressPairs: port.allowed_address_pairs,
        Tags: port.tags,
        VNICType: port.vnic_type,
        Profile: port.profile,
        PortSecurity: port.port_security,
        Trunk: port.trunk,
        HostID: port.host_id,
    }
    FixedIp(fixed) { SubnetID: fixed.subnet_id, IPAddress: fixed.ip_address }
    AddressPair(pair) { IPAddress: pair.ip_address, MACAddress: pair.mac_address }
    RootVolume(root) {
        SourceUUID: root.source_uuid,
        VolumeType: root.volume_type,
        Size: root.disk_size,
        Zone: root.availability_zone,
        SourceType: root.source_type,
        DeviceType: root.device_type,
    }
    BlockDevice(device) { Name: device.name, SizeGiB: device.size_gib, Storage: device.storage }
    Storage(storage) {
        Type: match storage.kind {
            Some(StorageType::Volume) => "Volume",
            Some(StorageType::Local) => "Local",
            None => "",
        },
        Volume: storage.volume,
    }
    VolumeOptions(volume) { Type: volume.volume_type, AvailabilityZone: volume.availability_zone }
    Pool(pool) {
        Name: pool.name,
        ID: pool.id,
        ProtocolPort: pool.protocol_port,
        Network: pool.network,
        Weight: pool.weight,
        DrainTimeout: pool.drain_timeout,
    }
    Fallback(fallback) { AvailabilityZone: fallback.availability_zone, Flavor: fallback.flavor }
}
