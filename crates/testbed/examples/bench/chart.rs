//! Machines ready over time, as SVG.

use itertools::Itertools;

use crate::Work;
use crate::report::Run;

const LEFT: f64 = 56.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 48.0;
const BOTTOM: f64 = 280.0;

pub(crate) fn draw(work: Work, runs: &[Run]) -> String {
    let seconds = ticks(runs.iter().map(Run::finish).fold(1.0, f64::max));
    let counts = ticks(work.machines as f64);
    let share = |value: f64, ticks: &[f64]| value / ticks[ticks.len() - 1];
    let x = |time| (LEFT + share(time, &seconds) * (RIGHT - LEFT)).round();
    let y = |count| (BOTTOM - share(count, &counts) * (BOTTOM - TOP)).round();

    let (boot, cloud) = (work.boot.as_secs(), crate::cloud_name());
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 316" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="720" height="316" fill="white"/>"#.to_owned(),
        format!(r#"<text x="{LEFT}" y="26" font-size="15">Machines with a providerID: {boot} s boots on {cloud}</text>"#),
    ];
    for &count in &counts {
        let (y, end) = (y(count), LEFT - 8.0);
        parts.extend([
            format!(r#"<path d="M{LEFT} {y}H{RIGHT}" stroke="gainsboro"/>"#),
            format!(r#"<text x="{end}" y="{y}" dy="4" text-anchor="end">{count}</text>"#),
        ]);
    }
    parts.extend(seconds.iter().map(|&time| {
        let x = x(time);
        format!(r#"<text x="{x}" y="{BOTTOM}" dy="20" text-anchor="middle">{time} s</text>"#)
    }));
    for (run, line) in runs.iter().rev().zip(1..) {
        let (colour, dashes) = match run.contestant {
            "Floor" => ("dimgray", "4 3"),
            "Peer" => ("chocolate", "none"),
            _ => ("royalblue", "none"),
        };
        let stroke = format!(
            r#"fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}""#
        );
        let points = run.ready.iter().zip(1..);
        let points = points.map(|(time, count)| (x(*time), y(f64::from(count))));
        let steps = points.dedup().map(|(x, y)| format!("H{x}V{y}")).join("");
        let (key_x, key_y) = (RIGHT - 180.0, BOTTOM - 18.0 * f64::from(line));
        let (name, finish) = (run.contestant, run.finish());
        parts.extend([
            format!(r#"<path d="M{LEFT} {BOTTOM}{steps}" {stroke}/>"#),
            format!(r#"<path d="M{key_x} {key_y}h20" {stroke}/>"#),
            format!(r#"<text x="{key_x}" y="{key_y}" dx="28" dy="4">{name}: {finish:.0} s</text>"#),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}

/// Round numbers from zero to at least `most`.
fn ticks(most: f64) -> Vec<f64> {
    let mut steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10_f64.powi(power)));
    let step = steps.find(|step| most / step <= 8.0).expect("a step");
    let all = (0..).map(|n| f64::from(n) * step);
    all.take_while_inclusive(|tick| *tick < most).collect()
}
