//! Finding the installed app that the model means: by its name if possible, and otherwise by asking a model.

use device::{App, Quoted};
use llm::{Message, ModelRequest, Tool};
use minijinja::context;
use serde_json::json;

use super::ToolError;
use crate::ModelRole;
use crate::session::Session;
use crate::verdict::Verdict;

const TOOL: &str = "choose_app";

pub(super) async fn find_app<'a>(session: &'a Session<'_>, query: &str) -> Result<&'a App, ToolError> {
    let apps = session.apps().await?;
    if let Some(app) = find_by_name(apps, query) {
        return Ok(app);
    }
    let line = |app: &App| {
        format!("{}\t{}", app.package, app.name.as_deref().unwrap_or("").replace(['\t', '\n', '<'], " "))
    };
    let values = context!(apps => apps.iter().map(line).collect::<Vec<_>>());
    let properties = json!({"bundle": {"type": ["string", "null"]}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["bundle"]});
    let request = ModelRequest {
        system: session.setup.prompts.render("app_opener.md", values).map_err(Verdict::from)?,
        tools: vec![Tool { name: TOOL.into(), description: "Name the app.".into(), parameters }],
        messages: vec![
            Message::CacheAnchor,
            Message::user(format!("<request>{}</request>", query.replace('<', " "))),
        ],
        forced_tool: Some(TOOL.into()),
    };
    let reply = session.ask(ModelRole::AppOpener, &request).await.map_err(Verdict::from)?;
    let bundle =
        reply.runnable_calls().first().map(|call| call.args.to_value()["bundle"].take()).unwrap_or_default();
    apps.iter()
        .find(|app| bundle == *app.package)
        .ok_or_else(|| ToolError::Refused(format!("no installed app was found for {}", Quoted(query))))
}

/// Finds the app whose bundle is `query`, or else the only app whose name is `query` or has it as a word.
///
/// It is not enough that an app's name occurs in the query: "Photos Pro" is not "Photos".
fn find_by_name<'a>(apps: &'a [App], query: &str) -> Option<&'a App> {
    if let Some(app) = apps.iter().find(|app| app.package == query.trim()) {
        return Some(app);
    }
    let normalize = |text: &str| text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let query = normalize(query);
    if query.is_empty() {
        return None;
    }
    let only_app = |matches: &dyn Fn(&str) -> bool| {
        let mut found = apps.iter().filter(|app| app.name.as_deref().is_some_and(matches));
        found.next().filter(|_| found.next().is_none())
    };
    only_app(&|name| normalize(name) == query)
        .or_else(|| only_app(&|name| name.split_whitespace().any(|word| normalize(word) == query)))
}
