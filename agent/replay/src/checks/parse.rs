//! Parses a checkpoint's text: what it quotes, and whether it says more than that.
//!
//! The patterns here recognise a few plain sentence shapes. A pass of a checkpoint of any other shape is
//! recorded as resting on the model's word, and its replay compares the whole screen.

use std::sync::LazyLock;

use events::find_quotations;
use regex::Regex;

use super::clause::{self, QuoteRole};
use crate::texts::{has_a_digit, regex};

/// This character stands for a quote, or for a list of quotes, while the words around it are parsed.
const MARK: &str = "\u{fffc}";

/// Matches the text between two quotes that belong to one list.
static LIST_JOINT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)^[\s,，、]*(?:and|(?<or>n?or|或者?|/)|和|与|以?及)?\s*$"));
static CLAUSE_BREAK: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"[,;.!?，；。！？\n]|(?i-u:\b(?:and|but|then|while|after|with)\b)|[并而]?且|并|但是?|同时|[之以然]?后",
    )
});
static WHOLE_SCREEN_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:only|exactly|all|every|each|empty|first|last|top|sorted|ascending|descending|above|below|in order)\b)",
        r"|仅|只|唯一|所有|全部|每|空|第一|首位|最后|置顶|排序|顺序|升序|降序|上方|下方"
    ))
});
static COUNT_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:one|two|three|four|five|six|seven|eight|nine|ten|both|single|[0-9]+ [a-z]+s)\b)",
        "|[0-9一两二三四五六七八九十] ?[个件条项张笔种行]"
    ))
});
static LOOKS_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i-u:\b(?:looks?|appearance|colou?r\w*|red|green|blue|yellow|orange|purple|pink|gr[ae]y\w*|black|white|dark|light|theme",
        r"|icons?|images?|pictures?|photos?|logos?|thumbnails?|avatars?|charts?|maps?|layout|align\w*|cent(?:er|re)e?d|overlap\w*",
        r"|truncated|cut off|bold|font|blur\w*|highlighted|styles?)\b)",
        r"|色|变[红绿蓝灰黑白]|标红|置灰|图|头像|主题|布局|排版|对齐|居中|重叠|遮挡|截断|错位|加粗|字体|模糊|高亮|样式|外观|显示正常|显示完整"
    ))
});
static CONJUNCTION: LazyLock<Regex> = LazyLock::new(|| regex("[和与及、均都]"));
static NUMBER_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u:\b(?:numbers?|ids?|no\.))|[号#]"));

/// Where a quote is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchScope {
    /// The quote may be within any text of the page. What was typed into a search box is no proof that it was
    /// found.
    Page,
    /// The clause mentions a field, so what a field holds counts too.
    PageAndFields,
    /// The clause denies a button or a tab, so `Sign in` is not found in `Sign in later`.
    WholeLabel,
}

/// A quoted text, or several of which any one will do.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct QuotedText {
    pub alternatives: Vec<String>,
    pub role: QuoteRole,
    pub scope: SearchScope,
    /// The checkpoint does not say where on the screen the text is.
    pub is_anywhere: bool,
    /// The words that say what has the text.
    pub subject: String,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ParsedCheckpoint {
    pub quotes: Vec<QuotedText>,
    /// The checkpoint says only that its quotes are shown or absent.
    pub is_only_quotes: bool,
    /// The checkpoint mentions colours, pictures or layout.
    pub is_about_looks: bool,
    /// The checkpoint is about order, a count, or something that is absent, so a few elements cannot confirm
    /// it.
    pub is_about_the_whole: bool,
    /// The checkpoint makes several claims, or one about several things, so no single row can confirm it.
    pub is_compound: bool,
    /// The checkpoint mentions a number or an id, so the numbers beside its quotes must be checked too.
    pub is_about_a_number: bool,
}

/// The quotes that appear in one list, as in `"A", "B" or "C"`.
#[derive(Default)]
struct QuoteList {
    texts: Vec<String>,
    has_or: bool,
}

impl ParsedCheckpoint {
    pub fn parse(text: &str) -> Self {
        let (marked, lists) = mark_quotes(text);
        let mut parsed = Self {
            quotes: Vec::new(),
            is_only_quotes: !lists.is_empty() && !has_a_digit(&marked),
            is_about_looks: LOOKS_WORD.is_match(&marked),
            is_about_the_whole: WHOLE_SCREEN_WORD.is_match(&marked) || COUNT_WORD.is_match(&marked),
            is_compound: CONJUNCTION.is_match(&marked)
                || CLAUSE_BREAK.split(&marked).filter(|words| !words.trim().is_empty()).count() > 1,
            is_about_a_number: NUMBER_WORD.is_match(&marked),
        };
        let mut lists = lists.into_iter();
        let mut clauses = CLAUSE_BREAK.split(&marked).filter(|clause| !clause.trim().is_empty()).peekable();
        while let Some(words) = clauses.next() {
            let gaps: Vec<_> = words.split(MARK).collect();
            parsed.is_only_quotes &= gaps.len() == 2;
            parsed.is_about_the_whole |= gaps.len() == 1 && clause::has_a_negation(words);
            for (position, list) in (1..gaps.len()).zip(&mut lists) {
                let is_followed = position + 1 < gaps.len() || clauses.peek().is_some();
                let meaning = clause::parse(gaps[position - 1], gaps[position], is_followed);
                parsed.is_only_quotes &= meaning.says_nothing_else;
                let quote = |alternatives| QuotedText {
                    alternatives,
                    role: meaning.role,
                    scope: meaning.scope,
                    is_anywhere: meaning.is_anywhere,
                    subject: meaning.subject.clone(),
                };
                if list.has_or && !meaning.role.is_a_denial() {
                    parsed.quotes.push(quote(list.texts));
                } else {
                    parsed.quotes.extend(list.texts.into_iter().map(|text| quote(vec![text])));
                }
            }
        }
        parsed.is_only_quotes &= !parsed.is_about_looks && !parsed.is_about_the_whole;
        parsed
    }
}

