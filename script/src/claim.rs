//! A checkpoint that held, and what another screen must show for it to hold again.
//!
//! Only the author's own quotes can refute it. Any other difference leaves it in doubt.

use std::sync::LazyLock;

use events::Element;
use regex::Regex;

use crate::Selector;
use crate::target::scroller_around;
use crate::texts::{content, labels, mentions, shown_texts, steady};

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static QUOTE: LazyLock<Regex> =
    LazyLock::new(|| regex(r#""([^"]+)"|“([^”]+)”|「([^」]+)」|【([^】]+)】|‘([^’]+)’|\B'([^']+)'\B"#));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"[¥￥$€£]?\d+(?:[-.,:/年月]\d+)*"));
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)\b(no|not|none|nothing|never|neither|without|gone|absent|hidden|removed|disappear\w*)\b|n['’]t\b|没|不|无|未|消失|隐藏|移除",
    )
});
/// Such a claim is about all that is there, so a few texts cannot bear it out.
static OF_THE_WHOLE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i)\b(only|exactly|all|every|each|empty|first|last|top|sorted|ascending|descending|above|below|in order)\b",
        r"|仅|只|唯一|所有|全部|每|空|第一|首位|最后|置顶|排序|顺序|升序|降序|上方|下方"
    ))
});
static OF_LOOKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i)\b(looks?|appearance|colou?r\w*|red|green|blue|yellow|orange|purple|pink|gr[ae]y\w*|black|white|dark|light|theme",
        r"|icons?|images?|pictures?|photos?|logos?|thumbnails?|avatars?|charts?|maps?|layout|align\w*|cent(er|re)e?d|overlap\w*",
        r"|truncated|cut off|bold|font|blur\w*|highlighted|styles?)\b",
        r"|色|变[红绿蓝灰黑白]|标红|置灰|图|头像|主题|布局|排版|对齐|居中|重叠|遮挡|截断|错位|加粗|字体|模糊|高亮|样式|外观|显示正常|显示完整"
    ))
});

#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// The quotes and cited texts are enough.
    Texts,
    /// Every text must be as recorded, in this order.
    WholeScreen(Vec<String>),
    /// The picture must be too, which only the caller can check.
    Looks,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quote {
    pub words: String,
    /// The text of the page that held them. `None` if only a field, a toast or a dialog's notice did.
    pub on_the_page: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The checkpoint as it was written.
    pub text: String,
    pub basis: Basis,
    pub present: Vec<Quote>,
    pub absent: Vec<String>,
    /// The texts of the page that the model gave as evidence, or that have a number of the checkpoint's.
    pub cited: Vec<String>,
    /// Some of the evidence lay in a list, which may have to be scrolled for it.
    pub is_in_a_list: bool,
    pub screenshot: Option<String>,
    /// The checkpoint's own numbers that were shown. They must not change, even if they look like a time or a serial.
    numbers: Vec<String>,
    states: Vec<(Selector, [bool; 3])>,
    /// Whether each switch that has a name was on.
    pub switches: Vec<(Selector, bool)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Holds(String),
    Refuted(String),
    Doubted(String),
}

fn quotes_in(text: &str) -> impl Iterator<Item = &str> {
    let quotes = QUOTE.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    quotes.map(|quote| quote.as_str()).filter(|quote| !quote.trim().is_empty())
}

fn state_of(element: &Element) -> [bool; 3] {
    [element.checked == Some(true), element.selected || element.highlighted, element.disabled]
}

/// Fields' contents and hints, toasts, and what was announced.
fn passing_texts<'a>(elements: &'a [Element], notices: &'a [String]) -> impl Iterator<Item = &'a str> {
    let numbered = elements.iter().filter(|element| element.index.is_some());
    let texts = numbered.flat_map(|element| [Some(&element.text), element.placeholder.as_ref()]).flatten();
    texts.chain(notices).map(String::as_str)
}

fn whole_screen(elements: &[Element]) -> Vec<String> {
    let numbered = content(elements).filter(|element| element.index.is_some());
    numbered
        .flat_map(|element| element.text.split(" | "))
        .filter(|text| !text.is_empty())
        .map(steady)
        .collect()
}

fn listed<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().map(|text| format!("“{text}”")).collect::<Vec<_>>().join(", ")
}

