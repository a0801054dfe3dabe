//! Decides the next action for a task in the shop.

use serde_json::json;

use super::goal::Task;
use super::planner::{PlannerDecision, TaskPlanner};
use super::screen::Element;
use crate::{LAUNCHER, SHOP};

const EMPTY_CART: &str = "Your cart is empty";
const NO_RESULTS: &str = "No results";
const WRONG_PASSWORD: &str = "Wrong name or password";

/// Returns whether a field shows a text. The prompt changes white space and shortens long labels, so both are
/// allowed for.
fn field_holds(field: &Element, text: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let shown = squeezed(&field.label);
    let text = squeezed(text);
    shown == text || shown.strip_suffix('…').is_some_and(|start| text.starts_with(start))
}

/// Returns whether `text` contains the last word of `product`. So "wireless headphones" finds "Headphones".
fn names_product(text: &str, product: &str) -> bool {
    let word = product.split_whitespace().last().unwrap_or(product);
    text.to_lowercase().contains(&word.to_lowercase())
}

impl TaskPlanner<'_> {
    pub(super) fn shop(&self, task: &Task) -> PlannerDecision {
        match task {
            Task::EmptyCart => self.empty_cart(),
            _ if self.screen.shows("Empty the cart?") => {
                self.tap_or_back("取消 Cancel", self.new_thought("Close the dialog.", "关闭对话框。"))
            }
            Task::SignIn { user, password } => self.sign_in(user, password),
            Task::SignOut => self.sign_out(),
            Task::Type(text) => self.fill_search(text).unwrap_or_else(|| {
                PlannerDecision::Done(
                    self.localize("The search box holds the text.", "搜索框里已是这段文字。"),
                )
            }),
            Task::Search(query) => self.fill_search(query).unwrap_or_else(|| self.search()),
            Task::Add(product) => self.add(product.as_deref(), false),
            Task::Have(product) => self.add(Some(product), true),
            Task::ShopHome if self.screen.page == "pages/Index" => {
                PlannerDecision::Done(self.localize("The shop's home page is showing.", "已在商城首页。"))
            }
            Task::ShopHome => self.go_to_products(),
            Task::ContactSupport if self.screen.page == "pages/Account" => {
                self.tap_or_back("联系客服 Contact support", self.contact_support_thought())
            }
            Task::ContactSupport => self.go_to_account(),
            Task::CheckOut => self.check_out(),
            _ if self.screen.page == "pages/Cart" => PlannerDecision::Done(self.cart_summary()),
            _ => self.go_to_cart(),
        }
    }

    /// Returns the message with which the shop correctly rejects bad input, if one is showing. A test may
    /// expect such a message.
    pub(super) fn rejection_message(&self) -> Option<&str> {
        [WRONG_PASSWORD, NO_RESULTS, EMPTY_CART]
            .into_iter()
            .find_map(|message| self.screen.text_with(message))
    }

    pub(super) fn contact_support_thought(&self) -> String {
        self.new_thought("Tap Contact support.", "点击联系客服。")
    }

    pub(super) fn check_handoff(&self) -> PlannerDecision {
        match self.screen.app {
            SHOP | LAUNCHER | "" => {
                PlannerDecision::Failed(self.localize("No other app is in front.", "没有跳转到其他应用。"))
            }
            app => PlannerDecision::Done(
                self.localize(format!("The shop handed off to {app}."), format!("商城已跳转到 {app}。")),
            ),
        }
    }

    fn go_to_cart(&self) -> PlannerDecision {
        self.tap_or_back("购物车 Cart", self.new_thought("Open the cart.", "打开购物车。"))
    }

    fn go_to_products(&self) -> PlannerDecision {
        self.tap_or_back("首页 Home", self.new_thought("Go to the product list.", "回到商品列表。"))
    }

    fn go_to_account(&self) -> PlannerDecision {
        self.tap_or_back("我的 Account", self.new_thought("Open the account tab.", "打开“我的”。"))
    }

    fn cart_summary(&self) -> String {
        self.describe_seen(
            self.screen.text_with("Total ¥").or(self.screen.text_with(EMPTY_CART)).unwrap_or("购物车 Cart"),
        )
    }

    /// Types into a field, or returns `None` if the field already has the text. If typing did not work the
    /// first time, the task fails.
    fn fill(&self, field: &Element, text: &str, thought: String) -> Option<PlannerDecision> {
        if field_holds(field, text) {
            None
        } else if self.has_thought(&thought) {
            let shown = &field.label;
            Some(PlannerDecision::Failed(self.localize(
                format!("The field shows \"{shown}\" instead."),
                format!("输入框里却是“{shown}”。"),
            )))
        } else {
            Some(self.act(thought, "type", json!({"index": field.index, "text": text, "clear": true})))
        }
    }

    fn fill_search(&self, text: &str) -> Option<PlannerDecision> {
        match self.screen.field("search") {
            Some(field) => {
                self.fill(field, text, self.new_thought("Type in the search box.", "在搜索框输入。"))
            }
            None => Some(self.go_to_products()),
        }
    }

    fn search(&self) -> PlannerDecision {
        let thought = self.new_thought("Tap Search.", "点击搜索。");
        if !self.has_thought(&thought) || self.screen.page != "pages/Search" {
            return self.tap_or_back("搜索 Search", thought);
        }
        if let Some(problem) = self.screen.text_with("Network error").or(self.screen.text_with(NO_RESULTS)) {
            return PlannerDecision::Failed(self.describe_seen(problem));
        }
        // A product's card has three texts: the name, the tagline and the price.
        let texts: Vec<_> = self.screen.texts().collect();
        let found = texts
            .windows(3)
            .filter(|card| card[2].starts_with('¥'))
            .map(|card| format!("{} {}", card[0], card[2]));
        let found = found.collect::<Vec<_>>().join(", ");
        PlannerDecision::Done(
            self.localize(format!("The search found: {found}."), format!("搜索结果：{found}。")),
        )
    }

    pub(super) fn add_to_cart_thought(&self) -> String {
        self.new_thought("Tap \"Add to cart\".", "点击“加入购物车”。")
    }

    fn add(&self, product: Option<&str>, unless_in_cart: bool) -> PlannerDecision {
        let fits =
            |text: &str| product.map_or(text.starts_with('¥'), |product| names_product(text, product));
        let listed = self
            .screen
            .elements
            .iter()
            .find(|element| element.class != "TextInput" && element.texts().any(fits));
        match (self.screen.page, listed) {
            ("pages/Product", Some(_)) => match self.screen.text_with("In cart") {
                Some(in_cart) if unless_in_cart || self.has_thought(&self.add_to_cart_thought()) => {
                    PlannerDecision::Done(self.describe_seen(in_cart))
                }
                _ if self.screen.shows("Add to bag") => {
                    self.tap_or_back("放入购物袋 Add to bag", self.add_to_cart_thought())
                }
                _ => self.tap_or_back("加入购物车 Add to cart", self.add_to_cart_thought()),
            },
            ("pages/Index" | "pages/Search", Some(card)) => self.tap(
                card,
                self.new_thought("The product is in the list, so I open it.", "列表里有这件商品，打开它。"),
            ),
            ("pages/Cart", Some(line)) if unless_in_cart && line.label.contains("Quantity") => {
                PlannerDecision::Done(self.describe_seen(&line.label))
            }
            ("pages/Index", None) => self.scroll_for_product(),
            _ => self.go_to_products(),
        }
    }

    fn scroll_for_product(&self) -> PlannerDecision {
        let sweeps = [
            (self.new_thought("It is not in view, so I scroll down.", "当前看不到，向下滚动。"), 70, 25),
            (self.new_thought("Still not in view, so I scroll further.", "还是没有，继续向下滚动。"), 70, 25),
            (self.new_thought("It may be above, so I scroll up.", "可能在上面，向上滚动。"), 25, 70),
            (self.new_thought("One more look, further up.", "再往上找一次。"), 25, 70),
        ];
        match sweeps.into_iter().find(|(thought, ..)| !self.has_thought(thought)) {
            Some((thought, from, to)) => self.swipe(thought, from, to),
            None => PlannerDecision::Failed(
                self.localize("The list has no such product.", "列表里没有这件商品。"),
            ),
        }
    }

    fn check_out(&self) -> PlannerDecision {
        let placing = self.new_thought("Place the order.", "提交订单。");
        match self.screen.page {
            "pages/Order" if self.has_thought(&placing) => PlannerDecision::Done(
                self.describe_seen(self.screen.text_with("Order no.").unwrap_or("下单成功 Order placed")),
            ),
            "pages/Checkout" => {
                match self.screen.text_with("Order failed").filter(|_| self.has_thought(&placing)) {
                    Some(error) => PlannerDecision::Failed(self.describe_seen(&format!(
                        "{error}\", \"{}",
                        self.screen.text_with("Total ¥").unwrap_or_default()
                    ))),
                    None => self.tap_or_back("提交订单 Place order", placing),
                }
            }
            "pages/Cart" if self.screen.shows(EMPTY_CART) => PlannerDecision::Failed(self.cart_summary()),
            "pages/Cart" => self.tap_or_back(
                "去结算 Check out",
                self.new_thought("The cart is ready, so I check out.", "购物车已就绪，去结算。"),
            ),
            _ => self.go_to_cart(),
        }
    }

    fn empty_cart(&self) -> PlannerDecision {
        if self.screen.shows("Empty the cart?") {
            self.tap_or_back(
                "确定 Confirm",
                self.new_thought("A dialog asks me to confirm.", "在对话框里确认。"),
            )
        } else if self.screen.page != "pages/Cart" {
            self.go_to_cart()
        } else if self.screen.shows(EMPTY_CART) {
            PlannerDecision::Done(self.cart_summary())
        } else {
            self.tap_or_back("清空 Empty", self.new_thought("Tap Empty.", "点击清空。"))
        }
    }

    fn sign_out(&self) -> PlannerDecision {
        match self.screen.text_with("Signed out") {
            Some(status) => PlannerDecision::Done(self.describe_seen(status)),
            None if self.screen.page == "pages/Account" => {
                self.tap_or_back("退出登录 Sign out", self.new_thought("Sign out.", "退出登录。"))
            }
            None => self.go_to_account(),
        }
    }

    fn sign_in(&self, user: &str, password: &str) -> PlannerDecision {
        let submitting =
            self.new_thought("Both fields are filled, so I log in.", "账号和密码已填好，点击登录。");
        let Some((name, secret)) = self.screen.field("username").zip(self.screen.field("password")) else {
            return if self.screen.shows("Signed out") {
                self.tap_or_back(
                    "去登录 Sign in",
                    self.new_thought("Nobody is signed in, so I open the form.", "尚未登录，打开登录页。"),
                )
            } else if self.screen.shows("Signed in")
                && (self.screen.control(user).is_some() || self.has_thought(&submitting))
            {
                PlannerDecision::Done(self.localize(
                    format!("The account page shows {user} signed in."),
                    format!("账号 {user} 已登录。"),
                ))
            } else {
                self.sign_out()
            };
        };
        if let Some(error) = self.screen.text_with(WRONG_PASSWORD).filter(|_| self.has_thought(&submitting)) {
            return PlannerDecision::Failed(self.describe_seen(error));
        }
        let typing = self.new_thought("Type the password.", "输入密码。");
        if let Some(decision) = self.fill(name, user, self.new_thought("Type the user name.", "输入用户名。"))
        {
            return decision;
        }
        if self.has_thought(&typing) {
            return self.tap_or_back("登录 Log in", submitting);
        }
        let arguments =
            json!({"index": secret.index, "text": password, "clear": true, "dismiss_after": true});
        self.act(typing, "type", arguments)
    }
}
