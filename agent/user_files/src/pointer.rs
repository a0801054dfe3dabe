//! JSON pointers (RFC 6901), which name one value inside a document.

/// Returns the pointer to `key` in the object or list at `parent`. Any `/` or `~` in the key is escaped.
pub fn child_pointer(parent: &str, key: impl ToString) -> String {
    format!("{parent}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

/// Splits a pointer into its unescaped keys and list positions.
pub(crate) fn segments(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~"))
}

/// Returns whether `inner` is the same value as `outer`, or is anywhere inside it.
pub(crate) fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Converts `/test_cases/0/id` to `test_cases[0].id`.
pub(crate) fn to_dotted_path(pointer: &str) -> String {
    let mut path = String::new();
    for segment in segments(pointer) {
        if segment.parse::<usize>().is_ok() {
            path.push_str(&format!("[{segment}]"));
            continue;
        }
        if !path.is_empty() {
            path.push('.');
        }
        path.push_str(&segment);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(keys: &[&str], expected_pointer: &str, expected_path: &str) {
        let pointer = keys.iter().fold(String::new(), |parent, key| child_pointer(&parent, key));
        assert_eq!(pointer, expected_pointer);
        assert_eq!(segments(&pointer).collect::<Vec<_>>(), keys);
        assert_eq!(to_dotted_path(&pointer), expected_path);
    }

    #[test]
    fn keys_are_escaped_in_a_pointer_and_shown_as_written() {
        check(&[], "", "");
        check(&["test_cases", "0", "id"], "/test_cases/0/id", "test_cases[0].id");
        check(&["0", "名称"], "/0/名称", "[0].名称");
        check(&["a/b", "~1"], "/a~1b/~01", "a/b.~1");
        check(&[".hidden"], "/.hidden", ".hidden");
    }
}
