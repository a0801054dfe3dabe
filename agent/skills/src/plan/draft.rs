//! Asks a model or a skill to write a plan, and sends the plan's mistakes back until it is valid.

use std::path::Path;

use events::{Body, Redactor, secret_placeholder};
use llm::{CallOptions, Client, Message, ModelRequest, Tool};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use user_files::Document;

use super::{Plan, PlanError};
use crate::{
    CallContext, CallInput, EventSink, InvalidVersion, RecordError, RegistryError, Skill, SkillEngine,
    SkillError, SkillRef,
};

const MAX_ATTEMPTS: usize = 3;

/// Why no plan was drafted.
#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    /// There is no skill that a plan could call.
    #[error("there are no skills to make a plan of")]
    NoSkills,
    /// The reference to the planner skill cannot be parsed.
    #[error(transparent)]
    InvalidPlanner(#[from] InvalidVersion),
    /// The planner skill is missing or invalid.
    #[error(transparent)]
    MissingPlanner(#[from] RegistryError),
    /// The call to the planner skill failed.
    #[error(transparent)]
    PlannerFailed(SkillError),
    /// The plan from the planner skill cannot be written as YAML. The text says why.
    #[error("{0}")]
    NotYaml(String),
    /// The call to the model failed.
    #[error(transparent)]
    ModelFailed(#[from] llm::Error),
    /// The model replied with this text instead of a plan.
    #[error("the model gave no plan: {0}")]
    NoPlan(String),
    /// Every draft had mistakes.
    #[error(
        "none of {MAX_ATTEMPTS} drafts was valid; the last one is above, and has these mistakes:\n{mistakes}"
    )]
    NoValidDraft {
        /// The last draft, which the caller should show.
        draft: String,
        /// One line for each mistake in that draft.
        mistakes: String,
    },
    /// The user cancelled the drafting.
    #[error("the drafting was interrupted")]
    Interrupted,
}

impl DraftError {
    /// Returns true if the user's arguments or folders are at fault, rather than the planner.
    pub fn is_usage_error(&self) -> bool {
        matches!(self, Self::NoSkills | Self::InvalidPlanner(_) | Self::MissingPlanner(_))
    }
}

/// The author of a draft.
pub enum Planner<'a> {
    /// A skill, by its name and optional version. It returns the draft as `plan`.
    Skill(&'a str),
    /// A language model.
    Model {
        /// The client of the `planner` profile.
        client: &'a Client,
        /// The instructions that explain the format of plans.
        system_prompt: String,
        /// The timeout and the retry policy of each call.
        options: CallOptions,
        /// Redacts known secrets from the request.
        redactor: Redactor,
    },
}

/// A goal, and the skills from which a plan for it may be made.
pub struct DraftRequest<'a> {
    engine: &'a SkillEngine,
    goal: &'a str,
    skill_summaries: Vec<Value>,
}

impl<'a> DraftRequest<'a> {
    /// Offers the version of each skill that its bare name resolves to, except the skill `planner`.
    pub fn new(engine: &'a SkillEngine, goal: &'a str, planner: Option<&str>) -> Result<Self, DraftError> {
        let is_offered = |skill: &Skill| {
            let default_version = engine.registry.resolve(&SkillRef::any_version(&skill.name));
            default_version.is_ok_and(|default| default.folder == skill.folder)
                && planner != Some(skill.name.as_str())
        };
        let skills = engine.registry.load_valid();
        let skill_summaries: Vec<_> =
            skills.iter().filter(|skill| is_offered(skill)).map(|skill| skill.summary()).collect();
        if skill_summaries.is_empty() {
            return Err(DraftError::NoSkills);
        }
        Ok(Self { engine, goal, skill_summaries })
    }

