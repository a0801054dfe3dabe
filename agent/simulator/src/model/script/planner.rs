//! Decides the next action for one task from the screen. This file opens apps and handles Settings, and
//! `shopping.rs` handles the shop.

use serde_json::{Value, json};

use super::goal::{App, Setting, Task};
use super::screen::{Element, Screen};
use crate::LAUNCHER;
use crate::model::Call;
use crate::model::prompt::Prompt;

pub(super) enum PlannerDecision {
    /// The task needs this tool call, and the string is the thought that explains it.
    Act(String, Call),
    /// The task is done, and the string is the evidence.
    Done(String),
    /// The screen shows that the task failed, and the string says how.
    Failed(String),
    /// The model cannot do the task. This says nothing about whether the app works.
    Unable(String),
}

pub(super) struct TaskPlanner<'a> {
    pub prompt: &'a Prompt,
    pub screen: &'a Screen<'a>,
    pub transcript: &'a str,
    /// The task's number, such as `(2/3) `. It is empty if the goal has only one task.
    pub thought_prefix: String,
    pub chinese: bool,
}

impl TaskPlanner<'_> {
    /// Returns the text in the language of the goal.
    pub fn localize(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        if self.chinese { chinese.into() } else { english.into() }
    }

    /// Returns the text in the language of the goal, after the task's number.
    pub fn new_thought(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        self.thought_prefix.clone() + &self.localize(english, chinese)
    }

    /// Returns whether the model has had this thought before, which means that it has taken the action.
    pub fn has_thought(&self, thought: &str) -> bool {
        self.transcript.contains(thought)
    }

    /// Describes a task as an item of a plan. The description leaves out any password.
    pub fn describe(&self, task: &Task) -> String {
        match task {
            Task::Open(app) => self.localize(format!("Open {}", app.english), format!("打开{}", app.chinese)),
            Task::GoHome => self.localize("Go to the home screen", "回到桌面"),
            Task::Switch(Setting { english, chinese, .. }, wanted) => match wanted {
                Some(true) => self.localize(format!("Turn on {english}"), format!("开启{chinese}")),
                Some(false) => self.localize(format!("Turn off {english}"), format!("关闭{chinese}")),
                None => self.localize(format!("Look at {english}"), format!("查看{chinese}")),
            },
            Task::ReadModel => self.localize("Read the phone's model", "查看手机型号"),
            Task::SignIn { user, .. } => {
                self.localize(format!("Sign in as {user}"), format!("登录账号 {user}"))
            }
            Task::SignOut => self.localize("Sign out", "退出登录"),
            Task::Type(_) => self.localize("Type the text in the search box", "在搜索框输入文字"),
            Task::Search(query) => self.localize(format!("Search for {query}"), format!("搜索{query}")),
            Task::Add(Some(name)) => {
                self.localize(format!("Add {name} to the cart"), format!("把{name}加入购物车"))
            }
            Task::Add(None) => self.localize("Add the first product to the cart", "把第一件商品加入购物车"),
            Task::Have(name) => {
                self.localize(format!("Have {name} in the cart"), format!("确保购物车里有{name}"))
            }
            Task::ShopHome => self.localize("Go to the shop's home page", "回到商城首页"),
            Task::ContactSupport => self.localize("Contact support", "联系客服"),
            Task::OpenCart => self.localize("Open the cart", "打开购物车"),
            Task::EmptyCart => self.localize("Empty the cart", "清空购物车"),
            Task::CheckOut => self.localize("Check out", "结算下单"),
            Task::See(text) => self.localize(format!("See {text}"), format!("看到{text}")),
            Task::Unknown(clause) => clause.clone(),
        }
    }

    pub fn next(&self, task: &Task) -> PlannerDecision {
        let app = match task {
            Task::Unknown(_) => {
                return PlannerDecision::Unable(
                    self.localize("This scripted model does not know how.", "脚本模型不会这项操作。"),
                );
            }
            Task::See(text) if self.screen.shows(text) => {
                return PlannerDecision::Done(self.describe_seen(text));
            }
            Task::See(_) if self.screen.elements.is_empty() => {
                return PlannerDecision::Unable(self.no_screen_text());
            }
            Task::See(_) => {
                return PlannerDecision::Failed(
                    self.localize("It is not on the screen.", "屏幕上没有这段文字。"),
                );
            }
            Task::GoHome if self.screen.app == LAUNCHER => {
                return PlannerDecision::Done(self.localize("The home screen is showing.", "已回到桌面。"));
            }
            Task::GoHome => return self.go_home(),
            Task::ContactSupport if self.has_thought(&self.contact_support_thought()) => {
                return self.check_handoff();
            }
            Task::Open(app) => *app,
            Task::Switch(..) | Task::ReadModel => App::SETTINGS,
            _ => App::SHOP,
        };
        if self.screen.app != app.bundle {
            return self.open(app, task);
        }
        match task {
            Task::Open(_) => PlannerDecision::Done(
                self.localize(format!("{} is open.", app.english), format!("{}已打开。", app.chinese)),
            ),
            _ if self.screen.elements.is_empty() => PlannerDecision::Unable(self.no_screen_text()),
            Task::Switch(setting, wanted) => self.switch(*setting, *wanted),
            Task::ReadModel => self.read_model(),
            _ => self.shop(task),
        }
    }

    pub fn no_screen_text(&self) -> String {
        self.localize(
            "This scripted model reads the screen's text, and was given none.",
            "脚本模型只能读屏幕文字，但没有收到。",
        )
    }

    pub fn describe_seen(&self, text: &str) -> String {
        self.localize(format!("The screen shows \"{text}\"."), format!("屏幕显示“{text}”。"))
    }

    pub fn act(&self, thought: String, tool: &str, arguments: Value) -> PlannerDecision {
        PlannerDecision::Act(thought, Call::new(tool, arguments))
    }

    pub fn tap(&self, element: &Element, thought: String) -> PlannerDecision {
        self.act(thought, "click", json!({"index": element.index}))
    }

    /// Taps the control that has this text. If the screen has no such control, it goes back.
    pub fn tap_or_back(&self, text: &str, thought: String) -> PlannerDecision {
        self.screen.control(text).map_or_else(|| self.go_back(), |control| self.tap(control, thought))
    }

    fn go_home(&self) -> PlannerDecision {
        self.act(self.new_thought("Press Home.", "按主页键。"), "system_button", json!({"button": "home"}))
    }

    fn go_back(&self) -> PlannerDecision {
        let thought =
            self.new_thought("What I need is not here, so I go back.", "这里没有需要的内容，先返回。");
        self.act(thought, "system_button", json!({"button": "back"}))
    }

    /// Swipes vertically in the middle of the screen. `from` and `to` are percentages of the screen's height.
    pub fn swipe(&self, thought: String, from: u32, to: u32) -> PlannerDecision {
        let Some((width, height)) = self.screen.size else {
            return PlannerDecision::Unable(
                self.localize("I was not told the screen's size.", "不知道屏幕尺寸。"),
            );
        };
        let point = |percent: u32| [u64::from(width / 2), u64::from(height) * u64::from(percent) / 100];
        self.act(
            thought,
            "swipe",
            json!({"coordinate": point(from), "coordinate2": point(to), "duration": 0.4}),
        )
    }

    fn open(&self, app: App, task: &Task) -> PlannerDecision {
        let notices = self.prompt.tagged("notices").unwrap_or_default().to_lowercase();
        // A crash that happened before the model's first action belongs to an earlier phase.
        let crashed =
            notices.contains("crash") && notices.contains(app.bundle) && !self.transcript.trim().is_empty();
        if crashed
            || (matches!(task, Task::Add(_) | Task::Have(_)) && self.has_thought(&self.add_to_cart_thought()))
        {
            return PlannerDecision::Failed(self.localize("The app closed by itself.", "应用意外退出。"));
        }
        let cover = self.screen.shows("Swipe up to unlock");
        let keypad = self.screen.shows(" PIN");
        let unlocking = self.new_thought("The phone is locked, so I unlock it.", "手机已锁屏，先解锁。");
        let thought = self.new_thought(format!("Open {}.", app.english), format!("打开{}。", app.chinese));
        if (cover || keypad) && self.prompt.offers("unlock_device") {
            self.act(unlocking, "unlock_device", json!({}))
        } else if cover {
            self.swipe(unlocking, 80, 30)
        } else if keypad {
            PlannerDecision::Unable(
                self.localize("The phone asks for a PIN that I do not have.", "手机需要锁屏密码。"),
            )
        } else if self.prompt.offers("open_app") {
            self.act(thought, "open_app", json!({"text": self.localize(app.english, app.chinese)}))
        } else {
            let icon = self.screen.control(&format!("{} {}", app.chinese, app.english));
            icon.map_or_else(|| self.go_home(), |icon| self.tap(icon, thought))
        }
    }

    fn switch(
        &self,
        Setting { english, chinese, row, page }: Setting,
        wanted: Option<bool>,
    ) -> PlannerDecision {
        let toggle = self.screen.elements.iter().find(|element| element.class == "Toggle");
        let Some(toggle) = toggle.filter(|_| self.screen.page == page) else {
            return self.tap_or_back(
                row,
                self.new_thought(
                    format!("The {english} switch is under \"{row}\"."),
                    format!("{chinese}开关在“{row}”里。"),
                ),
            );
        };
        let on = toggle.has_flag("checked");
        let (word, state) = if on { ("on", "已开启") } else { ("off", "已关闭") };
        if wanted.is_none_or(|wanted| wanted == on) {
            return PlannerDecision::Done(
                self.localize(format!("The {english} switch is {word}."), format!("{chinese}{state}。")),
            );
        }
        self.tap(
            toggle,
            self.new_thought(
                format!("The {english} switch is {word}, so I tap it."),
                format!("{chinese}{state}，点击开关。"),
            ),
        )
    }

    fn read_model(&self) -> PlannerDecision {
        match self.screen.texts().skip_while(|text| *text != "型号 Model").nth(1) {
            Some(model) => PlannerDecision::Done(
                self.localize(format!("The phone's model is {model}."), format!("手机型号是 {model}。")),
            ),
            None => self.tap_or_back(
                "关于本机 About phone",
                self.new_thought("The model is under \"About phone\".", "型号在“关于本机”里。"),
            ),
        }
    }
}
