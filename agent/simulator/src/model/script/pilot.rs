//! The next move towards one task, read off the screen: opening apps, and Settings.

use serde_json::{Value, json};

use super::goal::{App, Setting, Task};
use super::screen::{Element, Screen};
use crate::LAUNCHER;
use crate::model::Call;
use crate::model::prompt::Prompt;

pub(super) enum Move {
    /// A thought and its call.
    Act(String, Call),
    /// With what shows it.
    Done(String),
    /// The screen shows that it went wrong, in this way.
    Failed(String),
    /// The model lacks the means, which says nothing about the app.
    Unable(String),
}

pub(super) struct Pilot<'a> {
    pub prompt: &'a Prompt,
    pub screen: &'a Screen<'a>,
    pub record: &'a str,
    /// What this task's thoughts start with.
    pub number: String,
    pub chinese: bool,
}

impl Pilot<'_> {
    pub fn say(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        if self.chinese { chinese.into() } else { english.into() }
    }

    pub fn think(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        self.number.clone() + &self.say(english, chinese)
    }

    pub fn has_thought(&self, thought: &str) -> bool {
        self.record.contains(thought)
    }

    /// A task as an item of a plan. It leaves out the password.
    pub fn describe(&self, task: &Task) -> String {
        match task {
            Task::Open(app) => self.say(format!("Open {}", app.english), format!("打开{}", app.chinese)),
            Task::GoHome => self.say("Go to the home screen", "回到桌面"),
            Task::Switch(Setting { english, chinese, .. }, wanted) => match wanted {
                Some(true) => self.say(format!("Turn on {english}"), format!("开启{chinese}")),
                Some(false) => self.say(format!("Turn off {english}"), format!("关闭{chinese}")),
                None => self.say(format!("Look at {english}"), format!("查看{chinese}")),
            },
            Task::ReadModel => self.say("Read the phone's model", "查看手机型号"),
            Task::SignIn { user, .. } => self.say(format!("Sign in as {user}"), format!("登录账号 {user}")),
            Task::SignOut => self.say("Sign out", "退出登录"),
            Task::Type(_) => self.say("Type the text in the search box", "在搜索框输入文字"),
            Task::Search(query) => self.say(format!("Search for {query}"), format!("搜索{query}")),
            Task::Add(Some(name)) => {
                self.say(format!("Add {name} to the cart"), format!("把{name}加入购物车"))
            }
            Task::Add(None) => self.say("Add the first product to the cart", "把第一件商品加入购物车"),
            Task::Have(name) => self.say(format!("Have {name} in the cart"), format!("确保购物车里有{name}")),
            Task::ShopHome => self.say("Go to the shop's home page", "回到商城首页"),
            Task::ContactSupport => self.say("Contact support", "联系客服"),
            Task::OpenCart => self.say("Open the cart", "打开购物车"),
            Task::EmptyCart => self.say("Empty the cart", "清空购物车"),
            Task::CheckOut => self.say("Check out", "结算下单"),
            Task::See(text) => self.say(format!("See {text}"), format!("看到{text}")),
            Task::Unknown(clause) => clause.clone(),
        }
    }

    pub fn next(&self, task: &Task) -> Move {
        let app = match task {
            Task::Unknown(_) => {
                return Move::Unable(
                    self.say("This scripted model does not know how.", "脚本模型不会这项操作。"),
                );
            }
            Task::See(text) if self.screen.shows(text) => return Move::Done(self.seen(text)),
            Task::See(_) if self.screen.elements.is_empty() => return Move::Unable(self.blind()),
            Task::See(_) => {
                return Move::Failed(self.say("It is not on the screen.", "屏幕上没有这段文字。"));
            }
            Task::GoHome if self.screen.app == LAUNCHER => {
                return Move::Done(self.say("The home screen is showing.", "已回到桌面。"));
            }
            Task::GoHome => return self.press("home"),
            Task::ContactSupport if self.has_thought(&self.contacting()) => return self.handed_off(),
            Task::Open(app) => *app,
            Task::Switch(..) | Task::ReadModel => App::SETTINGS,
            _ => App::SHOP,
        };
        if self.screen.app != app.bundle {
            return self.open(app, task);
        }
        match task {
            Task::Open(_) => {
                Move::Done(self.say(format!("{} is open.", app.english), format!("{}已打开。", app.chinese)))
            }
            _ if self.screen.elements.is_empty() => Move::Unable(self.blind()),
            Task::Switch(setting, wanted) => self.switch(*setting, *wanted),
            Task::ReadModel => self.read_model(),
            _ => self.shop(task),
        }
    }

    pub fn blind(&self) -> String {
        self.say(
            "This scripted model reads the screen's text, and was given none.",
            "脚本模型只能读屏幕文字，但没有收到。",
        )
    }

    pub fn seen(&self, text: &str) -> String {
        self.say(format!("The screen shows \"{text}\"."), format!("屏幕显示“{text}”。"))
    }

    pub fn act(&self, thought: String, tool: &str, arguments: Value) -> Move {
        Move::Act(thought, Call::new(tool, arguments))
    }

    pub fn tap(&self, element: &Element, thought: String) -> Move {
        self.act(thought, "click", json!({"index": element.index}))
    }

    /// Taps a control, or goes back in search of it.
    pub fn tap_or_back(&self, text: &str, thought: String) -> Move {
        self.screen.control(text).map_or_else(|| self.press("back"), |control| self.tap(control, thought))
    }

    pub fn press(&self, button: &str) -> Move {
        let thought = match button {
            "home" => self.think("Press Home.", "按主页键。"),
            _ => self.think("What I need is not here, so I go back.", "这里没有需要的内容，先返回。"),
        };
        self.act(thought, "system_button", json!({"button": button}))
    }

    /// Drags down the middle of the screen, between two percentages of its height.
    pub fn swipe(&self, thought: String, from: u32, to: u32) -> Move {
        let Some((width, height)) = self.screen.size else {
            return Move::Unable(self.say("I was not told the screen's size.", "不知道屏幕尺寸。"));
        };
        let point = |percent: u32| [u64::from(width / 2), u64::from(height) * u64::from(percent) / 100];
        self.act(
            thought,
            "swipe",
            json!({"coordinate": point(from), "coordinate2": point(to), "duration": 0.4}),
        )
    }

    fn open(&self, app: App, task: &Task) -> Move {
        let notices = self.prompt.tagged("notices").unwrap_or_default().to_lowercase();
        // A crash from before the first move belongs to an earlier phase.
        let crashed =
            notices.contains("crash") && notices.contains(app.bundle) && !self.record.trim().is_empty();
        if crashed || (matches!(task, Task::Add(_) | Task::Have(_)) && self.has_thought(&self.adding())) {
            return Move::Failed(self.say("The app closed by itself.", "应用意外退出。"));
        }
        let (cover, keypad) = (self.screen.shows("Swipe up to unlock"), self.screen.shows(" PIN"));
        let unlocking = self.think("The phone is locked, so I unlock it.", "手机已锁屏，先解锁。");
        let thought = self.think(format!("Open {}.", app.english), format!("打开{}。", app.chinese));
        if (cover || keypad) && self.prompt.offers("unlock_device") {
            self.act(unlocking, "unlock_device", json!({}))
        } else if cover {
            self.swipe(unlocking, 80, 30)
        } else if keypad {
            Move::Unable(self.say("The phone asks for a PIN that I do not have.", "手机需要锁屏密码。"))
        } else if self.prompt.offers("open_app") {
            self.act(thought, "open_app", json!({"text": self.say(app.english, app.chinese)}))
        } else {
            let icon = self.screen.control(&format!("{} {}", app.chinese, app.english));
            icon.map_or_else(|| self.press("home"), |icon| self.tap(icon, thought))
        }
    }

    fn switch(&self, Setting { english, chinese, row, page }: Setting, wanted: Option<bool>) -> Move {
        let toggle = self.screen.elements.iter().find(|element| element.class == "Toggle");
        let Some(toggle) = toggle.filter(|_| self.screen.page == page) else {
            return self.tap_or_back(
                row,
                self.think(
                    format!("The {english} switch is under \"{row}\"."),
                    format!("{chinese}开关在“{row}”里。"),
                ),
            );
        };
        let on = toggle.is_marked("checked");
        let (word, state) = if on { ("on", "已开启") } else { ("off", "已关闭") };
        if wanted.is_none_or(|wanted| wanted == on) {
            return Move::Done(
                self.say(format!("The {english} switch is {word}."), format!("{chinese}{state}。")),
            );
        }
        self.tap(
            toggle,
            self.think(
                format!("The {english} switch is {word}, so I tap it."),
                format!("{chinese}{state}，点击开关。"),
            ),
        )
    }

    fn read_model(&self) -> Move {
        match self.screen.texts().skip_while(|text| *text != "型号 Model").nth(1) {
            Some(model) => Move::Done(
                self.say(format!("The phone's model is {model}."), format!("手机型号是 {model}。")),
            ),
            None => self.tap_or_back(
                "关于本机 About phone",
                self.think("The model is under \"About phone\".", "型号在“关于本机”里。"),
            ),
        }
    }
}
