//! Finds the tasks in a goal by their keywords, in English or Chinese.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{CAMERA, SETTINGS, SHOP};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct App {
    pub bundle: &'static str,
    pub english: &'static str,
    pub chinese: &'static str,
}

impl App {
    pub const SETTINGS: Self = Self { bundle: SETTINGS, english: "Settings", chinese: "设置" };
    pub const CAMERA: Self = Self { bundle: CAMERA, english: "Camera", chinese: "相机" };
    pub const SHOP: Self = Self { bundle: SHOP, english: "Shop", chinese: "商城" };
}

/// A switch in Settings, and the row and page that lead to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Setting {
    pub english: &'static str,
    pub chinese: &'static str,
    pub row: &'static str,
    pub page: &'static str,
}

const DARK_MODE: Setting =
    Setting {
        english: "dark mode", chinese: "深色模式", row: "显示和亮度 Display", page: "pages/Display"
    };
const BLUETOOTH: Setting =
    Setting { english: "Bluetooth", chinese: "蓝牙", row: "蓝牙 Bluetooth", page: "pages/Bluetooth" };
const WLAN: Setting =
    Setting { english: "WLAN", chinese: "无线网络", row: "无线网络 WLAN", page: "pages/Wlan" };

/// One thing that a goal asks for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Task {
    Open(App),
    GoHome,
    /// Turns a switch on or off. With `None`, the task only reads the switch.
    Switch(Setting, Option<bool>),
    ReadModel,
    SignIn {
        user: String,
        password: String,
    },
    SignOut,
    Type(String),
    Search(String),
    /// Adds a product to the cart. With `None`, it adds the first product on the screen.
    Add(Option<String>),
    /// Adds a product to the cart unless it is already there.
    Have(String),
    ShopHome,
    ContactSupport,
    OpenCart,
    EmptyCart,
    CheckOut,
    See(String),
    /// A clause that the script does not understand. This task always fails.
    Unknown(String),
}

/// How to treat words that name no task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ParseMode {
    /// In a goal of several lines, such words are ignored. A task that is named twice is done once.
    Lenient,
    /// Such words become a [`Task::Unknown`].
    Strict,
}

/// Builds a task from a rule's match and the clause around it.
type TaskConstructor = fn(&Captures, &str) -> Option<Task>;

