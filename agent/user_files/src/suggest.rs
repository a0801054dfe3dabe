//! The way out of a misspelling.

/// The nearest of `known` as a question, or all of them if none is near.
pub fn suggest(word: &str, known: &[&str]) -> String {
    let scored =
        known.iter().map(|known| (strsim::jaro_winkler(&word.to_lowercase(), &known.to_lowercase()), known));
    match scored.filter(|(score, _)| *score > 0.8).max_by(|left, right| left.0.total_cmp(&right.0)) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() > 40 => format!("use one of: {}, …", known[..40].join(", ")),
        None => format!("use one of: {}", known.join(", ")),
    }
}
