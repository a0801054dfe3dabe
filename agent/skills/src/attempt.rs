//! Makes one attempt at a call, and records it. An attempt sends requests to the skill's program, or runs
//! the skill's goal on the phone.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use events::{
    AgentNoticeKind, Body, FailureKind, Redactor, SECRET_PREFIX, SkillPending, ToolCalled, ToolReturned,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use crate::error::CallEffect;
use crate::protocol::{
    self, INTERNAL_ERROR, METHOD_NOT_FOUND, RESERVED_CODES, RpcError, WorkerMessage, WorkerReply,
};
use crate::redaction::redact_json;
use crate::worker::{ProgramError, Worker};
use crate::{CallContext, CallInput, JsonTemplate, Scope, Skill, SkillEngine, SkillError, SkillGoal};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// An error message shows at most this many bytes from the end of the program's stderr.
const MAX_STDERR_BYTES: usize = 2000;
/// An error message shows at most this many characters of an error reply.
const MAX_ERROR_REPLY_LENGTH: usize = 2000;
/// An error message shows at most this many characters of an invalid line.
const MAX_LINE_EXCERPT_LENGTH: usize = 200;

/// Returns a random id for a call in the log.
pub(crate) fn new_call_id(prefix: char) -> String {
    format!("{prefix}{}", &uuid::Uuid::new_v4().simple().to_string()[..12])
}

pub(crate) fn elapsed_ms(start: Instant) -> f64 {
    start.elapsed().as_micros() as f64 / 1000.0
}

pub(crate) struct SkillAttempt<'a> {
    pub engine: &'a SkillEngine,
    pub skill: &'a Skill,
    pub input: &'a CallInput,
    /// Redacts every declared secret that the engine knows.
    pub redactor: &'a Redactor,
    pub call_id: String,
    /// The id of the call that uses this skill as its dependency.
    pub parent_id: Option<&'a str>,
    pub context: CallContext<'a>,
    /// The name of a dependency that failed, may still have done its work, and is not safe to repeat.
    pub unconfirmed_dependency: OnceLock<String>,
}

impl<'a> SkillAttempt<'a> {
    /// Makes the attempt, and records its start and its result. An interrupted attempt gets no result in the
    /// log, just as after a crash.
    pub async fn run(
        &self,
        slot: Option<SemaphorePermit<'a>>,
        pending_state: Option<Value>,
    ) -> Result<Value, SkillError> {
        let start = Instant::now();
        self.context.record(Body::ToolCalled(Box::new(ToolCalled {
            call_id: self.call_id.clone(),
            parent: self.parent_id.map(str::to_owned),
            name: self.skill.name.clone(),
            args: self.redact_passwords(self.input.redacted.clone()).into(),
            skill: Some(self.skill.label()),
            ..ToolCalled::default()
        })))?;
        let result = match &self.skill.goal {
            Some(goal) => {
                let _slot = slot;
                self.run_goal(goal).await
            }
            None => self.poll_program(slot, pending_state).await,
        };
        let result = match result {
            Ok(output) => Ok(redact_json(output, self.redactor)),
            Err(error) if error.is_interrupted() => return Err(error),
            Err(mut error) => {
                if self.unconfirmed_dependency.get().is_some() {
                    error.effect = CallEffect::Unknown;
                }
                error.message = self.redact_text(&error.message);
                Err(error.with_prefix(&self.skill.label()))
            }
        };
        self.record_result(&result, start)?;
        result
    }

    fn record_result(&self, result: &Result<Value, SkillError>, start: Instant) -> Result<(), SkillError> {
        let is_unconfirmed = result.as_ref().is_err_and(|error| error.effect == CallEffect::Unknown);
        if is_unconfirmed && self.parent_id.is_none() && !self.skill.options.safe_to_repeat {
            let name = self.unconfirmed_dependency.get().unwrap_or(&self.skill.name);
            let notice = format!("{name} may have done its work, although the call failed.");
            self.context.record_notice(AgentNoticeKind::UnknownOutcome, notice)?;
        }
        let text = match result {
            Ok(output) => self.redact_passwords(output.clone()).to_string(),
            Err(error) => error.to_string(),
        };
        self.context.record(Body::ToolReturned(ToolReturned {
            call_id: self.call_id.clone(),
            ok: Some(result.is_ok()),
            result: Some(text),
            duration_ms: Some(elapsed_ms(start)),
        }))
    }

