//! The controllers by name, and the choice among them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Controller {
    Machine,
    Drain,
    NodeLink,
    MachineSet,
    Rollout,
    /// Annotates MachineSets so that the autoscaler can grow them from zero.
    Capacity,
    /// Follows the image selectors of MachineSets.
    Image,
    HealthCheck,
    NodePool,
    Csr,
    /// Counts cloud resources that have lost their Machine.
    Orphans,
    /// Does nothing unless it is given a Secret.
    CloudNode,
    /// Keeps a copy of the credentials, for deleting Machines whose Secret went first.
    Credentials,
}

impl Controller {
    pub const ALL: &[Self] = &[
        Self::Machine,
        Self::Drain,
        Self::NodeLink,
        Self::MachineSet,
        Self::Rollout,
        Self::Capacity,
        Self::Image,
        Self::HealthCheck,
        Self::NodePool,
        Self::Csr,
        Self::Orphans,
        Self::CloudNode,
        Self::Credentials,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Machine => "machine",
            Self::Drain => "drain",
            Self::NodeLink => "nodelink",
            Self::MachineSet => "machineset",
            Self::Rollout => "rollout",
            Self::Capacity => "capacity",
            Self::Image => "image",
            Self::HealthCheck => "healthcheck",
            Self::NodePool => "nodepool",
            Self::Csr => "csr",
            Self::Orphans => "orphans",
            Self::CloudNode => "cloudnode",
            Self::Credentials => "credentials",
        }
    }

    fn named(name: &str) -> Result<Self, String> {
        let mut all = Self::ALL.iter().copied();
        all.find(|controller| controller.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let known = Self::ALL.iter().map(|known| known.name()).join(", ");
                format!("unknown controller {name:?}: choose among {known}")
            })
    }
}

/// Written `machine,drain`, `all` (or `*`) or `all,-csr`. Exclusions alone start from all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controllers(BTreeSet<Controller>);

impl Controllers {
    pub fn has(&self, controller: Controller) -> bool {
        self.0.contains(&controller)
    }

    pub fn iter(&self) -> impl Iterator<Item = Controller> {
        self.0.iter().copied()
    }
}

impl FromStr for Controllers {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let (mut on, mut off) = (BTreeSet::new(), BTreeSet::new());
        for word in list.split(',').map(str::trim).filter(|w| !w.is_empty()) {
            if word == "*" || word.eq_ignore_ascii_case("all") {
                on.extend(Controller::ALL);
            } else if let Some(name) = word.strip_prefix('-') {
                off.insert(Controller::named(name)?);
            } else {
                on.insert(Controller::named(word)?);
            }
        }
        if on.is_empty() && !off.is_empty() {
            on.extend(Controller::ALL);
        }
        let chosen = &on - &off;
        if chosen.is_empty() {
            return Err("this leaves no controller: name at least one, or `all`".into());
        }
        Ok(Self(chosen))
    }
}

impl fmt::Display for Controllers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().map(Controller::name).format(",").fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_choose_and_exclude() {
        let parse = |list: &str| list.parse::<Controllers>();
        assert_eq!(
            parse("Drain, machine,").unwrap().to_string(),
            "machine,drain"
        );
        assert_eq!(parse("*").unwrap().iter().count(), Controller::ALL.len());
        assert_eq!(parse("-csr"), parse("all,-csr"));
        assert!(!parse("-csr,all").unwrap().has(Controller::Csr));
        assert!(parse("drian").unwrap_err().contains("choose among machine"));
        assert!(parse("").is_err());
        assert!(parse("csr,-csr").is_err());
    }
}
