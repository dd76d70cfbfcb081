//! Readings that the operator has no say in: the kernel's and the API server's.

use std::time::Duration;

use regex::Regex;
use testbed::Bed;

fn proc_file(path: &str) -> String {
    std::fs::read_to_string(format!("/proc/{path}")).expect("Linux's /proc")
}

fn word<T: std::str::FromStr>(text: &str, index: usize) -> T {
    let word = text.split_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).expect("a number")
}

pub(crate) fn load_average() -> f64 {
    word(&proc_file("loadavg"), 0)
}

/// User and system time, which the kernel gives in hundredths of a second.
pub(crate) fn cpu_time(process: u32) -> Duration {
    let stat = proc_file(&format!("{process}/stat"));
    let (_, fields) = stat.rsplit_once(')').expect("a command's name");
    Duration::from_millis(10 * (word::<u64>(fields, 11) + word::<u64>(fields, 12)))
}

/// The largest resident size so far, the program's own text included.
pub(crate) fn peak_mib(process: u32) -> f64 {
    let status = proc_file(&format!("{process}/status"));
    let (_, rest) = status.split_once("VmHWM:").expect("a peak");
    word::<f64>(rest, 0) / 1024.0
}

/// Writes so far to resources that match a pattern, refused ones included. What the kubelets
/// write is left out.
pub(crate) async fn kubernetes_writes(bed: &Bed, resources: &str) -> usize {
    let regex = |pattern: &str| Regex::new(pattern).expect("a regular expression");
    let verbs = "POST|PUT|PATCH|APPLY|DELETE";
    let writes = regex(&format!(
        r#"^apiserver_request_total\{{.*,resource="({resources})".*verb="({verbs})""#
    ));
    let kubelets = regex(r#"resource="nodes".*(subresource="status"|verb="POST")"#);
    let request = http::Request::get("/metrics").body(Vec::new());
    let client = bed.cluster.client();
    let metrics = client.request_text(request.expect("a request")).await;
    let metrics = metrics.expect("the API server's metrics");
    let lines = metrics.lines();
    let counted = lines.filter(|line| writes.is_match(line) && !kubelets.is_match(line));
    counted.map(|line| word::<f64>(line, 1) as usize).sum()
}

/// The sum of the series whose lines start with `prefix`.
pub(crate) fn sum_of(metrics: &str, prefix: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(prefix));
    lines.map(|line| word::<f64>(line, 1)).sum()
}