    async fn run_goal(&self, template: &JsonTemplate) -> Result<Value, SkillError> {
        let refuse = |reason: &str| SkillError::before_start(FailureKind::Setup, reason);
        let Some(runner) = self.context.goal_runner else {
            return Err(refuse("it is a goal, and the agent is busy with another goal"));
        };
        let values = Scope::from_iter([("input".to_owned(), self.input.redacted.clone())]);
        let text = template
            .render_text(&values)
            .map_err(|error| refuse(&error.redact(&self.input.passwords).to_string()))?;

        // The agent may type any secret that its goal names. Parts of this goal may come from untrusted
        // outputs, so it may name only the secrets that the author of the skill or of the call wrote.
        let starts_with_declared_name = |rest: &str| {
            let mut declared =
                template.secret_names().chain(self.input.secret_names.iter().map(String::as_str));
            declared.any(|name| rest.starts_with(&format!("{name}}}")))
        };
        if !text.split(SECRET_PREFIX).skip(1).all(starts_with_declared_name) {
            return Err(refuse("its input names a secret that its author did not write there"));
        }
        let text = self.input.passwords.redact_goal(&text);

        // Every output schema has the keyword `type`. One that has nothing else asks for no answer.
        let schema = self.skill.output_schema();
        let needs_answer = schema.as_object().is_some_and(|keywords| keywords.len() > 1);
        let goal = SkillGoal {
            text: &text,
            answer: needs_answer.then_some(schema),
            timeout: self.skill.options.timeout(),
        };
        let output = runner.run_goal(goal, self.context.sink).await?;
        if let Err(error) = self.skill.contract.check_output(&self.input.actual, &output) {
            return Err(SkillError::after_start(FailureKind::Skill, error.redact(&self.input.passwords)));
        }
        Ok(output)
    }

    /// Calls the program until its reply is no longer "pending". The slot is released between the calls.
    async fn poll_program(
        &self,
        mut slot: Option<SemaphorePermit<'a>>,
        mut state: Option<Value>,
    ) -> Result<Value, SkillError> {
        let start = Instant::now();
        let timeout = self.skill.options.pending_timeout();
        let needs_slot = slot.is_some();
        loop {
            let reply = match self.context.cancel.run_until_cancelled(self.call_program(state.as_ref())).await
            {
                None => return Err(SkillError::interrupted()),
                // A pending job has started, even if the program that reports on it cannot be started now.
                Some(Err(error)) if state.is_some() => {
                    return Err(SkillError { effect: CallEffect::Unknown, ..error });
                }
                Some(reply) => reply?,
            };
            let (new_state, retry_after) = match reply {
                WorkerReply::Output(output) => return Ok(output),
                WorkerReply::Pending { state, retry_after } => (state, retry_after),
                WorkerReply::Error(RpcError { code, message }) => {
                    return Err(SkillError {
                        kind: Some(FailureKind::Expectation),
                        message: format!("{} (error {code})", self.excerpt(&message, MAX_ERROR_REPLY_LENGTH)),
                        effect: CallEffect::ErrorReply(code),
                    });
                }
            };
            if state.as_ref() != Some(&new_state) {
                let recorded = self.redact_passwords(redact_json(new_state.clone(), self.redactor));
                let pending = SkillPending { call_id: self.call_id.clone(), state: Some(recorded.into()) };
                self.context.record(Body::SkillPending(pending))?;
            }
            state = Some(new_state);

            let Some(remaining) = timeout.checked_sub(start.elapsed()) else {
                let message = format!("it was still pending after {} s", timeout.as_secs_f64());
                return Err(SkillError::after_start(FailureKind::Timeout, message));
            };
            drop(slot.take());
            self.context.wait_for(tokio::time::sleep(retry_after.min(remaining))).await?;
            if needs_slot {
                slot = Some(self.engine.acquire_slot(self.context).await?);
            }
        }
    }