impl Claim {
    /// `evidence` is what the model said that it saw, on a screen of these elements after these notices.
    pub(crate) fn of(text: &str, evidence: &str, elements: &[Element], notices: &[String]) -> Self {
        let own_words = QUOTE.replace_all(text, " ");
        let (mut present, mut unseen) = (Vec::new(), Vec::new());
        for words in quotes_in(text).map(str::to_owned) {
            let on_the_page = shown_texts(elements).find(|shown| mentions(shown, &words)).map(str::to_owned);
            if on_the_page.is_some() || passing_texts(elements, notices).any(|shown| mentions(shown, &words))
            {
                present.push(Quote { words, on_the_page });
            } else {
                unseen.push(words);
            }
        }
        // A quoted total may also be an item's price, which stays when the total goes wrong.
        let is_cited = |shown: &&str| {
            (shown.chars().count() > 1 && mentions(evidence, shown))
                || NUMBER.find_iter(&own_words).any(|number| mentions(shown, number.as_str()))
                || present.iter().any(|quote| NUMBER.is_match(&quote.words) && mentions(shown, &quote.words))
        };
        let mut cited: Vec<_> = shown_texts(elements).filter(is_cited).collect();
        cited.extend(
            quotes_in(evidence)
                .filter_map(|quote| shown_texts(elements).find(|shown| mentions(shown, quote))),
        );
        cited.sort_unstable();
        cited.dedup();

        let denies = DENIAL.is_match(&own_words);
        // A quote that is neither there nor denied was read from a picture.
        let basis = if OF_LOOKS.is_match(&own_words)
            || (!unseen.is_empty() && !denies)
            || whole_screen(elements).is_empty()
        {
            Basis::Looks
        } else if OF_THE_WHOLE.is_match(&own_words)
            || (unseen.is_empty() && (denies || (present.is_empty() && cited.is_empty())))
        {
            Basis::WholeScreen(whole_screen(elements))
        } else {
            Basis::Texts
        };
        let is_evidence = |element: &Element| {
            labels(element).any(|label| {
                cited.contains(&label) || present.iter().any(|quote| mentions(label, &quote.words))
            })
        };
        let positions = || (0..elements.len()).filter(|position| elements[*position].index.is_some());
        let stateful = positions()
            .filter(|position| elements[*position].checked.is_some() || is_evidence(&elements[*position]));
        Self {
            text: text.to_owned(),
            basis,
            is_in_a_list: positions().any(|position| {
                is_evidence(&elements[position]) && scroller_around(elements, position).is_some()
            }),
            numbers: NUMBER
                .find_iter(&own_words)
                .map(|number| number.as_str().to_owned())
                .filter(|number| passing_texts(elements, notices).any(|shown| mentions(shown, number)))
                .collect(),
            switches: positions()
                .filter_map(|position| Some((elements[position].checked?, position)))
                .filter_map(|(is_on, position)| Some((Selector::of(elements, position)?, is_on)))
                .collect(),
            states: stateful
                .filter_map(|position| {
                    Some((Selector::of(elements, position)?, state_of(&elements[position])))
                })
                .collect(),
            cited: cited.into_iter().map(str::to_owned).collect(),
            absent: if denies { unseen } else { Vec::new() },
            present,
            screenshot: None,
        }
    }

