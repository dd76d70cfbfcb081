//! Label values and selectors.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector};

const LONGEST_VALUE: usize = 63;

/// Makes any text, such as a flavor's name, a valid label value. A valid one is left as it is.
pub fn value(text: &str) -> String {
    let edge = |c: char| !c.is_ascii_alphanumeric();
    let value: String = text
        .trim_start_matches(edge)
        .chars()
        .map(|c| {
            if edge(c) && !matches!(c, '_' | '.') {
                '-'
            } else {
                c
            }
        })
        .take(LONGEST_VALUE)
        .collect();
    value.trim_end_matches(edge).to_owned()
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "spec.selector.matchExpressions[{0}] needs the operator In or NotIn with values, or Exists or DoesNotExist without"
)]
pub struct InvalidSelector(usize);

/// A selector that matches through `kube::core::SelectorExt`, and prints sorted by key.
pub fn selector(written: &LabelSelector) -> Result<Selector, InvalidSelector> {
    let mut expressions = Vec::new();
    for (key, value) in written.match_labels.iter().flatten() {
        expressions.push((key, Expression::Equal(key.clone(), value.clone())));
    }
    for (index, requirement) in written.match_expressions.iter().flatten().enumerate() {
        let has_values = requirement.values.iter().flatten().next().is_some();
        let expression = Expression::try_from(requirement.clone())
            .ok()
            .filter(|it| has_values == matches!(it, Expression::In(..) | Expression::NotIn(..)))
            .ok_or(InvalidSelector(index))?;
        expressions.push((&requirement.key, expression));
    }
    let sorted = expressions.into_iter().sorted_by_key(|(key, _)| *key);
    Ok(sorted.map(|(_, expression)| expression).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn any_text_becomes_a_label_value() {
        let long = format!("{}-b", "a".repeat(62));
        for (text, expected) in [
            ("m1.small_x-2", "m1.small_x-2"),
            ("(2 vCPU, 8 GB)", "2-vCPU--8-GB"),
            ("zóna", "z-na"),
            ("東京", ""),
            (&long, &"a".repeat(62)),
        ] {
            assert_eq!(value(text), expected);
        }
    }

    fn printed(written: Value) -> Result<String, InvalidSelector> {
        selector(&serde_json::from_value(written).unwrap()).map(|it| it.to_string())
    }

    #[test]
    fn a_selector_prints_sorted_by_key() {
        let written = json!({
            "matchLabels": { "z": "1" },
            "matchExpressions": [{ "key": "c", "operator": "In", "values": ["e", "d"] }],
        });
        assert_eq!(printed(written).unwrap(), "c in (d,e),z=1");
    }

    #[test]
    fn a_requirement_must_fit_its_operator() {
        for (operator, values) in [
            ("NotIn", json!([])),
            ("Exists", json!(["a"])),
            ("Near", json!([])),
        ] {
            let requirement = json!({ "key": "k", "operator": operator, "values": values });
            assert_eq!(
                printed(json!({ "matchExpressions": [requirement] })),
                Err(InvalidSelector(0))
            );
        }
    }
}
