//! Hints for a misspelt name.

/// A name is suggested only if its Jaro-Winkler similarity, which runs from 0 to 1, is above this.
const MIN_SIMILARITY: f64 = 0.8;
const MAX_LISTED_NAMES: usize = 40;

/// Returns a hint for a `word` that is not among the `known` names.
///
/// The hint asks whether the most similar name was meant, ignoring case. If no name is similar, it lists
/// them.
pub fn suggest(word: &str, known: &[&str]) -> String {
    match most_similar(word, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() > MAX_LISTED_NAMES => {
            format!("use one of: {}, …", known[..MAX_LISTED_NAMES].join(", "))
        }
        None => format!("use one of: {}", known.join(", ")),
    }
}

fn most_similar<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), *name));
    let (similarity, name) = scored.max_by(|left, right| left.0.total_cmp(&right.0))?;
    (similarity > MIN_SIMILARITY).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(word: &str, known: &[&str], expected: &str) {
        assert_eq!(suggest(word, known), expected);
    }

    #[test]
    fn the_most_similar_name_is_suggested() {
        check("timout", &["title", "timeout", "time_zone"], "did you mean `timeout`?");
        check("MODEL", &["model", "mode"], "did you mean `model`?");
        check("登录失畋", &["登录失败", "结算"], "did you mean `登录失败`?");
    }

    #[test]
    fn at_most_forty_names_are_listed_if_none_is_similar() {
        check("xyz", &[], "there are none");
        check("", &["id", "title"], "use one of: id, title");
        let forty = ["a"; 40].join(", ");
        check("xyz", &["a"; 40], &format!("use one of: {forty}"));
        check("xyz", &["a"; 41], &format!("use one of: {forty}, …"));
    }
}
