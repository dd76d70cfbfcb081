//! "Did you mean" for misspelt keys and names.

use itertools::Itertools;

/// Comparing costs the product of two lengths, and no valid name is longer than this.
const MAX_COMPARED_CHARS: usize = 255;
/// Below this likeness a suggestion confuses more than it helps.
const MIN_LIKENESS: f64 = 0.5;

/// The candidate that `wanted` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let best = by_likeness(wanted, candidates).next();
    best.filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
        .map(|(_, name)| name)
}

/// Up to `count` distinct candidates, the most alike first, however far they are.
pub fn ranked<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    by_likeness(wanted, candidates)
        .map(|(_, name)| name)
        .dedup()
        .take(count)
        .collect()
}

fn by_likeness<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = (f64, &'a str)> {
    let wanted = fold(wanted);
    candidates
        .into_iter()
        .map(|name| {
            (
                strsim::normalized_damerau_levenshtein(&wanted, &fold(name)),
                name,
            )
        })
        .sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)))
}

fn fold(text: &str) -> String {
    text.chars()
        .take(MAX_COMPARED_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_close() {
        let keys = ["flavor", "filter", "keyName"];
        assert_eq!(nearest("flavour", keys), Some("flavor"));
        assert_eq!(nearest("KEY_NAME", keys), Some("keyName"));
        assert_eq!(nearest("versions", keys), None);
    }

    #[test]
    fn ranks_without_repeats() {
        let names = ["gpu", "m1.large", "m1.small", "m1.small"];
        assert_eq!(ranked("m1.smal", names, 2), ["m1.small", "m1.large"]);
    }
}
