//! Reads the words before and after a quote in a checkpoint, to learn what the checkpoint says about the
//! quote.

use std::sync::LazyLock;

use regex::Regex;

use super::parse::SearchScope;
use crate::texts::regex;

/// Words for a thing that has a text, as in `no "Error" message`. They do not change what a clause says.
const NOUNS: &str = "text|message|error|warning|toast|dialog|pop-?up|banner|button|label|title|item|words?|page|tab|文字|文案|提示|按钮|标题|字样|弹[窗框]|的提示|页面?";

fn with_nouns(pattern: &str) -> Regex {
    regex(&pattern.replace("{NOUNS}", NOUNS))
}

/// Matches words before a quote that deny it, such as `does not show`.
static DENIAL_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    with_nouns(concat!(
        r"(?i)(?:(?-u:\b)(?:(?:is|are|has|have|shows?|displays?|contains?|should be)\s+)?(?:no|without|neither)",
        r"|(?:(?-u:\b)(?:do|does|should|must|will|can)\s*)?(?:(?-u:\b)(?:not|never|no longer)|n['’]t)\s+",
        r"(?:show|display|contain|include|list|have|has|say|read|see|mention)s?",
        r"|(?:不(?:[再会能得要该可]|应[该当]?|可以|允许)?|未|没有?)再?(?:显示|出现|包含|含有?|存在|弹出|提示|展示|看到|有)|没有|无|[看找]不到)",
        r"(?:\s*(?:any|an?|the|more|named|called|saying|任何|{NOUNS}))*\s*$"
    ))
});
/// Matches words after a quote that deny it, such as `is gone`. A group captures the place, if one is named.
static DENIAL_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    with_nouns(concat!(
        r"(?i)^\s*(?:{NOUNS})?\s*(?:(?:(?:is|are|should|must|does|do|will)\s*(?:not|n['’]t|never)|(?:is |are )?no longer)\s+(?:be\s+)?",
        r"(?:shown|displayed|visible|there|present|listed|appears?|exists?|(?<within>[io]n the [\w ]+))",
        r"|(?:is|are|was|has|have|should be)\s+(?:gone|absent|hidden|disappeared|(?:been\s+)?(?:removed|deleted|dismissed))|disappears?",
        r"|(?:已经?|应该?)?被?(?<from>从\w+?)?被?(?:消失|不见|(?:不再?|不应该?|未|没有)(?:显示|出现|存在|可见)|移[除出]|删除|隐藏)了?",
        r"|已?不在(?<in>\w+))",
        r"(?<place>\s+(?:on|in|from|to|at) [\w ]+|在\w+)?(?:\s+any ?more)?\s*$"
    ))
});
/// A clause with one of these may deny its quote in a way that the two patterns above do not know.
static ANY_NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:no|not|none|nothing|never|neither|without|gone|absent|instead|removed|deleted|disappears?)\b)",
        "|n['’]t|[没不无未]|消失|删除|移[除出]"
    ))
});
/// Matches a verb before a quote that says that it is shown.
static PRESENCE_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    with_nouns(concat!(
        r"(?i)(?:(?-u:\b)(?:(?:show|say|read|display|contain|include|list|see|become|hold)s?|has|have|is|are|changes to)",
        r"|(?:显示为?|出现|包含|含|有|写着|提示|弹出|展示|看到|看见|变?为|是|变成|存在|进入)了?)",
        r"(?:\s*(?:an?|the|{NOUNS}))*\s*[:：]?\s*$"
    ))
});
/// Matches words after a quote that say that it is shown.
static PRESENCE_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    with_nouns(
        r"(?i)^\s*(?:{NOUNS})?\s*(?:(?:is|are)\s+(?:shown|displayed|visible|listed|there)|appears?|出现|显示|可见|存在)(?:\s+(?:on|in) the \w+)?\s*$",
    )
});
/// Matches words that add nothing to the quote beside them, such as `the button`.
static NOTHING_MORE: LazyLock<Regex> = LazyLock::new(|| {
    with_nouns(r"(?i)^\s*(?:(?:an?|the)\s+)?(?:{NOUNS})?\s*(?:is shown|appears|on the (?:screen|page))?\s*$")
});
/// Matches words that make the next quote something that was acted on, such as `tapping`.
static ACTION_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?:(?i-u:\b(?:tap(?:ping)?|click(?:ing)?|press(?:ing)?|typ(?:e|ing)|entering|search(?:ing)?|selecting|from)(?: on| for| the)*)",
        r"|点击?|[单双]击|长按|输入|搜索|选择|[由从])\s*$"
    ))
});
/// Matches a subject or a place that means the screen as a whole.
static WHOLE_SCREEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^\s*(?:(?:on |in |from )?the (?:page|screen|app)|it|there|[从在]?(?:当前)?(?:页面|界面|屏幕)[上中]?)?\s*$",
    )
});
/// A subject such as "the total" or "购物车列表" is a few words long, and makes no claim of its own.
static SHORT_SUBJECT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\s*(?:(?:[A-Za-z'’]+\s*){0,4}|\w{1,8})\s*$"));
/// Matches a word that makes a claim of its own, such as "correct".
static CLAIM_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u:\b(?:is|are|was|has|right|correct\w*|same|equals?|match\w*)\b)|正[确常]|成功|一致|等于|增加|减少|已",
    )
});
static FIELD_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u:\b(?:box|field|input|hint|placeholder|search bar)\b)|(?:^|[^弹话示])框|(?:搜索|地址|输入)栏",
    )
});
static CONTROL_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u:\b(?:button|tab)\b)|按钮"));

