//! From what the model calls an app to its bundle: by rule if possible, else by asking a model.

use device::{App, Quoted};
use llm::{Message, Request, Tool};
use minijinja::context;
use serde_json::json;

use crate::Role;
use crate::session::Session;
use crate::tools::ToolError;

pub(crate) async fn find_app<'a>(session: &'a Session<'_>, wanted: &str) -> Result<&'a App, ToolError> {
    let apps = session.apps().await?;
    if let Some(app) = by_rule(apps, wanted) {
        return Ok(app);
    }
    let line = |app: &App| {
        format!("{}\t{}", app.package, app.name.as_deref().unwrap_or("").replace(['\t', '\n', '<'], " "))
    };
    let parameters = json!({"type": "object", "properties": {"bundle": {"type": ["string", "null"]}}, "required": ["bundle"]});
    let request = Request {
        system: session
            .setup
            .prompts
            .render("app_opener.md", context!(apps => apps.iter().map(line).collect::<Vec<_>>()))
            .map_err(|error| ToolError::Fatal(error.into()))?,
        tools: vec![Tool { name: "choose_app".into(), description: "Name the app.".into(), parameters }],
        messages: vec![
            Message::CacheAnchor,
            Message::user(format!("<request>{}</request>", wanted.replace('<', " "))),
        ],
        forced_tool: Some("choose_app".into()),
    };
    let reply =
        session.ask(Role::AppOpener, &request).await.map_err(|error| ToolError::Fatal(error.into()))?;
    let bundle =
        reply.runnable_calls().first().map(|call| call.args.to_value()["bundle"].take()).unwrap_or_default();
    apps.iter()
        .find(|app| bundle == *app.package)
        .ok_or_else(|| ToolError::Refused(format!("no installed app was found for {}", Quoted(wanted))))
}

/// The exact bundle; else the one app with that name, or with it among the words of its name.
/// A name that merely occurs in the request is not enough: "Photos Pro" is not "Photos".
fn by_rule<'a>(apps: &'a [App], wanted: &str) -> Option<&'a App> {
    let plain = |text: &str| text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let wanted_name = plain(wanted);
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut found = apps.iter().filter(|app| app.name.as_deref().is_some_and(matches));
        found.next().filter(|_| found.next().is_none() && !wanted_name.is_empty())
    };
    let by_bundle = apps.iter().find(|app| app.package == wanted.trim());
    by_bundle
        .or_else(|| only(&|name| plain(name) == wanted_name))
        .or_else(|| only(&|name| name.split_whitespace().any(|word| plain(word) == wanted_name)))
}
