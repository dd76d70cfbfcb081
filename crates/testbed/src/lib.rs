//! A real control plane, simulated guests and a fault proxy, for tests and the demo.