/// Matches quoted text. The text may contain quotes, so it ends only at a quote that also ends the phrase.
const QUOTED: &str = r#"(?s:"(.*?)"|'(.*?)'|“(.*?)”|「(.*?)」)(?<next>\s+(?:in|into|on|and|then)\b|\s*$|[,.;，。；\n并再到]|然后)"#;
/// Matches a user name that is closely followed by a password.
const CREDENTIALS: &str = r#"[\s:：]*["“]?([!#-+\--~]+)[^\n]{0,24}?(?:password|密码)(?: is)?[\s:：是为]*(?:"([^"]*)"|“([^”]*)”|([!-~]+))"#;
const CLAUSE_BREAK: &str = r"(?i)\band\b|\bthen\b|[,;，；。\n并]|\.\s|然后";
/// Overwrites the words that a rule has matched, so that no later rule matches them again.
const MATCHED_MARK: &str = "\u{1}";

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// The pattern of each task. Rules with arguments come first, because an argument may contain another rule's
/// keyword. A group named `next` is a lookahead: it must match, but its text is left for the other rules.
static RULES: LazyLock<Vec<(Regex, TaskConstructor)>> = LazyLock::new(|| {
    let rules: [(&str, TaskConstructor); 32] = [
        (r"(?:\b(?:type|enter)(?: the text)?|输入)\s*QUOTED", |found, _| {
            Some(Task::Type(argument(found)?))
        }),
        (r"(?:\bsearch(?: the shop)?(?: for)?|搜索)\s*QUOTED", |found, _| {
            Some(Task::Search(argument(found)?))
        }),
        (r"(?:\bsee|看到)\s*QUOTED", |found, _| Some(Task::See(argument(found)?))),
        (r"\bas (?:(?:the )?user )?CREDENTIALS", sign_in),
        (r"(?:\buser(?: ?name)? |账号|用户名?|[以用])CREDENTIALS", sign_in),
        (
            r"\bsearch(?: the shop)? for (?:an? |the )?(.+?)(?<next> (?:and|then|in|on)\b|[,.;\n]|$)",
            |found, _| Some(Task::Search(argument(found)?)),
        ),
        (
            r"搜索\s*([^\s框栏结页按功，。；并][^，。；并\n]*?)(?<next>然后|[，。；并再\n]|$)",
            |found, _| Some(Task::Search(argument(found)?)),
        ),
        (
            r"\bcart (?:is empty|(?:has|holds|contains) (?:nothing|no \w+))|\bnothing is in the cart|购物车(?:[为是]空|已清空|[里中]?没有(?:任何)?商品)",
            |_, clause| unless_question(Task::EmptyCart, clause),
        ),
        (r#"(\w+)["”]? (?:is|are) (?:already )?in (?:the |my )?(?:shopping )?cart"#, have),
        (
            r#"\bcart (?:has|holds|contains) (?:an? |the |one )?["“]?([^\n"”,.;]+?)["”]?(?<next> and\b|[,.;\n]|$)"#,
            have,
        ),
        (r"购物车[里中]?已?有(?:一[个副把只台])?[“\s]*([^\s\x01，。；并“”]+)", have),
        (
            r"(?:确保|确认|检查)?(?:一[个副把只台])?“?([^\s\x01，。；并“”不没]+?)”?(?:已经?(?:加入|在)购物车|在购物车[里中](?<next>[，。；\n]|$))",
            have,
        ),
        (r#"\badd (?:an? |the |one )?["“]?([^\n"”]+?)["”]? to (?:the |my )?(?:shopping )?cart"#, add),
        (
            r"(?:然后)?[把将]?(?:一[个副把只台])?[“\s]*([^\s\x01，。；把将并再“”]*?)[”\s]*(?:加入|添加到|加到)购物车",
            add,
        ),
        (r"\b(?:empty|clear) (?:the |my )?(?:shopping )?cart|清空购物车", |_, _| Some(Task::EmptyCart)),
        (r"\b(?:open|view) (?:the |my )?(?:shopping )?cart|(?:打开|查看|进入)购物车", |_, _| {
            Some(Task::OpenCart)
        }),
        (r"\bcheck ?out\b|\bplace (?:the |an )?order|结算|下单|提交订单", |_, _| {
            Some(Task::CheckOut)
        }),
        (r"\b(?:sign|log) ?out\b|退出登录", |_, _| Some(Task::SignOut)),
        (
            r"\b(?:signed|logged) out|\b(?:not|nobody is|no one is|no user is) (?:signed|logged) in|(?:未|没有)登录|已登出",
            |_, clause| unless_question(Task::SignOut, clause),
        ),
        (r"\bcontact (?:customer )?support|联系客服", |_, _| Some(Task::ContactSupport)),
        // "Home page" is a task only if no other task matched. In "search on the home page", it just names a place.
        (r"\bhome ?page|首页|主页", |_, clause| {
            unless_question(Task::ShopHome, clause).filter(|_| !clause.contains(MATCHED_MARK))
        }),
        (r"dark (?:mode|theme)|深色模式", |_, clause| {
            Some(Task::Switch(DARK_MODE, desired_switch_state(clause)))
        }),
        (r"bluetooth|蓝牙", |_, clause| Some(Task::Switch(BLUETOOTH, desired_switch_state(clause)))),
        (r"wlan|wi-?fi|无线网络", |_, clause| Some(Task::Switch(WLAN, desired_switch_state(clause)))),
        (r"\b(?:phone|device)(?:'s)? model|\bmodel (?:name|number|of|is)|型号", |_, _| {
            Some(Task::ReadModel)
        }),
        (
            r"(?:\b(?:open|launch|start)(?: the)?|打开|启动|进入)\s*(?:settings|(?:系统)?设置)",
            |_, _| Some(Task::Open(App::SETTINGS)),
        ),
        (r"(?:\b(?:open|launch|start)(?: the)?|打开|启动|进入)\s*(?:camera|相机)", |_, _| {
            Some(Task::Open(App::CAMERA))
        }),
        (
            r"(?:\b(?:open|launch|start)(?: the)?|打开|启动|进入)\s*(?:(?:com\.example\.)?shop|商城)",
            |_, _| Some(Task::Open(App::SHOP)),
        ),
        (r"\b(?:go|return) (?:home|to the home screen)|(?:回到|返回)桌面", |_, _| Some(Task::GoHome)),
        (r"\bon the home screen|[在于]桌面", |_, clause| {
            unless_question(Task::GoHome, clause).filter(|_| !clause.contains(MATCHED_MARK))
        }),
        (r"\bshop is open|商城已打开", |_, clause| unless_question(Task::Open(App::SHOP), clause)),
        (r"\bsettings is open|设置已打开", |_, clause| {
            unless_question(Task::Open(App::SETTINGS), clause)
        }),
    ];
    // Word boundaries are ASCII ones, so that a Chinese character beside a word ends it.
    let compile = |pattern: &str| {
        let pattern = pattern.replace("QUOTED", QUOTED).replace("CREDENTIALS", CREDENTIALS);
        regex(&format!("(?i){}", pattern.replace(r"\b", r"(?-u:\b)")))
    };
    rules.map(|(pattern, make)| (compile(pattern), make)).into()
});

fn argument(found: &Captures) -> Option<String> {
    found.iter().skip(1).flatten().next().map(|argument| argument.as_str().into())
}

fn sign_in(found: &Captures, _: &str) -> Option<Task> {
    let bare = found.get(4).map(|bare| bare.as_str().trim_end_matches(['.', ',', ';']));
    let bracketed = found.get(4).is_some_and(|bare| found[0][..found[0].len() - bare.len()].contains('('));
    let bare = bare.map(|bare| bare.strip_suffix(')').filter(|_| bracketed).unwrap_or(bare));
    let password = bare.or(found.get(2).or(found.get(3)).map(|quoted| quoted.as_str()))?;
    Some(Task::SignIn { user: argument(found)?, password: password.into() })
}

fn add(found: &Captures, _: &str) -> Option<Task> {
    let vague = |name: &String| {
        ["", "it", "them", "product", "item", "它", "其", "商品"].contains(&name.as_str())
            || name.contains("first")
            || name.contains("第一")
    };
    Some(Task::Add(argument(found).filter(|name| !vague(name))))
}

fn have(found: &Captures, clause: &str) -> Option<Task> {
    let negative = clause.to_lowercase().split_whitespace().any(|word| word == "no");
    unless_question(
        if negative { Task::Unknown(clause.trim().into()) } else { Task::Have(argument(found)?) },
        clause,
    )
}

/// Returns the task that establishes a state, unless the clause only asks about that state.
fn unless_question(task: Task, clause: &str) -> Option<Task> {
    (!is_question(clause)).then_some(task)
}

fn is_question(clause: &str) -> bool {
    static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?i)^\s*is\b|\b(?:whether|if|check|verify|confirm|tell|expected)\b|是否|确认|检查|预期")
    });
    QUESTION.is_match(clause)
}