    /// Sends one request and returns the checked reply. A process that misbehaves is killed, not reused.
    async fn call_program(&self, state: Option<&Value>) -> Result<WorkerReply, SkillError> {
        let mut worker =
            self.take_worker().map_err(|error| SkillError::before_start(FailureKind::Skill, error))?;
        let timeout = self.skill.options.timeout().unwrap_or(DEFAULT_TIMEOUT);
        let reply = tokio::time::timeout(timeout, self.exchange_messages(&mut worker, state)).await;
        match reply.unwrap_or(Err(ProgramError::Timeout(timeout))) {
            Ok(reply) if self.skill.options.keep_alive => {
                self.skill.idle_workers.lock().push(worker);
                Ok(reply)
            }
            Ok(reply) => {
                worker.wait_for_exit().await;
                Ok(reply)
            }
            Err(error) => {
                let stderr = self.redact_text(worker.kill_and_read_stderr().await.trim());
                let tail =
                    &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(MAX_STDERR_BYTES))..];
                let message =
                    if tail.is_empty() { error.to_string() } else { format!("{error}\nIts stderr: {tail}") };
                Err(SkillError::after_start(FailureKind::Skill, message))
            }
        }
    }

    /// Returns an idle process of the skill, or starts a new one.
    fn take_worker(&self) -> Result<Worker, ProgramError> {
        let mut idle = self.skill.idle_workers.lock();
        idle.retain_mut(Worker::is_alive);
        match idle.pop() {
            Some(worker) => Ok(worker),
            None => Worker::start(self.skill, &self.engine.variables),
        }
    }

    /// Sends the request, and serves the program's calls to its dependencies until it replies.
    async fn exchange_messages(
        &self,
        worker: &mut Worker,
        state: Option<&Value>,
    ) -> Result<WorkerReply, ProgramError> {
        let options = &self.skill.options;
        let mut params = self.input.actual.clone();
        if let Some(state) = state.filter(|state| !state.is_null()) {
            params["_state"] = state.clone();
        }
        let request_id = worker.begin_call();
        let method = options.method.as_ref().unwrap_or(&self.skill.name);
        worker.send(&protocol::request(request_id, method, &params)).await;
        if !options.keep_alive && self.skill.dependencies.is_empty() {
            worker.close_input();
        }
        loop {
            let line = worker.read_line().await?;
            match protocol::parse(&line, request_id, |line| self.excerpt(line, MAX_LINE_EXCERPT_LENGTH))? {
                WorkerMessage::Reply(reply) => {
                    self.check_reply(&reply)?;
                    return Ok(reply);
                }
                WorkerMessage::Request { id, method, params } => {
                    let result = self.call_dependency(method, params).await;
                    worker.send(&protocol::reply(&id, result)).await;
                }
            }
        }
    }

    fn check_reply(&self, reply: &WorkerReply) -> Result<(), ProgramError> {
        match reply {
            WorkerReply::Output(output) => {
                let checked = self.skill.contract.check_output(&self.input.actual, output);
                checked.map_err(|error| ProgramError::Contract(error.redact(&self.input.passwords)))
            }
            WorkerReply::Error(RpcError { code, message }) => {
                let is_listed = self.skill.options.errors.as_ref().is_none_or(|codes| codes.contains(code));
                if is_listed && !RESERVED_CODES.contains(code) {
                    return Ok(());
                }
                let message = self.excerpt(message, MAX_ERROR_REPLY_LENGTH);
                Err(ProgramError::UndeclaredError { code: *code, message })
            }
            WorkerReply::Pending { .. } => Ok(()),
        }
    }

    /// Calls one of the skill's dependencies at the program's request. The future is boxed because it is
    /// recursive.
    fn call_dependency(&self, name: String, params: Value) -> BoxFuture<'_, Result<Value, RpcError>> {
        async move {
            let not_found = |message| RpcError { code: METHOD_NOT_FOUND, message };
            let Some(reference) = self.skill.dependencies.iter().find(|reference| reference.name == name)
            else {
                return Err(not_found(format!("{name} is not among the skill's dependencies")));
            };
            let dependency = self
                .engine
                .registry
                .resolve_callable(reference)
                .map_err(|error| not_found(error.to_string()))?;
            let mut input =
                CallInput::without_secrets(&dependency, if params.is_null() { json!({}) } else { params });
            input.redacted = redact_json(input.redacted, self.redactor);
            input.passwords = self.input.passwords.clone();

            let call =
                self.engine.call_with_retries(Some(&self.call_id), &dependency, &input, None, self.context);
            call.await.map_err(|error| {
                if error.effect == CallEffect::Unknown && !dependency.options.safe_to_repeat {
                    _ = self.unconfirmed_dependency.set(dependency.name.clone());
                }
                let code = match error.effect {
                    CallEffect::ErrorReply(code) => code,
                    CallEffect::NotStarted | CallEffect::Unknown => INTERNAL_ERROR,
                };
                RpcError { code, message: error.message }
            })
        }
        .boxed()
    }

    /// Redacts the passwords among a plan's inputs from a value that is about to be recorded.
    fn redact_passwords(&self, value: Value) -> Value {
        redact_json(value, &self.input.passwords)
    }

    fn redact_text(&self, text: &str) -> String {
        self.input.passwords.redact_goal(&self.redactor.redact_goal(text))
    }

    /// Shortens `text`. It is redacted first, because a secret that was cut in two would not be recognised.
    fn excerpt(&self, text: &str, max_length: usize) -> String {
        self.redact_text(text.trim()).chars().take(max_length).collect()
    }
}