/// What a clause says about its quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum QuoteRole {
    /// The text is shown, as in `The page shows "Paid"`.
    Shown,
    /// The text should be there, but that alone does not make the clause true, as in `"Bluetooth" is on`.
    Described,
    /// The text is nowhere on the screen, as in `There is no "Error"`.
    Absent,
    /// The text is not in one part of the screen, as in `The cart does not list "Mug"`. Another part may have
    /// it.
    AbsentFromAPart,
    /// The text was acted on earlier and need not be there now, as in `After tapping "Pay"`.
    Past,
    /// The clause has a negation that may or may not be about the quote.
    Unclear,
}

impl QuoteRole {
    pub fn is_a_denial(self) -> bool {
        matches!(self, Self::Absent | Self::AbsentFromAPart)
    }
}

pub(super) struct ParsedClause {
    pub role: QuoteRole,
    pub scope: SearchScope,
    /// The clause says only that its quote is shown or absent.
    pub says_nothing_else: bool,
    /// The clause does not say where on the screen the text is, so any one element that has it will do.
    pub is_anywhere: bool,
    /// The words before the clause's verb, such as "the total" in `The total is "¥49"`.
    pub subject: String,
}

/// Parses the clause around a quote. `is_followed` says that the checkpoint has another quote or clause after
/// it.
pub(super) fn parse(before: &str, after: &str, is_followed: bool) -> ParsedClause {
    let (role, says_nothing_else) = role_of(before, after, is_followed);
    let speaks_of = |noun: &Regex| noun.is_match(before) || noun.is_match(after);
    let scope = if speaks_of(&FIELD_WORD) {
        SearchScope::PageAndFields
    } else if role.is_a_denial() && speaks_of(&CONTROL_WORD) {
        SearchScope::WholeLabel
    } else {
        SearchScope::Page
    };
    let subject = PRESENCE_BEFORE.find(before).map_or(before, |verb| &before[..verb.start()]);
    ParsedClause {
        role,
        scope,
        says_nothing_else,
        is_anywhere: says_nothing_else && WHOLE_SCREEN.is_match(subject),
        subject: subject.to_owned(),
    }
}

/// Returns the quote's role, and whether the clause says nothing else.
fn role_of(before: &str, after: &str, is_followed: bool) -> (QuoteRole, bool) {
    let absent_from = |place: &str| {
        if WHOLE_SCREEN.is_match(place) { QuoteRole::Absent } else { QuoteRole::AbsentFromAPart }
    };
    let is_a_subject = |words: &str| SHORT_SUBJECT.is_match(words) && !CLAIM_WORD.is_match(words);
    let ends_here = NOTHING_MORE.is_match(after) || PRESENCE_AFTER.is_match(after);
    match (DENIAL_BEFORE.find(before), DENIAL_AFTER.captures(after)) {
        (Some(_), Some(_)) => (QuoteRole::Unclear, false),
        (Some(denial), None) if ends_here => {
            let subject = &before[..denial.start()];
            (absent_from(subject), is_a_subject(subject))
        }
        // The words after the quote may narrow the denial, as in `It does not show "Mug" twice`.
        (Some(_), None) => (QuoteRole::AbsentFromAPart, false),
        (None, Some(denial)) => {
            let place = denial.iter().skip(1).flatten().next().map_or("", |place| place.as_str());
            (absent_from(place), NOTHING_MORE.is_match(before))
        }
        _ if has_a_negation(before) || has_a_negation(after) => (QuoteRole::Unclear, false),
        _ if is_followed && ACTION_BEFORE.is_match(before) => (QuoteRole::Past, ends_here),
        _ => match PRESENCE_BEFORE.find(before) {
            Some(verb) => (QuoteRole::Shown, ends_here && is_a_subject(&before[..verb.start()])),
            None if PRESENCE_AFTER.is_match(after) || (ends_here && NOTHING_MORE.is_match(before)) => {
                (QuoteRole::Shown, NOTHING_MORE.is_match(before))
            }
            None => (QuoteRole::Described, false),
        },
    }
}

pub(super) fn has_a_negation(words: &str) -> bool {
    ANY_NEGATION.is_match(words)
}

/// Returns true if `after` says that the quote before it is shown or gone.
pub(super) fn is_a_predicate(after: &str) -> bool {
    DENIAL_AFTER.is_match(after) || PRESENCE_AFTER.is_match(after)
}

/// Returns true if `before` says that the quote after it is shown or gone.
pub(super) fn ends_with_a_verb(before: &str) -> bool {
    DENIAL_BEFORE.is_match(before) || PRESENCE_BEFORE.is_match(before)
}
