//! Reading a checkpoint as its author wrote it: what it quotes, and whether it says more than that.
//!
//! The patterns here recognise a few plain sentence shapes. A checkpoint of any other shape gets the
//! stricter treatment, so a word that the patterns lack can cost a confirmation but cannot cause a pass.

use std::sync::LazyLock;

use regex::Regex;

use crate::texts::regex;

/// Stands for a quote, or for a list of quotes, while the words around it are read.
const MARK: &str = "\u{fffc}";

static QUOTE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"["“”＂]([^"“”＂]+)["“”＂]|「([^」]+)」|『([^』]+)』|【([^】]+)】|‘([^’]+)’|(?-u:\B)'([^']+)'(?-u:\B)|`([^`]+)`"#,
    )
});
static LIST_JOINT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^[\s,，、]*(?:and|(?<or>n?or|或者?|/)|和|与|以?及)?\s*$"));
static CLAUSE_BREAK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[,;.!?，；。！？\n]|(?i-u:\b(?:and|but|then|while)\b)|[并而]?且|但是?|同时"));

const NOUNS: &str = "text|message|error|warning|toast|dialog|button|label|title|item|words?|page|tab|文字|文案|提示|按钮|标题|字样|弹窗|页面?";

static DENIAL_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        concat!(
            r"(?i)(?:(?-u:\b)(?:no|without|neither)|(?:(?-u:\b)(?:not|never|no longer)|n['’]t)\s+",
            r"(?:show|display|contain|include|list|have|has|say|read|see|mention)s?",
            r"|(?:不[再会能得]?|不应该?|未|没有?)再?(?:显示|出现|包含|含有?|存在|弹出|提示|展示|看到)|没有|无|[看找]不到)",
            r"(?:\s*(?:any|an?|the|more|named|called|saying|任何|{NOUNS}))*\s*$"
        ),
        NOUNS = NOUNS
    ))
});
static DENIAL_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        concat!(
            r"(?i)^\s*(?:{NOUNS})?\s*(?:(?:(?:is|are|should|must|does|do|will)\s*(?:not|n['’]t|never)|(?:is |are )?no longer)\s+(?:be\s+)?",
            r"(?:shown|displayed|visible|there|present|listed|appears?|exists?|in the \w+|on the \w+)",
            r"|(?:is|are|has|have)\s+(?:gone|absent|hidden|disappeared|(?:been\s+)?(?:removed|deleted))|disappears?",
            r"|(?:已经?|应该?)?(?:消失|不见|(?:不再?|未|没有)(?:显示|出现|存在|可见)|被(?:移除|删除|隐藏))了?)",
            r"(?:\s+(?:on|in|from) the \w+|\s+any ?more)?\s*$"
        ),
        NOUNS = NOUNS
    ))
});
/// A clause with one of these may deny its quote in a way that the two patterns above do not know.
static ANY_NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u:\b(?:no|not|none|nothing|never|neither|without|gone|absent|instead)\b)|n['’]t|[没不无未]|消失",
    )
});
static PRESENCE_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        concat!(
            r"(?i)(?:(?-u:\b)(?:(?:show|say|read|display|contain|include|list|see|become|hold)s?|has|have|is|are|changes to)",
            r"|(?:显示|出现|包含|含|有|写着|提示|弹出|展示|看到|看见|为|是|变成|存在|进入)了?)",
            r"(?:\s*(?:an?|the|{NOUNS}))*\s*[:：]?\s*$"
        ),
        NOUNS = NOUNS
    ))
});
static PRESENCE_AFTER: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"(?i)^\s*(?:{NOUNS})?\s*(?:(?:is|are)\s+(?:shown|displayed|visible|listed|there)|appears?|出现|显示|可见|存在)(?:\s+(?:on|in) the \w+)?\s*$"
    ))
});
static NOTHING_MORE: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"(?i)^\s*(?:(?:an?|the)\s+)?(?:{NOUNS})?\s*(?:is shown|appears|on the (?:screen|page))?\s*$"
    ))
});
static OF_THE_WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:only|exactly|all|every|each|empty|first|last|top|sorted|ascending|descending|above|below|in order)\b)",
        r"|仅|只|唯一|所有|全部|每|空|第一|首位|最后|置顶|排序|顺序|升序|降序|上方|下方"
    ))
});
static OF_LOOKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:looks?|appearance|colou?r\w*|red|green|blue|yellow|orange|purple|pink|gr[ae]y\w*|black|white|dark|light|theme",
        r"|icons?|images?|pictures?|photos?|logos?|thumbnails?|avatars?|charts?|maps?|layout|align\w*|cent(?:er|re)e?d|overlap\w*",
        r"|truncated|cut off|bold|font|blur\w*|highlighted|styles?)\b)",
        r"|色|变[红绿蓝灰黑白]|标红|置灰|图|头像|主题|布局|排版|对齐|居中|重叠|遮挡|截断|错位|加粗|字体|模糊|高亮|样式|外观|显示正常|显示完整"
    ))
});
static OF_A_FIELD: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u:\b(?:box|field|input|hint|placeholder|search bar)\b)|[框栏]|输入"));
static OF_A_NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u:\b(?:numbers?|ids?|no\.))|[号#]"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stance {
    Shown,
    Absent,
    /// The clause has a negation that may or may not be about the quote.
    Unclear,
}