/// Returns whether the clause wants a switch on or off, or `None` if it only asks about the switch.
fn desired_switch_state(clause: &str) -> Option<bool> {
    static OFF: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(?:off|disabled?|not)\b|关闭|关掉|未"));
    static ON: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(?:on|enabled?|to)\b|打开|开启|切换"));
    static PAGE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\bpage\b|页面"));
    if is_question(clause) || PAGE.is_match(clause) {
        None
    } else if OFF.is_match(clause) {
        Some(false)
    } else if ON.is_match(clause) {
        Some(true)
    } else {
        None
    }
}

/// Returns the tasks in the order in which the goal names them. The list is never empty.
pub(super) fn tasks(goal: &str, mode: ParseMode) -> Vec<Task> {
    static BREAK: LazyLock<Regex> = LazyLock::new(|| regex(CLAUSE_BREAK));
    static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?i)^(?:in|on|from) |\b(?:check|verify|confirm|tell|report|read|should|sure|please)\b|确认|告诉|查看|检查|应|^在",
        )
    });
    static SIGNING_IN: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\b(?:sign|log)(?:g?ed)? ?in\b|登录"));
    let mut unmatched = goal.to_owned();
    let mut found = Vec::new();
    for (rule, make) in RULES.iter() {
        while let Some(matched) = rule.captures(&unmatched) {
            let whole = matched.get_match();
            let end = matched.name("next").map_or(whole.end(), |next| next.start());
            let before = BREAK.split(&unmatched[..whole.start()]).last().unwrap_or_default();
            let after = BREAK.split(&unmatched[whole.end()..]).next().unwrap_or_default();
            let clause = format!("{before}{}{after}", whole.as_str());
            if let Some(task) = make(&matched, &clause) {
                found.push((whole.start(), task));
            }
            let span = whole.start()..end;
            unmatched.replace_range(span.clone(), &MATCHED_MARK.repeat(span.len()));
        }
    }
    if mode == ParseMode::Strict || !unmatched.contains('\n') {
        let signs_in = found.iter().any(|(_, task)| matches!(task, Task::SignIn { .. }));
        let is_aside = |clause: &str| ASIDE.is_match(clause) || (signs_in && SIGNING_IN.is_match(clause));
        let clauses = BREAK.split(&unmatched).map(str::trim);
        let unknown = clauses.filter(|clause| {
            clause.contains(char::is_alphanumeric) && !clause.contains(MATCHED_MARK) && !is_aside(clause)
        });
        found.extend(
            unknown.map(|clause| (unmatched.find(clause).unwrap_or_default(), Task::Unknown(clause.into()))),
        );
    }
    found.sort_by_key(|(offset, _)| *offset);
    let mut tasks = Vec::new();
    for (_, task) in found {
        let repeats =
            if mode == ParseMode::Strict { tasks.last() == Some(&task) } else { tasks.contains(&task) };
        if !repeats {
            tasks.push(task);
        }
    }
    if tasks.is_empty() { vec![Task::Unknown(goal.lines().next().unwrap_or_default().into())] } else { tasks }
}

