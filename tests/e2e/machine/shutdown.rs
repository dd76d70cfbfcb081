//! A shutdown in the middle of a Machine's creation.

use testbed::Call;

use super::runs_on;
use crate::scenario;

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