/// A quoted text, or several of which any one will do.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Quote {
    pub alternatives: Vec<String>,
    pub stance: Stance,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Statement {
    pub quotes: Vec<Quote>,
    /// It says only that its quotes are shown or absent.
    pub is_only_quotes: bool,
    /// It speaks of colours, pictures or layout.
    pub is_about_looks: bool,
    /// It speaks of order, or of all that is there, so a few elements cannot bear it out.
    pub is_about_the_whole: bool,
    /// It speaks of a field, so what a field holds is evidence for it.
    pub is_about_a_field: bool,
    /// It speaks of a number, which may be an order's.
    pub is_about_a_number: bool,
}

/// The quotes that stand in one list, as in `"A", "B" or "C"`.
#[derive(Default)]
struct QuoteList {
    texts: Vec<String>,
    has_or: bool,
}

impl Statement {
    pub fn read(text: &str) -> Self {
        let (marked, lists) = mark_quotes(text);
        let mut statement = Self {
            quotes: Vec::new(),
            is_only_quotes: !lists.is_empty() && !marked.contains(|letter: char| letter.is_ascii_digit()),
            is_about_looks: OF_LOOKS.is_match(&marked),
            is_about_the_whole: OF_THE_WHOLE.is_match(&marked),
            is_about_a_field: OF_A_FIELD.is_match(&marked),
            is_about_a_number: OF_A_NUMBER.is_match(&marked),
        };
        statement.is_only_quotes &= !statement.is_about_looks && !statement.is_about_the_whole;
        let mut lists = lists.into_iter();
        for clause in CLAUSE_BREAK.split(&marked).filter(|clause| !clause.trim().is_empty()) {
            let gaps: Vec<_> = clause.split(MARK).collect();
            statement.is_only_quotes &= gaps.len() == 2;
            for (around, list) in gaps.windows(2).zip(&mut lists) {
                let (stance, is_plain) = read_clause(around[0], around[1]);
                statement.is_only_quotes &= is_plain;
                if list.has_or && stance != Stance::Absent {
                    statement.quotes.push(Quote { alternatives: list.texts, stance });
                } else {
                    statement.quotes.extend(
                        list.texts.into_iter().map(|text| Quote { alternatives: vec![text], stance }),
                    );
                }
            }
        }
        statement
    }
}

/// Returns the texts that stand in quotes in `text`.
pub(super) fn quotes_in(text: &str) -> Vec<String> {
    mark_quotes(text).1.into_iter().flat_map(|list| list.texts).collect()
}