/// Returns whether the goal has more Chinese characters than English words. The model then answers in
/// Chinese.
pub(super) fn is_chinese(goal: &str) -> bool {
    let characters = goal.chars().filter(|character| ('\u{4e00}'..='\u{9fff}').contains(character)).count();
    let words = goal.split(|character: char| !character.is_ascii_alphabetic());
    characters > words.filter(|word| !word.is_empty()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_become_tasks_in_the_order_of_the_goal() {
        let check = |goal, mode, expected: &[Task]| assert_eq!(tasks(goal, mode), expected, "{goal}");
        check(
            "Check out, then open Settings",
            ParseMode::Lenient,
            &[Task::CheckOut, Task::Open(App::SETTINGS)],
        );
        check(
            "把咖啡杯加入购物车并结算",
            ParseMode::Lenient,
            &[Task::Add(Some("咖啡杯".into())), Task::CheckOut],
        );
        check("Type \"check out\"", ParseMode::Lenient, &[Task::Type("check out".into())]);
        check("Turn Wi-Fi off", ParseMode::Lenient, &[Task::Switch(WLAN, Some(false))]);
        check("Is Bluetooth on?", ParseMode::Lenient, &[Task::Switch(BLUETOOTH, None)]);
        check("Hello\nSign out", ParseMode::Lenient, &[Task::SignOut]);
        check("Hello\nSign out", ParseMode::Strict, &[Task::Unknown("Hello".into()), Task::SignOut]);
    }
}
