//! Punctuation from a Chinese keyboard that leaves a suite valid, but changes what it means.
//!
//! YAML takes a full-width colon or comma, and a curly quote, for ordinary text. A key then becomes
//! a part of a text, or the quotes become a part of a value that is compared letter by letter.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use user_files::{Document, DocumentMistake, child_pointer};

const CASE_KEYS: &str =
    "expected_result|test_steps|preconditions|postconditions|verify|requires|config_overrides";
const STEP_KEYS: &str = "action|checkpoint|skill|inputs|output_as";

/// Matches a key of a case, a step, an assertion or a skill, with a colon that YAML does not take for one.
static KEY_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let keys =
        format!("{CASE_KEYS}|{STEP_KEYS}|type|text|text_contains|className|resourceId|equals|contains");
    Regex::new(&format!(r"(?:^|[\s{{｛,，;；])(?<key>{keys})\s*(?<colon>[：:])"))
        .expect("the pattern is valid")
});

const QUOTES: [char; 12] = ['“', '”', '‘', '’', '＂', '＇', '「', '」', '『', '』', '"', '\''];

/// How a value is used, which decides which punctuation is a mistake in it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueUse {
    /// A model reads the value. Only a key that has become a part of it is a mistake.
    Prose,
    /// The value is compared with what the phone reports, letter by letter.
    Exact,
    /// The value is compared letter by letter, and is an item of a list.
    ExactListItem,
}

/// Returns a mistake for each value whose punctuation changes its meaning, unless the value is in straight quotes.
pub(super) fn find_mistakes(file: &Document) -> Vec<DocumentMistake> {
    let mut mistakes = Vec::new();
    let mut check = |value: &Value, at: String, used_as: ValueUse| {
        let text = value.as_str().unwrap_or("");
        if let Some(message) = describe_mistake(text, used_as)
            && !file.has_in_quotes(text)
        {
            mistakes.push(DocumentMistake::new(at, message));
        }
    };
    for key in ["id", "app_package"] {
        check(&file.value["suite"][key], format!("/suite/{key}"), ValueUse::Exact);
    }
    for (value, at) in children(&file.value["defaults"]["config_overrides"], "/defaults/config_overrides") {
        check(value, at, ValueUse::Exact);
    }
    for (case, at) in children(&file.value["test_cases"], "/test_cases") {
        check(&case["id"], child_pointer(&at, "id"), ValueUse::Exact);
        for key in ["title", "preconditions", "test_steps", "expected_result", "postconditions"] {
            check(&case[key], child_pointer(&at, key), ValueUse::Prose);
        }
        for key in ["preconditions", "test_steps", "postconditions"] {
            for (item, at) in children(&case[key], &child_pointer(&at, key)) {
                check(&item["action"], child_pointer(&at, "action"), ValueUse::Prose);
                check(item, at, ValueUse::Prose);
            }
        }
        for (assertion, at) in children(&case["verify"], &child_pointer(&at, "verify")) {
            for (value, at) in children(assertion, &at) {
                check(value, at, ValueUse::Exact);
            }
        }
        for (value, at) in children(&case["config_overrides"], &child_pointer(&at, "config_overrides")) {
            check(value, at, ValueUse::Exact);
        }
        for (model, at) in children(&case["requires"]["models"], &format!("{at}/requires/models")) {
            check(model, at, ValueUse::ExactListItem);
        }
    }
    mistakes
}

/// Returns the items of a list or the values of a map, each with its JSON pointer.
fn children<'a>(value: &'a Value, at: &str) -> Vec<(&'a Value, String)> {
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).map(|(item, position)| (item, child_pointer(at, position))).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (field, child_pointer(at, key))).collect(),
        _ => Vec::new(),
    }
}

fn describe_mistake(text: &str, used_as: ValueUse) -> Option<String> {
    const QUOTING_ADVICE: &str = "If you mean the text as it is, put it in straight quotes";
    let is_meant_as_key = |found: &regex::Captures| match used_as {
        // A step may well say "type: hello" or "text：你好".
        ValueUse::Prose => {
            [CASE_KEYS, STEP_KEYS].iter().flat_map(|keys| keys.split('|')).any(|key| key == &found["key"])
        }
        ValueUse::Exact | ValueUse::ExactListItem => {
            &found["colon"] == "：" || found.get_match().as_str().starts_with(['，', '；'])
        }
    };
    if let Some(found) = KEY_IN_TEXT.captures_iter(text).find(is_meant_as_key) {
        let cause = if &found["colon"] == "：" {
            "a full-width colon"
        } else {
            "no space after its colon, or a full-width comma before it"
        };
        return Some(format!(
            "`{}` has {cause}, so it became a part of this text; write `{0}: ` with a plain colon and a space. {QUOTING_ADVICE}",
            &found["key"]
        ));
    }
    if used_as != ValueUse::Prose
        && text.starts_with(|first: char| !first.is_ascii() && QUOTES.contains(&first))
        && text.ends_with(QUOTES)
    {
        return Some(format!(
            "the quotes around {text} would be a part of the value; use straight quotes. {QUOTING_ADVICE}"
        ));
    }
    if used_as == ValueUse::ExactListItem && text.contains(['，', '、']) {
        return Some(format!(
            "the full-width comma in {text} does not separate two items; use a plain comma. {QUOTING_ADVICE}"
        ));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointers_of_mistakes(case: &str) -> Vec<String> {
        let text = format!("suite: {{id: s}}\ntest_cases:\n- id: c\n  {}\n", case.replace('\n', "\n  "));
        let mistakes = find_mistakes(&Document::parse("suite.yaml".as_ref(), text).unwrap());
        mistakes.into_iter().map(|mistake| mistake.pointer.replace("/test_cases/0/", "")).collect()
    }

    #[test]
    fn punctuation_that_changes_the_meaning_is_named() {
        for (case, expected) in [
            ("test_steps:\n- action：打开\n  checkpoint：有“满减”", "test_steps/0"),
            ("test_steps:\n- action:打开\n  checkpoint:有“满减”", "test_steps/0"),
            ("test_steps:\n- {action: 打开，checkpoint：有“满减”}", "test_steps/0/action"),
            ("preconditions:\n- skill：create_order", "preconditions/0"),
            ("verify:\n- {type: text_absent, text: “支付失败”}", "verify/0/text"),
            ("verify:\n- {type: element_absent, text: 登录，className：Button}", "verify/0/text"),
            ("verify:\n- {type: text_absent, text: 「失败」}", "verify/0/text"),
            ("verify:\n- {type: text_absent, text: “失败\"}", "verify/0/text"),
            ("expected_result: 成功\n  verify：[]", "expected_result"),
            ("test_steps:\n- 打开\n  expected_result：成功", "test_steps/0"),
            ("requires: {models: [Mate 60，Pura 70]}", "requires/models/0"),
        ] {
            assert_eq!(pointers_of_mistakes(case), [expected], "{case}");
        }
    }

    #[test]
    fn the_same_punctuation_in_prose_or_in_straight_quotes_is_left_alone() {
        for case in [
            "test_steps:\n- 注意：点击“登录”，然后等待",
            "test_steps:\n- {action: “设置”, checkpoint: “蓝牙”}",
            "test_steps:\n- \"action：这是原文\"",
            "expected_result: “下单成功”",
            "verify:\n- {type: text_present, text: 合计：¥49}",
            "verify:\n- {type: text_present, text: \"“名言”\"}",
        ] {
            assert_eq!(pointers_of_mistakes(case), [""; 0], "{case}");
        }
    }
}
