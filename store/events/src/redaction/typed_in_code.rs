//! Finds the texts that an agent types if it acts by writing Python.

use std::sync::LazyLock;

use regex::Regex;

use crate::Json;

/// Matches a call such as `input_text("abc", 3)` or `type(text='abc', index=3)`.
static TYPING_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?:input_text|type_text|type)\( *(?:text *= *)?(?:"([^"\n]+)"|'([^'\n]+)')(?: *, *(?:index *= *)?([0-9]+))?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns each text that the argument `code` of a tool call types, with the index of its field if the code gives one.
pub(super) fn typed_in_code(args: &Json) -> Vec<(String, Option<u64>)> {
    if !args.as_str().starts_with(r#"{"code":"#) {
        return Vec::new();
    }
    let args = args.to_value();
    let calls = TYPING_CALL.captures_iter(args["code"].as_str().unwrap_or(""));
    let typed = calls.filter_map(|call| {
        let index = call.get(3).and_then(|index| index.as_str().parse().ok());
        Some((call.get(1).or(call.get(2))?.as_str().to_owned(), index))
    });
    typed.collect()
}