/// Returns `text` with a [`MARK`] in place of each list of quotes, and those lists.
fn mark_quotes(text: &str) -> (String, Vec<QuoteList>) {
    let text = text.replace(MARK, " ");
    let (mut marked, mut lists, mut end) = (String::new(), Vec::<QuoteList>::new(), 0);
    for found in QUOTE.captures_iter(&text) {
        let words = found.iter().skip(1).flatten().next().map_or("", |words| words.as_str().trim());
        if words.is_empty() {
            continue;
        }
        let gap = &text[end..found.get_match().start()];
        end = found.get_match().end();
        match (lists.last_mut(), LIST_JOINT.captures(gap)) {
            (Some(list), Some(joint)) if !begins_a_clause(&text[end..]) => {
                list.has_or |= joint.name("or").is_some();
                list.texts.push(words.to_owned());
            }
            _ => {
                marked.extend([gap, MARK]);
                lists.push(QuoteList { texts: vec![words.to_owned()], has_or: false });
            }
        }
    }
    (marked + &text[end..], lists)
}

/// In `It shows "A" and "B" is gone`, the second quote is no part of the first one's list.
fn begins_a_clause(after_quote: &str) -> bool {
    let rest = CLAUSE_BREAK.split(after_quote).next().unwrap_or("");
    DENIAL_AFTER.is_match(rest) || PRESENCE_AFTER.is_match(rest)
}

/// Returns the stance of a quote with these words around it, and whether the clause says nothing else.
fn read_clause(before: &str, after: &str) -> (Stance, bool) {
    let denial_before = DENIAL_BEFORE.find(before);
    let is_denied_after = DENIAL_AFTER.is_match(after);
    match (denial_before, is_denied_after) {
        (Some(_), true) => (Stance::Unclear, false),
        (Some(_), false) if NOTHING_MORE.is_match(after) || PRESENCE_AFTER.is_match(after) => {
            (Stance::Absent, true)
        }
        (None, true) => (Stance::Absent, NOTHING_MORE.is_match(before)),
        _ if ANY_NEGATION.is_match(before) || ANY_NEGATION.is_match(after) => (Stance::Unclear, false),
        _ => {
            let ends_with_the_quote = PRESENCE_BEFORE.is_match(before) && NOTHING_MORE.is_match(after);
            let begins_with_the_quote = NOTHING_MORE.is_match(before)
                && (PRESENCE_AFTER.is_match(after) || NOTHING_MORE.is_match(after));
            (Stance::Shown, ends_with_the_quote || begins_with_the_quote)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each quote as `+shown`, `-absent` or `?unclear`, and then `only` if the checkpoint says nothing else.
    fn reading(text: &str) -> String {
        let statement = Statement::read(text);
        let quotes = statement.quotes.iter().map(|quote| {
            let sign = match quote.stance {
                Stance::Shown => '+',
                Stance::Absent => '-',
                Stance::Unclear => '?',
            };
            format!("{sign}{}", quote.alternatives.join("|"))
        });
        quotes.chain(statement.is_only_quotes.then(|| "only".to_owned())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_quote_is_denied_only_by_words_that_plainly_deny_it() {
        for (text, expected) in [
            (r#"The page says "Order placed"."#, "+Order placed only"),
            ("合计为“¥49”", "+¥49 only"),
            (r#"It shows "A", "B" and "C", but no "Error" message"#, "+A +B +C -Error only"),
            (r#"It shows "Paid" or "Shipped""#, "+Paid|Shipped only"),
            (r#"There is no "A" or "B""#, "-A -B only"),
            (r#"The cart doesn't list "Mug""#, "-Mug only"),
            (r#"It shows "A" and "B" is gone"#, "+A -B only"),
            ("页面不再显示“加载中”，“重试”按钮消失", "-加载中 -重试 only"),
            ("没有“错误”提示", "-错误 only"),
            ("The user's 'Mug' is shown", "+Mug"),
            ("无线网络页的横幅写着“半价优惠”", "?半价优惠"),
            ("未读消息的横幅写着“半价优惠”", "?半价优惠"),
            (r#"Banner No. 2 reads "Half price""#, "+Half price"),
            (r#""Mug" isn't blurred"#, "?Mug"),
            (r#"No "Mug" costs more than the tea"#, "?Mug"),
            (r#""Bluetooth" is on"#, "+Bluetooth"),
            (r#"It shows "Mug" at the right price"#, "+Mug"),
            (r#"It shows "Mug" and the total is right"#, "+Mug"),
            (r#"The first row is "Mug""#, "+Mug"),
            ("The total is right", ""),
        ] {
            assert_eq!(reading(text), expected, "{text}");
        }
    }
}