    /// `elements` may be of several screens, as a list was scrolled.
    pub fn check(&self, elements: &[Element], notices: &[String]) -> Finding {
        let shows = |words: &str| shown_texts(elements).any(|shown| mentions(shown, words));
        let has = |words: &str| passing_texts(elements, notices).any(|shown| mentions(shown, words));
        // What was typed into a search box is no proof that it was found.
        let missing = self.present.iter().find(|quote| {
            if quote.on_the_page.is_some() { !shows(&quote.words) } else { !has(&quote.words) }
        });
        if let Some(quote) = missing {
            return Finding::Refuted(format!("the screen does not show “{}”", quote.words));
        }
        if let Some(words) = self.absent.iter().find(|words| has(words)) {
            return Finding::Refuted(format!("the screen shows “{words}”"));
        }
        let now = whole_screen(elements);
        let gone: Vec<_> = self.cited.iter().filter(|text| !now.contains(&steady(text))).collect();
        if !gone.is_empty() {
            return Finding::Doubted(format!("the screen no longer shows {}", listed(gone)));
        }
        if let Some(number) = self.numbers.iter().find(|number| !has(number)) {
            return Finding::Doubted(format!("the screen no longer shows {number}"));
        }
        // “paid” is in “unpaid” too.
        let is_reworded = |quote: &&Quote| {
            let is_as_before = |shown: &str| {
                shown.trim().eq_ignore_ascii_case(quote.words.trim())
                    || Some(steady(shown)) == quote.on_the_page.as_deref().map(steady)
            };
            quote.on_the_page.is_some() && !shown_texts(elements).any(is_as_before)
        };
        if let Some(quote) = self.present.iter().find(is_reworded) {
            return Finding::Doubted(format!(
                "“{}” is there, but no longer in {}",
                quote.words,
                listed(&quote.on_the_page)
            ));
        }
        let has_changed = |(selector, state): &&(Selector, _)| {
            selector.all_in(elements).iter().any(|now| state_of(now) != *state)
        };
        if let Some((selector, _)) = self.states.iter().find(has_changed) {
            return Finding::Doubted(format!(
                "the element with {selector} is not ticked, selected or enabled as it was"
            ));
        }
        match &self.basis {
            Basis::WholeScreen(then) if *then != now => {
                let only_in = |one: &[String], other: &[String]| {
                    listed(one.iter().filter(|text| !other.contains(text)).take(5))
                };
                Finding::Doubted(format!(
                    "the screen's texts are not the recorded ones (gone: {}; new: {})",
                    only_in(then, &now),
                    only_in(&now, then)
                ))
            }
            Basis::WholeScreen(_) if self.present.is_empty() && self.cited.is_empty() => {
                Finding::Holds("Every text is as recorded.".to_owned())
            }
            _ => {
                let quoted = self
                    .present
                    .iter()
                    .map(|quote| &quote.words)
                    .filter(|words| !self.cited.iter().any(|text| mentions(text, words)));
                let parts =
                    [("Shown", listed(self.cited.iter().chain(quoted))), ("Not shown", listed(&self.absent))];
                let said = parts
                    .iter()
                    .filter(|(_, texts)| !texts.is_empty())
                    .map(|(heading, texts)| format!("{heading}: {texts}."));
                Finding::Holds(said.collect::<Vec<_>>().join(" "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A text that begins with `>` is what a field holds, and one with `[x]` or `[ ]` a switch.
    fn screen(texts: &[&str]) -> Vec<Element> {
        let element = |(index, text): (u32, &&str)| Element {
            index: Some(index),
            class: if text.starts_with('>') { "TextInput" } else { "Text" }.into(),
            text: text.trim_start_matches(['>', '[', 'x', ' ', ']']).into(),
            checked: text.starts_with('[').then(|| text.starts_with("[x]")),
            ..Element::default()
        };
        (1..).zip(texts).map(element).collect()
    }

    fn outcome(checkpoint: &str, evidence: &str, then: &[&str], now: &[&str]) -> &'static str {
        let claim = Claim::of(checkpoint, evidence, &screen(then), &[]);
        assert!(matches!(claim.check(&screen(then), &[]), Finding::Holds(_)), "{claim:?}");
        match claim.check(&screen(now), &[]) {
            Finding::Holds(_) if claim.basis == Basis::Looks => "up to the picture",
            Finding::Holds(_) => "holds",
            Finding::Refuted(_) => "refuted",
            Finding::Doubted(_) => "doubted",
        }
    }

    #[test]
    fn only_the_authors_quotes_refute_and_any_other_change_that_matters_leaves_doubt() {
        let cart = ["Cart", "Mug", "Total ¥49", "Sale ends 10:00"];
        for (checkpoint, evidence, now, expected) in [
            (r#"It says "¥49""#, "", &["Advert", "Total ¥49"][..], "holds"),
            ("合计为“¥49”", "", &["Total ¥499"], "refuted"),
            (r#"There is no "Error""#, "", &["Cart"], "holds"),
            ("没有“Error”", "", &["Cart", "Network error"], "refuted"),
            ("The total is ¥49", "It is right", &["Cart", "Mug", "Total ¥98"], "doubted"),
            ("The product is in the cart", "I see Mug", &["Mug", "Advert"], "holds"),
            ("The product is in the cart", "I see Mug", &["Cart"], "doubted"),
            (
                "The product is in the cart",
                "It is there",
                &["Cart", "Mug", "Total ¥49", "Sale ends 11:30"],
                "holds",
            ),
            (
                "The product is in the cart",
                "It is there",
                &["Cart", "Tea", "Total ¥49", "Sale ends 10:00"],
                "doubted",
            ),
            (
                r#"Only "Mug" is listed"#,
                "",
                &["Cart", "Mug", "Tea", "Total ¥49", "Sale ends 10:00"],
                "doubted",
            ),
            (r#"It shows "Mug" and no warning"#, "", &["Cart", "Mug", "Sold out"], "doubted"),
            (r#"The user's "Mug" isn't blurred"#, "", &cart, "up to the picture"),
            ("“Mug”是红色的", "", &["Cart"], "refuted"),
            (r#"The banner reads "Half price""#, "", &cart, "up to the picture"),
        ] {
            assert_eq!(outcome(checkpoint, evidence, &cart, now), expected, "{checkpoint} on {now:?}");
        }
    }

    #[test]
    fn what_was_typed_proves_no_result_and_a_switch_must_stand_as_it_did() {
        assert_eq!(outcome(r#"It shows "paid""#, "", &["Order paid"], &["Order unpaid"]), "doubted");
        assert_eq!(outcome("The alarm is at 07:30", "", &["Alarm 07:30"], &["Alarm 19:45"]), "doubted");
        assert_eq!(outcome("积分为 150000", "", &["150000"], &["999999"]), "doubted");
        assert_eq!(outcome("合计为“¥49”", "", &["¥49", "合计 ¥49"], &["¥49", "合计 ¥98"]), "doubted");
        assert_eq!(outcome("结果里有“手表”", "", &[">手表", "智能手表"], &[">手表", "没有找到"]), "refuted");
        assert_eq!(outcome(r#"The box holds "tea""#, "", &[">tea", "Search"], &[">tea"]), "holds");
        assert_eq!(outcome(r#""Bluetooth" is on"#, "", &["[x] Bluetooth"], &["[ ] Bluetooth"]), "doubted");
    }
}
