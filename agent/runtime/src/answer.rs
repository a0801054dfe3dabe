//! A structured answer, in the shape of the user's JSON Schema.

use events::AgentNoticeKind;
use llm::{Message, Request, Tool};
use minijinja::context;
use serde_json::{Value, json};

use crate::Role;
use crate::session::Session;

const ATTEMPTS: usize = 2;

pub struct AnswerSchema {
    pub(crate) schema: Value,
    validator: jsonschema::Validator,
}

impl AnswerSchema {
    /// A `$ref` to another document is an error: nothing is fetched.
    pub fn new(mut schema: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&schema).map_err(|error| error.to_string())?;
        schema.as_object_mut().ok_or("a schema is a JSON object")?.remove("$schema");
        Ok(Self { schema, validator })
    }

    /// A tool's arguments are an object, so any other shape travels inside one.
    fn is_wrapped(&self) -> bool {
        self.schema["type"] != "object"
    }

    fn parameters(&self) -> Value {
        if !self.is_wrapped() {
            return self.schema.clone();
        }
        let mut wrapper =
            json!({"type": "object", "properties": {"value": self.schema}, "required": ["value"]});
        for key in ["$defs", "definitions"].into_iter().filter(|key| self.schema.get(key).is_some()) {
            wrapper[key] = self.schema[key].clone();
        }
        wrapper
    }

    /// `None`, with a warning in the log, if no valid answer comes. The verdict stands either way.
    pub(crate) async fn fill(
        &self,
        session: &Session<'_>,
        goal: &str,
        result: &str,
        screen: Option<&str>,
    ) -> Option<Value> {
        let warn = |why: String| {
            session.recorder.notice(AgentNoticeKind::Warning, format!("there is no structured answer: {why}"))
        };
        self.ask(session, goal, result, screen).await.map_err(warn).ok()
    }

    async fn ask(
        &self,
        session: &Session<'_>,
        goal: &str,
        result: &str,
        screen: Option<&str>,
    ) -> Result<Value, String> {
        let screen = screen.map(|text| format!("\n<screen>\n{text}</screen>")).unwrap_or_default();
        let mut request = Request {
            system: session
                .setup
                .prompts
                .render("answer.md", context!())
                .map_err(|error| error.to_string())?,
            tools: vec![Tool {
                name: "answer".into(),
                description: "Give the answer.".into(),
                parameters: self.parameters(),
            }],
            messages: vec![Message::user(format!(
                "<goal>\n{goal}\n</goal>\n<result>\n{result}\n</result>{screen}"
            ))],
            forced_tool: Some("answer".into()),
        };
        let mut complaint = String::new();
        for _ in 0..ATTEMPTS {
            let reply =
                session.ask(Role::StructuredOutput, &request).await.map_err(|error| error.to_string())?;
            let mut given = reply.runnable_calls().first().map(|call| call.args.to_value());
            if self.is_wrapped() {
                given = given.map(|mut arguments| arguments["value"].take());
            }
            complaint = match given {
                Some(answer) => match self.validator.validate(&answer) {
                    Ok(()) => return Ok(answer),
                    Err(error) => format!("at `{}`: {error}", error.instance_path()),
                },
                None => "`answer` was not called".to_owned(),
            };
            request.messages.extend(crate::tools::correction(reply.event, &complaint));
        }
        Err(complaint)
    }
}
