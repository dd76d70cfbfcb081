use futures::future::join_all;
use futures::{FutureExt, join};
use jiff::Timestamp;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn limiter(rate: u32, concurrency: usize) -> Limiter {
    Limiter::new(&Settings {
        rate,
        concurrency,
        ..Settings::default()
    })
}

fn create(set: &str, began: i64) -> Lane {
    Lane::Create(Priority {
        set: set.into(),
        began: Timestamp::from_second(began).unwrap(),
        machine: "m".into(),
    })
}

async fn permit(limiter: &Limiter) -> Permit {
    limiter
        .acquire("compute", "try", &Lane::Poll)
        .await
        .unwrap()
}

/// How many requests get through in the next second.
async fn throughput(limiter: &Limiter) -> u32 {
    let end = Instant::now() + SECOND;
    let mut count = 0;
    while timeout_at(end, permit(limiter)).await.is_ok() {
        count += 1;
    }
    count
}

#[tokio::test(start_paused = true)]
async fn holds_the_rate_after_a_short_burst() {
    let limiter = limiter(20, 16);
    assert_eq!(throughput(&limiter).await, 26);
    assert_eq!(throughput(&limiter).await, 20);
}

#[tokio::test(start_paused = true)]
async fn holds_the_ceiling_in_flight_for_each_service() {
    let limiter = limiter(1000, 2);
    let (first, _second) = join!(permit(&limiter), permit(&limiter));
    let mut third = Box::pin(permit(&limiter));
    assert!(
        timeout_at(Instant::now() + SECOND, &mut third)
            .await
            .is_err()
    );
    assert!(
        limiter
            .acquire("network", "try", &Lane::Poll)
            .now_or_never()
            .is_some()
    );
    drop(first);
    assert!(third.now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn serves_polls_then_deletions_then_sets_in_turn_oldest_machine_first() {
    let limiter = limiter(20, 1);
    let held = permit(&limiter).await;
    let served = Mutex::new(Vec::new());
    let arrivals = [
        ("big 3", create("big", 3)),
        ("big 1", create("big", 1)),
        ("big 2", create("big", 2)),
        ("small", create("small", 9)),
        ("delete 1", Lane::Delete),
        ("delete 2", Lane::Delete),
        ("poll", Lane::Poll),
    ];
    let requests = join_all(arrivals.iter().map(async |(name, lane)| {
        let _permit = limiter.acquire("compute", "try", lane).await.unwrap();
        served.lock().push(*name);
    }));
    join!(requests, async {
        sleep(SECOND).await;
        drop(held);
    });
    assert_eq!(
        *served.lock(),
        [
            "poll", "delete 1", "big 1", "delete 2", "small", "big 2", "big 3"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_machines_of_a_large_set_finish_first() {
    let limiter = limiter(20, 16);
    let start = Instant::now();
    let finished = join_all((0..200).map(async |machine| {
        for _ in 0..2 {
            let _permit = limiter
                .acquire("network", "try", &create("big", machine))
                .await;
            sleep(SECOND / 100).await;
        }
        start.elapsed()
    }))
    .await;
    assert!(finished[9] < 2 * SECOND, "{:?}", finished[9]);
    assert!(finished[199] > 19 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_gives_up_blocks_nobody() {
    let limiter = limiter(1, 16);
    permit(&limiter).await;
    let impatient = timeout_at(Instant::now() + SECOND / 10, permit(&limiter));
    let (gave_up, served) = join!(impatient, limiter.acquire("compute", "try", &Lane::Delete));
    assert!(gave_up.is_err() && served.is_ok());
}

#[tokio::test(start_paused = true)]
async fn refusals_in_flight_together_halve_the_rate_once_and_it_recovers() {
    let limiter = limiter(20, 16);
    for permit in join_all((0..4).map(|_| permit(&limiter))).await {
        permit.throttled(None);
    }
    sleep(SECOND).await;
    assert_eq!(throughput(&limiter).await, 11);
    sleep(10 * SECOND).await;
    throughput(&limiter).await;
    assert_eq!(throughput(&limiter).await, 20);
}

#[tokio::test(start_paused = true)]
async fn sits_out_a_short_retry_after() {
    let limiter = limiter(20, 16);
    let start = Instant::now();
    permit(&limiter).await.throttled(Some(2 * SECOND));
    permit(&limiter).await;
    assert_eq!(start.elapsed(), 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_long_pause_fails_queued_and_new_requests_at_once() {
    let limiter = limiter(20, 1);
    let start = Instant::now();
    let held = permit(&limiter).await;
    let queued = join_all((0..3).map(|_| limiter.acquire("compute", "try", &Lane::Delete)));
    let (mut results, _) = join!(queued, async { held.throttled(Some(30 * SECOND)) });
    results.push(limiter.acquire("compute", "try", &Lane::Poll).await);
    for result in results {
        let error = result.err().unwrap();
        assert_eq!(
            (error.class, error.retry_after),
            (Class::Throttled, Some(30 * SECOND))
        );
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    sleep(30 * SECOND).await;
    permit(&limiter).await;
}

#[tokio::test(start_paused = true)]
async fn an_absurd_retry_after_is_capped() {
    let limiter = limiter(20, 1);
    assert_eq!(
        permit(&limiter).await.throttled(Some(Duration::MAX)),
        900 * SECOND
    );
}

#[tokio::test(start_paused = true)]
async fn the_pause_grows_until_a_request_is_served() {
    let limiter = limiter(20, 16);
    let mut pauses = Vec::new();
    for _ in 0..7 {
        let pause = permit(&limiter).await.throttled(None);
        pauses.push(pause.as_secs());
        sleep(pause).await;
    }
    assert_eq!(pauses, [1, 2, 4, 8, 16, 30, 30]);
    permit(&limiter).await.served();
    assert_eq!(permit(&limiter).await.throttled(None), SECOND);
}

/// Has a service with so many workers make 100 ports, each followed by a quick request. Gives the
/// latency of each port, and the time for all.
async fn burst(limiter: &Limiter, workers: usize, each: Duration) -> (Vec<Duration>, Duration) {
    let (workers, start) = (tokio::sync::Semaphore::new(workers), Instant::now());
    let latencies = join_all((0..100).map(async |machine| {
        let lane = create("big", machine);
        let permit = limiter.acquire("network", "create", &lane).await.unwrap();
        let sent = Instant::now();
        let worker = workers.acquire().await;
        sleep(each).await;
        drop(worker);
        permit.served();
        let took = sent.elapsed();
        limiter
            .acquire("network", "tag", &lane)
            .await
            .unwrap()
            .served();
        took
    }));
    (latencies.await, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn a_service_that_does_one_thing_at_a_time_is_kept_busy_and_never_times_out() {
    let timeout = Settings::default().timeout;
    for seconds in [1, 4, 10, 14] {
        let limiter = limiter(20, 16);
        burst(&limiter, 100, SECOND).await;
        sleep(2 * timeout).await;
        let (latencies, all) = burst(&limiter, 1, seconds * SECOND).await;
        assert!(
            latencies.iter().all(|took| *took < timeout),
            "{latencies:?}"
        );
        assert!(all < (100 * seconds + 1) * SECOND, "{seconds}: {all:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_turns_slow_gets_fewer_at_once() {
    let limiter = limiter(20, 16);
    burst(&limiter, 100, SECOND).await;
    let (latencies, _) = burst(&limiter, 1, 5 * SECOND).await;
    assert!(latencies[15] > 60 * SECOND, "{latencies:?}");
    assert!(
        latencies[40..].iter().all(|took| *took <= 35 * SECOND),
        "{latencies:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_healthy_service_loses_at_most_two_round_trips() {
    for each in [SECOND / 100, SECOND / 5, SECOND, 5 * SECOND] {
        let (_, all) = burst(&limiter(20, 16), 100, each).await;
        // What the rate alone allows, or the ceiling alone.
        let unhindered = (10 * SECOND).max(7 * each);
        assert!(all <= unhindered + 2 * each, "{each:?}: {all:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_hangs_stops_no_other() {
    let limiter = limiter(1000, 16);
    let _hanging = join_all([(); 4].map(|()| permit(&limiter))).await;
    let mut queued = Box::pin(permit(&limiter));
    let soon = || Instant::now() + SECOND;
    assert!(timeout_at(soon(), &mut queued).await.is_err());
    let lane = create("workers", 0);
    let other = limiter.acquire("compute", "create", &lane);
    assert!(timeout_at(soon(), other).await.is_ok());
}
