//! Machines and Nodes on CloudStack.
