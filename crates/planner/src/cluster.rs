//! The cluster, as a plan sees it.

use std::collections::BTreeMap;

use crate::{DaemonSet, Labels, Node, Pod, Storage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster<'a> {
    /// Every pod. Unschedulable ones and the movable ones of departing Nodes are placed, and those
    /// that are bound or nominated take room.
    pub pods: Vec<&'a Pod>,
    /// Every Node, in a pool or not, and one for each Machine that is still to come.
    pub nodes: Vec<Node>,
    pub daemon_sets: Vec<&'a DaemonSet>,
    pub storage: Storage,
    /// The labels of each namespace.
    pub namespaces: BTreeMap<String, Labels>,
}
