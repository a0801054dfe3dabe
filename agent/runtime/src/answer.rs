//! A structured answer, in the shape of the user's JSON Schema.

use events::AgentNoticeKind;
use llm::{Message, ModelRequest, Tool};
use serde_json::{Value, json};

use crate::session::Session;
use crate::tools::retry_messages;
use crate::{ModelRole, PromptError};

const ATTEMPTS: usize = 2;

/// Why a document cannot be used as an [`AnswerSchema`].
#[derive(Debug, thiserror::Error)]
pub enum AnswerSchemaError {
    /// The document is not a valid JSON Schema. The text is the validator's.
    #[error("{0}")]
    Invalid(String),
    /// The document is `true` or `false`, which no provider accepts.
    #[error("a schema must be a JSON object")]
    NotAnObject,
}

#[derive(Debug, thiserror::Error)]
enum AnswerError {
    #[error(transparent)]
    Prompt(#[from] PromptError),
    #[error(transparent)]
    Model(#[from] llm::Error),
    /// The model's last attempt did not fit the schema either.
    #[error("{0}")]
    Mismatch(String),
}

/// A JSON Schema that the answer to a goal must fit.
pub struct AnswerSchema {
    pub(crate) schema: Value,
    validator: jsonschema::Validator,
}

impl AnswerSchema {
    /// Compiles `schema`. A `$ref` to another document is an error, because nothing is fetched.
    pub fn new(mut schema: Value) -> Result<Self, AnswerSchemaError> {
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| AnswerSchemaError::Invalid(error.to_string()))?;
        schema.as_object_mut().ok_or(AnswerSchemaError::NotAnObject)?.remove("$schema");
        Ok(Self { schema, validator })
    }

    /// Returns true if the answer must be wrapped in an object, because a tool's arguments are always one.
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

    /// Asks a model to put `result` into the shape of the schema.
    ///
    /// Returns `None`, and records a warning, if no valid answer comes. The run's verdict does not change in
    /// either case.
    pub(crate) async fn fill(
        &self,
        session: &Session<'_>,
        goal: &str,
        result: &str,
        screen: Option<&str>,
    ) -> Option<Value> {
        let warn = |error: &AnswerError| {
            session
                .recorder
                .notice(AgentNoticeKind::Warning, format!("there is no structured answer: {error}"));
        };
        self.ask(session, goal, result, screen).await.inspect_err(warn).ok()
    }

    async fn ask(
        &self,
        session: &Session<'_>,
        goal: &str,
        result: &str,
        screen: Option<&str>,
    ) -> Result<Value, AnswerError> {
        let screen = screen.map(|text| format!("\n<screen>\n{text}</screen>")).unwrap_or_default();
        let mut request = ModelRequest {
            system: session.setup.prompts.plain("answer.md")?,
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
        let mut problem = String::new();
        for _ in 0..ATTEMPTS {
            let reply = session.ask(ModelRole::StructuredOutput, &request).await?;
            let mut given = reply.runnable_calls().first().map(|call| call.args.to_value());
            if self.is_wrapped() {
                given = given.map(|mut arguments| arguments["value"].take());
            }
            problem = match given {
                Some(answer) => match self.validator.validate(&answer) {
                    Ok(()) => return Ok(answer),
                    Err(error) => format!("at `{}`: {error}", error.instance_path()),
                },
                None => "`answer` was not called".to_owned(),
            };
            request.messages.extend(retry_messages(reply.event, &problem));
        }
        Err(AnswerError::Mismatch(problem))
    }
}
