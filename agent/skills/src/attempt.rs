//! One attempt at a call: a talk with the skill's program, or its goal on the phone.

use std::sync::{OnceLock, PoisonError};
use std::time::{Duration, Instant};

use events::{Body, FailureKind, Mask, SkillPending};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;

use crate::error::Effect;
use crate::protocol::{self, Message, RESERVED_CODES, Reply};
use crate::redaction::masked;
use crate::template::SECRET_OPENING;
use crate::worker::Worker;
use crate::{Engine, Goal, Input, Scene, Scope, Skill, Template, Trouble};

const USUAL_TIMEOUT: Duration = Duration::from_secs(30);
const STDERR_BYTES_TOLD: usize = 2000;
const LONGEST_EXCERPT: usize = 200;
/// JSON-RPC's, for an unknown method and for any other fault of ours.
const NO_SUCH_METHOD: i64 = -32601;
const INTERNAL_ERROR: i64 = -32603;

pub(crate) struct Attempt<'a> {
    pub engine: &'a Engine,
    pub skill: &'a Skill,
    pub input: &'a Input,
    pub mask: &'a Mask,
    pub call_id: &'a str,
    pub scene: Scene<'a>,
    /// One that it called, which is not safe to repeat and whose outcome is unknown.
    pub doubtful_dependency: OnceLock<String>,
}

impl<'a> Attempt<'a> {
    /// While the call is pending, its slot is free. `state` is that of a call which was pending already.
    pub async fn make(
        &self,
        mut slot: Option<SemaphorePermit<'a>>,
        mut state: Option<Value>,
    ) -> Result<Value, Trouble> {
        if let Some(goal) = &self.skill.goal {
            return self.pursue(goal).await;
        }
        let (began, patience, needs_a_slot) =
            (Instant::now(), self.skill.manners.pending_timeout(), slot.is_some());
        loop {
            let asking = self.scene.cancel.run_until_cancelled(self.ask(state.as_ref()));
            // A job that cannot be asked after has begun all the same.
            let reply = asking.await.ok_or_else(Trouble::stopped)?.map_err(|trouble| Trouble {
                effect: if state.is_some() { Effect::Unknown } else { trouble.effect },
                ..trouble
            });
            let (new_state, pause) = match reply? {
                Reply::Output(output) => return Ok(output),
                Reply::Pending { state, pause } => (state, pause),
                Reply::Error { code, message } => {
                    let message = format!("{} (error {code})", self.excerpt(&message, STDERR_BYTES_TOLD));
                    return Err(Trouble {
                        kind: Some(FailureKind::Expectation),
                        message,
                        effect: Effect::Declined(code),
                    });
                }
            };
            if state.as_ref() != Some(&new_state) {
                self.scene.record(Body::SkillPending(SkillPending {
                    call_id: self.call_id.to_owned(),
                    state: Some(masked(new_state.clone(), self.mask).into()),
                }))?;
            }
            state = Some(new_state);
            let Some(left) = patience.checked_sub(began.elapsed()) else {
                return Err(Trouble::midway(
                    FailureKind::Timeout,
                    format!("it was still pending after {} s", patience.as_secs_f64()),
                ));
            };
            drop(slot.take());
            self.scene.unless_halted(tokio::time::sleep(pause.min(left))).await?;
            if needs_a_slot {
                slot = Some(self.engine.slot(self.scene).await?);
            }
        }
    }

    async fn pursue(&self, goal: &Template) -> Result<Value, Trouble> {
        let refused = |why: String| Trouble::before_beginning(FailureKind::Setup, why);
        let phone = self
            .scene
            .phone
            .ok_or_else(|| refused("it is a goal, and the agent is busy with another".to_owned()))?;
        let text = goal
            .fill_as_text(&Scope::from_iter([("input".to_owned(), self.input.shown.clone())]))
            .map_err(refused)?;
        // The agent types any secret that its goal names, and a part of this goal may have come from anywhere.
        let is_declared = |rest: &str| {
            goal.secrets()
                .chain(self.input.secrets.iter().map(String::as_str))
                .any(|name| rest.starts_with(&format!("{name}}}")))
        };
        if !text.split(SECRET_OPENING).skip(1).all(is_declared) {
            return Err(refused("its input names a secret that its author did not write there".to_owned()));
        }
        let schema = self.skill.output_schema();
        let answer =
            Some(schema).filter(|schema| schema.as_object().is_some_and(|keywords| keywords.len() > 1));
        let output = phone
            .pursue(Goal { text: &text, answer, timeout: self.skill.manners.timeout() }, self.scene.journal)
            .await?;
        self.skill
            .contract
            .check_output(&self.input.actual, &output)
            .map_err(Trouble::broken)
            .map(|()| output)
    }

