//! Tests on guests that boot: real OpenStack, cloud-init, kubeadm, kubelets and pods.
//!
//! `make test-guests` runs each one on the guests' network, with a new cluster. A boot takes a
//! minute, so a test is a long story whose steps share their guests. See `docs/testing.md`.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod autoscaler;
mod failed_joins;
mod installation;
mod lab;
mod manual;
mod node_pool;
mod nodes;
mod tutorial;
mod updates;
mod workers;

mod on_guests {
    use crate::lab::Lab;
    use crate::tutorial::Tutorial;
    use crate::{installation, nodes, workers};

    /// One boot, for CI.
    #[test]
    #[ignore = "needs guests: make test-guests GUEST_TESTS=short"]
    fn short() {
        Lab::run(async |lab| {
            let mut tutorial = Tutorial::new(lab);
            let by_hand = tutorial.start_the_operator().await;
            tutorial.give_it_credentials().await;
            let seeds = installation::seed(lab, 1).await;
            installation::install(lab, by_hand).await;
            workers::empty_set(lab).await.remove().await;
            installation::stay_on_the_last_node(lab, &seeds).await;
            installation::uninstall(lab).await;
            installation::remove_seeds(lab, &seeds).await;
        });
    }

    #[test]
    #[ignore = "needs guests: make test-guests"]
    fn tutorial() {
        Lab::run(async |lab| {
            let mut tutorial = Tutorial::new(lab);
            let by_hand = tutorial.start_the_operator().await;
            tutorial.give_it_credentials().await;
            let seeds = installation::seed(lab, 2).await;
            installation::install(lab, by_hand).await;
            installation::drain_its_own_node(lab, &seeds).await;

            tutorial.make_a_pool().await;
            tutorial.scale_it_by_hand().await;
            tutorial.hand_it_to_the_autoscaler().await;
            tutorial.clean_up().await;

            nodes::leave_client_certificates_to_the_operator(lab).await;
            let set = workers::empty_set(lab).await;
            workers::scale_from_zero(lab, &set).await;
            workers::run_a_pod(lab, &set).await;
            workers::reboot_a_killed_guest(lab, &set).await;
            workers::replace_a_killed_guest(lab, &set).await;
            workers::drain_past_a_budget(lab, &set).await;

            installation::uninstall(lab).await;
            seeds.runs(1).await;
            lab.audit().await;
            installation::remove_seeds(lab, &seeds).await;
        });
    }

    #[test]
    #[ignore = "needs guests: make test-guests"]
    fn failed_joins() {
        with_an_operator(crate::failed_joins::are_explained);
    }

    #[test]
    #[ignore = "needs guests: make test-guests"]
    fn updates() {
        with_an_operator(crate::updates::roll_and_rebuild);
    }

    #[test]
    #[ignore = "needs guests: make test-guests"]
    fn node_pool() {
        with_an_operator(crate::node_pool::follows_a_pod);
    }

    /// With the operator that the tutorial starts by hand.
    fn with_an_operator(test: impl AsyncFnOnce(&Lab)) {
        Lab::run(async |lab| {
            let mut tutorial = Tutorial::new(lab);
            let _by_hand = tutorial.start_the_operator().await;
            tutorial.give_it_credentials().await;
            test(lab).await;
        });
    }
}
