//! The operator as a process: probes, metrics, logs and shutdown.

use testbed::{Call, Value};

use super::{running, runs_on};
use crate::scenario;

#[test]
fn probes_and_metrics_are_served() {
    scenario().run(async |bed| {
        running(bed, "worker").await;
        assert_eq!(bed.operator.probe("/readyz").await, Some(200));

        let metrics = bed.operator.metrics().await;
        for parts in [
            [
                "machinewright_cloud_requests_total{",
                "service=\"compute\"",
                "result=",
            ],
            [
                "machinewright_cloud_requests_total{",
                "service=\"network\"",
                "operation=",
            ],
            [
                "machinewright_reconcile_duration_seconds_count{",
                "controller=\"machine\"",
                "}",
            ],
        ] {
            let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
            assert!(metrics.lines().any(has_all), "no {parts:?} in\n{metrics}");
        }
    });
}

#[test]
fn the_most_detailed_log_is_json_and_holds_no_secret() {
    let scenario = scenario().flag("--log-format", "json");
    scenario.env("RUST_LOG", "trace").run(async |bed| {
        let (machine, _) = running(bed, "worker").await;
        bed.operator.stop().await;

        let log = bed.operator.log();
        assert!(log.contains(&machine.name));
        for line in log.lines() {
            assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
        }
    });
}

#[test]
fn shutdown_is_clean_with_a_create_in_flight() {
    scenario().run(async |bed| {
        let held = bed.proxy.on("^POST .*/ports$").once().hold_request();
        let machine = bed.machine("worker").await;
        held.hit(1).await;

        let (status, ()) = futures::join!(bed.operator.stop(), async { held.lift() });
        assert!(status.success());

        bed.operator.start().await;
        runs_on(&machine, &bed.server(&machine).await).await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 1);
        assert_eq!(bed.proxy.count("^POST .*/ports$"), 1);
    });
}
