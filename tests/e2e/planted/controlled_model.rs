//! A fake model whose tool calls the test chooses. It adds harmless random variation, as real runs have.

use std::net::{TcpListener, TcpStream};

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use serde_json::{Value, json};
use simulator::{PopUp, SimulatedPhone};

use crate::support::http::{read_request, respond};

const ADVERTS: [&str; 6] =
    ["今日特价", "满 99 包邮", "新人立减", "Flash sale", "会员日双倍积分", "Gift ideas"];

pub struct ControlledModel<'a> {
    pub phone: &'a SimulatedPhone,
    listener: &'a TcpListener,
    waiting: Option<TcpStream>,
    /// The step whose screen the agent is looking at.
    pub step: u32,
    pub noise: TestRng,
    /// The probability that the advert changes at each step, or `None` if there is no advert.
    rotation: Option<f64>,
}

pub fn pop_up(swallows_the_tap: bool) -> Option<PopUp> {
    Some(PopUp { title: "喜欢商城吗？Rate us".into(), swallows_the_tap })
}

impl<'a> ControlledModel<'a> {
    pub fn new(
        phone: &'a SimulatedPhone,
        listener: &'a TcpListener,
        noise: TestRng,
        rotation: Option<f64>,
    ) -> Self {
        let mut model = Self { phone, listener, waiting: None, step: 0, noise, rotation };
        model.change_advert(1.0);
        phone.switch(|switches| switches.advert = switches.next_advert.take());
        model
    }

    /// The advert changes with the next gesture. If it changed at once, the agent might see the screen
    /// move while it waits for the reply, and would then drop the reply and ask again.
    fn change_advert(&mut self, chance: f64) {
        if self.rotation.is_some() && self.noise.random_bool(chance) {
            let advert = ADVERTS[self.noise.random_range(0..ADVERTS.len())];
            self.phone.switch(|switches| switches.next_advert = Some(advert.into()));
        }
    }

    pub fn wait_for_next_request(&mut self) {
        let (stream, _) = self.listener.accept().unwrap();
        read_request(&stream);
        (self.waiting, self.step) = (Some(stream), self.step + 1);
    }

    pub fn call(&mut self, name: &str, arguments: Value) {
        self.change_advert(self.rotation.unwrap_or(0.0));
        let call = json!({"id": format!("call{}", self.step), "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
        let reply = json!({"choices": [{"message": {"role": "assistant", "content": "Next.", "tool_calls": [call]}, "finish_reason": "tool_calls"}]});
        respond(self.waiting.take().unwrap(), 200, &reply);
        if name != "complete" {
            self.wait_for_next_request();
        }
    }

    /// Closes any open dialog, and sometimes adds a needless wait step.
    pub fn close_dialog_and_maybe_wait(&mut self) {
        if let Some((x, y)) = self.phone.locate("关闭 Close") {
            self.call("click_at", json!({"x": x, "y": y}));
        }
        if self.noise.random_bool(0.12) {
            self.call("wait", json!({"duration": 0}));
        }
    }

    pub fn tap_at_once(&mut self, name: &str) {
        let (x, y) = self.phone.locate(name).unwrap_or_else(|| panic!("{name} is not on the screen"));
        self.call("click_at", json!({"x": x, "y": y}));
    }

    /// Taps the element and returns the number of that step. Sometimes a dialog opens after the tap.
    pub fn tap(&mut self, name: &str) -> u32 {
        self.close_dialog_and_maybe_wait();
        if !["back", "price"].contains(&name) && self.noise.random_bool(0.07) {
            self.phone.switch(|switches| switches.pop_up = pop_up(false));
        }
        self.tap_at_once(name);
        self.step - 1
    }

    /// Sometimes opens another tab and then returns to `tab`.
    pub fn maybe_visit_other_tab(&mut self, tab: &str) {
        if self.noise.random_bool(0.15) {
            self.tap("tab_account");
            self.tap(tab);
        }
    }

    /// Scrolls until the element is visible. Each swipe has a random length.
    pub fn scroll_to(&mut self, name: &str) {
        self.close_dialog_and_maybe_wait();
        while self.phone.locate(name).is_none_or(|(_, y)| y >= 1000) {
            let distance = self.noise.random_range(300..600);
            self.call(
                "swipe",
                json!({"coordinate": [270, 950], "coordinate2": [270, 950 - distance], "duration": 0.4}),
            );
        }
    }
}
