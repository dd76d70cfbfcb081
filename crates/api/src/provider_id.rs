//! providerIDs: `<cloud>:///<server>`, or `<cloud>://<region>/<server>` from some cloud controllers.

/// The form that Machines get.
pub fn format(cloud: &str, server_id: &str) -> String {
    format!("{cloud}:///{server_id}")
}

/// The part before `://`.
pub fn cloud(provider_id: &str) -> Option<&str> {
    provider_id.split_once("://").map(|(cloud, _)| cloud)
}

/// The last segment, whatever the form.
pub fn server_id(provider_id: &str) -> Option<&str> {
    provider_id.rsplit('/').next().filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_the_server() {
        for (provider_id, scheme, server) in [
            (
                format("openstack", "a").as_str(),
                Some("openstack"),
                Some("a"),
            ),
            ("openstack://RegionOne/a", Some("openstack"), Some("a")),
            ("a", None, Some("a")),
            ("openstack:///", Some("openstack"), None),
            ("", None, None),
        ] {
            assert_eq!(
                (cloud(provider_id), server_id(provider_id)),
                (scheme, server)
            );
        }
    }
}