/// Returns `text` with a [`MARK`] in place of each list of quotes, and those lists.
fn mark_quotes(text: &str) -> (String, Vec<QuoteList>) {
    let text = text.replace(MARK, " ");
    let mut marked = String::new();
    let mut lists: Vec<QuoteList> = Vec::new();
    let mut end = 0;
    let mut list_has_a_verb = false;
    for (range, words) in find_quotations(&text) {
        let gap = &text[end..range.start];
        end = range.end;
        // In `It shows "A" and "B" is gone`, the second quote begins a clause. In `"A" and "B" are gone`, it does not.
        let begins_a_clause =
            list_has_a_verb && clause::is_a_predicate(CLAUSE_BREAK.split(&text[end..]).next().unwrap_or(""));
        match (lists.last_mut(), LIST_JOINT.captures(gap)) {
            (Some(list), Some(joint)) if !begins_a_clause => {
                list.has_or |= joint.name("or").is_some();
                list.texts.push(words.to_owned());
            }
            _ => {
                list_has_a_verb = clause::ends_with_a_verb(CLAUSE_BREAK.split(gap).last().unwrap_or(""));
                marked.extend([gap, MARK]);
                lists.push(QuoteList { texts: vec![words.to_owned()], has_or: false });
            }
        }
    }
    (marked + &text[end..], lists)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each quote with a sign for its role, followed by `only` if the checkpoint says nothing else.
    fn summary(text: &str) -> String {
        let parsed = ParsedCheckpoint::parse(text);
        let quotes = parsed.quotes.iter().map(|quote| {
            let sign = match quote.role {
                QuoteRole::Shown => "+",
                QuoteRole::Described => "~",
                QuoteRole::Absent => "-",
                QuoteRole::AbsentFromAPart => "--",
                QuoteRole::Past => "<",
                QuoteRole::Unclear => "?",
            };
            format!("{sign}{}", quote.alternatives.join("|"))
        });
        quotes.chain(parsed.is_only_quotes.then(|| "only".to_owned())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_quote_is_denied_only_by_words_that_plainly_deny_it() {
        for (text, expected) in [
            (r#"The page says "Order placed"."#, "+Order placed only"),
            ("合计为“¥49”", "+¥49 only"),
            (r#"It shows "A", "B" and "C", but no "Error" message"#, "+A +B +C -Error only"),
            (r#"It shows "Paid" or "Shipped""#, "+Paid|Shipped only"),
            (r#"There is no "A" or "B""#, "-A -B only"),
            (r#""A" and "B" are not shown"#, "-A -B only"),
            (r#"The cart doesn't list "Mug""#, "--Mug only"),
            (r#"It shows "A" and "B" is gone"#, "+A -B only"),
            ("页面不再显示“加载中”，“重试”按钮消失", "-加载中 -重试 only"),
            ("没有“错误”提示", "-错误 only"),
            ("页面不应该有“错误”", "-错误 only"),
            ("“咖啡杯”已从购物车中删除", "--咖啡杯 only"),
            (r#""Mug" is removed from the shopping cart"#, "--Mug only"),
            ("The user's 'Mug' is shown", "+Mug"),
            ("无线网络页的横幅写着“半价优惠”", "?半价优惠"),
            ("未读消息的横幅写着“半价优惠”", "?半价优惠"),
            (r#"Banner No. 2 reads "Half price""#, "+Half price"),
            (r#""Mug" isn't blurred"#, "?Mug"),
            (r#"No "Mug" costs more than the tea"#, "--Mug"),
            ("不会弹出“网络异常”的提示", "-网络异常 only"),
            ("页面无“网络异常”等报错信息", "--网络异常"),
            (r#"No "Error" popup is displayed"#, "-Error only"),
            (r#""Error" should not be displayed to the user"#, "--Error only"),
            ("提示“保存成功！”", "+保存成功 only"),
            (r#""Bluetooth" is on"#, "~Bluetooth"),
            (r#"It shows "Mug" at the right price"#, "+Mug"),
            (r#"It shows "Mug" and the total is right"#, "+Mug"),
            (r#"The total is right with no "Error" message"#, "-Error"),
            ("合计金额正确并显示“支付成功”", "+支付成功"),
            ("合计正确显示“支付成功”", "+支付成功"),
            (r#"The first row is "Mug""#, "+Mug"),
            ("点击“提交”后，页面显示“下单成功”", "<提交 +下单成功 only"),
            ("状态由“待付款”变为“已付款”", "<待付款 +已付款"),
            ("The total is right", ""),
        ] {
            assert_eq!(summary(text), expected, "{text}");
        }
    }
}
