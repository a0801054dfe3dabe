use serde_json::Value;

use super::server::Response;
use super::{Lab, Output, Server};

pub const TOKEN: &str = "a-made-up-farm-token";

impl Lab {
    /// Starts a farm that serves this lab's phones. It uses a free port unless `options` has `--bind`.
    pub fn farm(&self, options: &[&str]) -> Server {
        let anywhere = if options.contains(&"--bind") { &[][..] } else { &["--bind", "127.0.0.1:0"] };
        Server::start(self, &[&["farm", "serve", "--token", TOKEN], anywhere, options].concat())
    }

    /// Builds a command that can reach phones only through the farm at `url`.
    pub fn farm_client(&self, url: &str, arguments: &[&str]) -> std::process::Command {
        let mut command = self.command(&[arguments, &["--remote", url]].concat());
        command.env("HARMONYRUN_FARM_TOKEN", TOKEN).env("HDC_SERVER_PORT", "not a port");
        command
    }

    pub fn through(&self, url: &str, arguments: &[&str]) -> Output {
        self.farm_client(url, arguments).output().unwrap().into()
    }
}

impl Server {
    /// Sends an API request with the farm's token.
    pub fn api(&self, method: &str, route: &str, body: Value) -> Response {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(method, &format!("/v1/{route}"), &[("Authorization", &format!("Bearer {TOKEN}"))], &body)
    }

    pub fn free_phones(&self) -> Value {
        self.get("/v1/health").json()["devices_free"].take()
    }
}