    fn worker(&self) -> Result<Worker, Trouble> {
        let mut idle = self.skill.idle_workers.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain_mut(Worker::is_alive);
        let start = || {
            Worker::start(self.skill, &self.engine.variables)
                .map_err(|why| Trouble::before_beginning(FailureKind::Skill, why))
        };
        idle.pop().map_or_else(start, Ok)
    }

    /// A program that does wrong is not used again.
    async fn ask(&self, state: Option<&Value>) -> Result<Reply, Trouble> {
        let (mut worker, limit) = (self.worker()?, self.skill.manners.timeout().unwrap_or(USUAL_TIMEOUT));
        let too_slow = |_| {
            Err(format!(
                "it gave no reply in {} s; a reply is one line, and must be flushed",
                limit.as_secs_f64()
            ))
        };
        let reply = tokio::time::timeout(limit, self.talk(&mut worker, state)).await.unwrap_or_else(too_slow);
        match reply.and_then(|reply| self.check(&reply).map(|()| reply)) {
            Ok(reply) if self.skill.manners.keep_alive => {
                self.skill.idle_workers.lock().unwrap_or_else(PoisonError::into_inner).push(worker);
                Ok(reply)
            }
            Ok(reply) => {
                worker.let_exit().await;
                Ok(reply)
            }
            Err(why) => {
                let said = self.mask.goal(worker.last_words().await.trim());
                let end = &said[said.ceil_char_boundary(said.len().saturating_sub(STDERR_BYTES_TOLD))..];
                Err(Trouble::broken(if end.is_empty() { why } else { format!("{why}\nIts stderr: {end}") }))
            }
        }
    }

    fn check(&self, reply: &Reply) -> Result<(), String> {
        let is_declared = |code| {
            !RESERVED_CODES.contains(code)
                && self.skill.manners.errors.as_ref().is_none_or(|codes| codes.contains(code))
        };
        match reply {
            Reply::Output(output) => self.skill.contract.check_output(&self.input.actual, output),
            Reply::Error { code, message } if !is_declared(code) => Err(format!(
                "it gave the error {code}, which is not one of its own: {}",
                self.excerpt(message, STDERR_BYTES_TOLD)
            )),
            _ => Ok(()),
        }
    }

    /// It is masked before it is cut, so that no part of a secret is left.
    fn excerpt(&self, text: &str, most: usize) -> String {
        self.mask.goal(text.trim()).chars().take(most).collect()
    }

    async fn talk(&self, worker: &mut Worker, state: Option<&Value>) -> Result<Reply, String> {
        let (id, manners, mut params) = (worker.begin_call(), &self.skill.manners, self.input.actual.clone());
        if let Some(state) = state.filter(|state| !state.is_null()) {
            params["_state"] = state.clone();
        }
        worker
            .send(&protocol::request(id, manners.method.as_ref().unwrap_or(&self.skill.name), &params))
            .await;
        if !manners.keep_alive && self.skill.dependencies.is_empty() {
            worker.close_input();
        }
        loop {
            match protocol::parse(&worker.line().await?, id, |line| self.excerpt(line, LONGEST_EXCERPT))? {
                Message::Reply(reply) => return Ok(reply),
                Message::Request { id, method, params } => {
                    worker.send(&protocol::reply(&id, self.serve(method, params).await)).await
                }
            }
        }
    }

    /// Calls one of the skill's dependencies for it.
    fn serve(&self, name: String, params: Value) -> BoxFuture<'_, Result<Value, (i64, String)>> {
        async move {
            let wanted = self.skill.dependencies.iter().find(|wanted| wanted.name == name);
            let wanted = wanted
                .ok_or_else(|| (NO_SUCH_METHOD, format!("{name} is not among the skill's dependencies")))?;
            let registry = &self.engine.registry;
            let other = registry
                .find(wanted)
                .and_then(|other| registry.with_dependencies(other.clone()).map(|_| other));
            let other = other.map_err(|why| (NO_SUCH_METHOD, why))?;
            let input = Input::plain(&other, if params.is_null() { json!({}) } else { params });
            let input = Input { shown: masked(input.shown, self.mask), ..input };
            self.engine.call_for(Some(self.call_id), &other, &input, None, self.scene).await.map_err(
                |trouble| match trouble.effect {
                    Effect::Declined(code) => (code, trouble.message),
                    Effect::Unknown if !other.manners.safe_to_repeat => {
                        _ = self.doubtful_dependency.set(other.name.clone());
                        (INTERNAL_ERROR, trouble.message)
                    }
                    _ => (INTERNAL_ERROR, trouble.message),
                },
            )
        }
        .boxed()
    }
}
