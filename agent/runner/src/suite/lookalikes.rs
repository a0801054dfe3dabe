//! Punctuation from a Chinese keyboard that leaves a suite valid, but changes what it means.
//!
//! YAML takes a full-width colon or comma, and a curly quote, for ordinary text. A key then becomes
//! a part of a text, or the quotes become a part of a value that is compared letter by letter.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use user_files::{Document, Mistake, child_pointer};

const CASE_KEYS: &str =
    "expected_result|test_steps|preconditions|postconditions|verify|requires|config_overrides";
const STEP_KEYS: &str = "action|checkpoint|skill|inputs|output_as";

/// A key of a case, a step, an assertion or a skill, with a colon that YAML does not take for one.
static SWALLOWED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let keys =
        format!("{CASE_KEYS}|{STEP_KEYS}|type|text|text_contains|className|resourceId|equals|contains");
    Regex::new(&format!(r"(?:^|[\s{{｛,，;；])(?<key>{keys})\s*(?<colon>[：:])"))
        .expect("the pattern is valid")
});

const QUOTES: [char; 12] = ['“', '”', '‘', '’', '＂', '＇', '「', '」', '『', '』', '"', '\''];

/// What is done with a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// A model reads it, and a key on the next line may have become a part of it.
    Prose,
    /// It is compared with what the phone reports, letter by letter.
    Exact,
    /// It is compared in the same way, and is an item of a list.
    ExactListItem,
}

pub(super) fn mistakes_in(file: &Document) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut check = |value: &Value, at: String, used_as: Use| {
        let text = value.as_str().unwrap_or("");
        let fault = fault_of(text, used_as).filter(|_| !file.has_in_quotes(text));
        mistakes.extend(fault.map(|message| Mistake::new(at, message)));
    };
    for key in ["id", "app_package"] {
        check(&file.value["suite"][key], format!("/suite/{key}"), Use::Exact);
    }
    for (value, at) in children(&file.value["defaults"]["config_overrides"], "/defaults/config_overrides") {
        check(value, at, Use::Exact);
    }
    for (case, at) in children(&file.value["test_cases"], "/test_cases") {
        check(&case["id"], child_pointer(&at, "id"), Use::Exact);
        for key in ["title", "preconditions", "test_steps", "expected_result", "postconditions"] {
            check(&case[key], child_pointer(&at, key), Use::Prose);
        }
        for key in ["preconditions", "test_steps", "postconditions"] {
            for (item, at) in children(&case[key], &child_pointer(&at, key)) {
                check(&item["action"], child_pointer(&at, "action"), Use::Prose);
                check(item, at, Use::Prose);
            }
        }
        for (assertion, at) in children(&case["verify"], &child_pointer(&at, "verify")) {
            children(assertion, &at).into_iter().for_each(|(value, at)| check(value, at, Use::Exact));
        }
        for (value, at) in children(&case["config_overrides"], &child_pointer(&at, "config_overrides")) {
            check(value, at, Use::Exact);
        }
        for (model, at) in children(&case["requires"]["models"], &format!("{at}/requires/models")) {
            check(model, at, Use::ExactListItem);
        }
    }
    mistakes
}

/// Returns the items of a list or the values of a map, each with its place.
fn children<'a>(value: &'a Value, at: &str) -> Vec<(&'a Value, String)> {
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).map(|(item, position)| (item, child_pointer(at, position))).collect()
        }
        Value::Object(fields) => fields.iter().map(|(key, field)| (field, child_pointer(at, key))).collect(),
        _ => Vec::new(),
    }
}

fn fault_of(text: &str, used_as: Use) -> Option<String> {
    const WAY_OUT: &str = "If you mean the text as it is, put it in straight quotes";
    let is_a_key_here = |found: &regex::Captures| match used_as {
        // A step may well say "type: hello" or "text：你好".
        Use::Prose => {
            [CASE_KEYS, STEP_KEYS].iter().flat_map(|keys| keys.split('|')).any(|key| key == &found["key"])
        }
        Use::Exact | Use::ExactListItem => {
            &found["colon"] == "：" || found.get_match().as_str().starts_with(['，', '；'])
        }
    };
    if let Some(found) = SWALLOWED_KEY.captures_iter(text).find(is_a_key_here) {
        let cause = if &found["colon"] == "：" {
            "a full-width colon"
        } else {
            "no space after its colon, or a full-width comma before it"
        };
        return Some(format!(
            "`{}` has {cause}, so it became a part of this text; write `{0}: ` with a plain colon and a space. {WAY_OUT}",
            &found["key"]
        ));
    }
    if used_as != Use::Prose
        && text.starts_with(|first: char| !first.is_ascii() && QUOTES.contains(&first))
        && text.ends_with(QUOTES)
    {
        return Some(format!(
            "the quotes around {text} would be a part of the value; use straight quotes. {WAY_OUT}"
        ));
    }
    (used_as == Use::ExactListItem && text.contains(['，', '、'])).then(|| {
        format!("the full-width comma in {text} does not separate two items; use a plain comma. {WAY_OUT}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(case: &str) -> Vec<String> {
        let text = format!("suite: {{id: s}}\ntest_cases:\n- id: c\n  {}\n", case.replace('\n', "\n  "));
        let mistakes = mistakes_in(&Document::parse("suite.yaml".as_ref(), text).unwrap());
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
            assert_eq!(places(case), [expected], "{case}");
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
            assert_eq!(places(case), [""; 0], "{case}");
        }
    }
}