    /// Returns the YAML of a plan that passes every check. The plan is not run.
    pub async fn draft(
        &self,
        planner: &Planner<'_>,
        cancel: &CancellationToken,
    ) -> Result<String, DraftError> {
        let mut request = json!({"goal": self.goal, "skills": self.skill_summaries});
        let mut attempt_number = 1;
        loop {
            let draft = cancel.run_until_cancelled(self.ask(planner, &request, cancel)).await;
            let draft = draft.ok_or(DraftError::Interrupted)??;
            let Err(error) = self.check(&draft) else { return Ok(draft) };
            if attempt_number == MAX_ATTEMPTS {
                return Err(DraftError::NoValidDraft { draft, mistakes: error.to_string() });
            }
            request["draft"] = draft.into();
            request["mistakes"] = error.to_string().into();
            attempt_number += 1;
        }
    }

    fn check(&self, draft: &str) -> Result<(), PlanError> {
        let document = Document::parse(Path::new("draft"), draft.to_owned())?;
        let plan = Plan::from_document(&document, &self.engine.registry)?;
        // Otherwise a planner could pass any environment variable to a skill.
        let mut secrets = plan.steps.iter().flat_map(|step| step.call.inputs.secret_names());
        match secrets.find(|name| !self.goal.contains(&secret_placeholder(name))) {
            Some(name) => Err(PlanError::Invalid(format!("the goal does not name the secret {name}"))),
            None => Ok(()),
        }
    }

    async fn ask(
        &self,
        planner: &Planner<'_>,
        request: &Value,
        cancel: &CancellationToken,
    ) -> Result<String, DraftError> {
        match planner {
            Planner::Skill(reference) => self.ask_skill(reference, request.clone(), cancel).await,
            Planner::Model { client, system_prompt, options, redactor } => {
                ask_model(client, system_prompt, options, &redactor.redact_text(&request.to_string())).await
            }
        }
    }

    async fn ask_skill(
        &self,
        reference: &str,
        mut request: Value,
        cancel: &CancellationToken,
    ) -> Result<String, DraftError> {
        let skill = self.engine.registry.resolve(&reference.parse()?)?;
        // A planner skill does not have to accept every field of the request.
        let schema = skill.input_schema();
        if schema["additionalProperties"] == false
            && let Some(fields) = request.as_object_mut()
        {
            fields.retain(|name, _| schema["properties"].get(name).is_some());
        }
        let context = CallContext { sink: &DiscardEvents, goal_runner: None, cancel, halt: cancel };
        let mut output =
            match self.engine.call(&skill, &CallInput::without_secrets(&skill, request), context).await {
                Ok(output) => output,
                Err(error) if error.is_interrupted() => return Err(DraftError::Interrupted),
                Err(error) => return Err(DraftError::PlannerFailed(error)),
            };
        match output["plan"].take() {
            Value::String(yaml) => Ok(yaml),
            plan => serde_saphyr::to_string(&plan).map_err(|error| DraftError::NotYaml(error.to_string())),
        }
    }
}

async fn ask_model(
    client: &Client,
    system_prompt: &str,
    options: &CallOptions,
    message: &str,
) -> Result<String, DraftError> {
    let parameters =
        json!({"type": "object", "properties": {"yaml": {"type": "string"}}, "required": ["yaml"]});
    let request = ModelRequest {
        system: system_prompt.to_owned(),
        tools: vec![Tool { name: "draft".into(), description: "Give the plan.".into(), parameters }],
        messages: vec![Message::user(message)],
        forced_tool: None,
    };
    let reply = client.call("plan", &request, options, |_| {}).await?;
    let draft = reply
        .runnable_calls()
        .iter()
        .find_map(|call| call.args.to_value()["yaml"].as_str().map(str::to_owned));
    draft.ok_or_else(|| DraftError::NoPlan(reply.event.text.as_deref().unwrap_or("").to_owned()))
}

/// Drafting is not a run, so the planner skill's events are not recorded.
struct DiscardEvents;

impl EventSink for DiscardEvents {
    fn record(&self, _: Body) -> Result<(), RecordError> {
        Ok(())
    }
}
