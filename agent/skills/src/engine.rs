//! Calling a skill: its contract, its retries, the breaker and the limit on calls at once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use events::{AgentNotice, AgentNoticeKind, Body, FailureKind, Mask, ToolCalled, ToolReturned};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::attempt::Attempt;
use crate::circuit_breaker::Breaker;
use crate::error::Effect;
use crate::redaction::{masked, unmasked};
use crate::template::placeholder;
use crate::{Input, Registry, Skill, Trouble};

/// The kind of notice which says that a call that failed may yet have had its effect.

pub type Variables = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Where a call's events go. If one cannot be recorded, nothing more is done.
pub trait Journal: Sync {
    fn record(&self, body: Body) -> Result<(), String>;
}

#[async_trait]
pub trait Phone: Sync {
    /// Has the agent reach `goal`, and returns its answer.
    async fn pursue(&self, goal: Goal<'_>, journal: &dyn Journal) -> Result<Value, Trouble>;
}

pub struct Goal<'a> {
    pub text: &'a str,
    /// The JSON Schema of the answer, if any is wanted.
    pub answer: Option<&'a Value>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub journal: &'a dyn Journal,
    pub phone: Option<&'a dyn Phone>,
    /// Ends a program in the midst of its work.
    pub cancel: &'a CancellationToken,
    /// Ends only a wait: for a slot, a retry or a pending call. `cancel` must set it off too.
    pub halt: &'a CancellationToken,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub calls_at_once: usize,
    /// After so many failures in a row, a skill is left alone for the pause.
    pub breaker_failures: u32,
    pub breaker_pause: Duration,
}

pub struct Engine {
    pub registry: Registry,
    pub variables: Variables,
    limits: Limits,
    slots: Semaphore,
    breaker: Breaker,
    /// Of every secret so far: what one skill was given, another may read back.
    mask: Mutex<Mask>,
}

impl Scene<'_> {
    pub(crate) fn record(&self, body: Body) -> Result<(), Trouble> {
        self.journal.record(body).map_err(|why| Trouble::midway(FailureKind::Setup, why))
    }

    pub(crate) fn notice(&self, kind: AgentNoticeKind, text: impl ToString) -> Result<(), Trouble> {
        self.record(Body::AgentNotice(AgentNotice { kind, text: text.to_string() }))
    }

    pub(crate) async fn unless_halted<T>(&self, wait: impl Future<Output = T>) -> Result<T, Trouble> {
        self.halt
            .run_until_cancelled(wait)
            .await
            .filter(|_| !self.halt.is_cancelled())
            .ok_or_else(Trouble::stopped)
    }
}

impl Engine {
    pub fn new(registry: Registry, variables: Variables, limits: Limits) -> Self {
        Self {
            registry,
            variables,
            limits,
            slots: Semaphore::new(limits.calls_at_once),
            breaker: Breaker::default(),
            mask: Mutex::default(),
        }
    }

    /// The value of `${secret:NAME}`.
    pub fn secret(&self, name: &str) -> Result<String, String> {
        let value = (self.variables)(name).ok_or_else(|| {
            format!("the secret {name} has no value; set it in the environment or a .env file")
        })?;
        self.mask_with(&Mask::new([(value.clone(), placeholder(name))]));
        Ok(value)
    }

    fn mask_with(&self, further: &Mask) -> Mask {
        let mut mask = self.mask.lock().unwrap_or_else(PoisonError::into_inner);
        if mask.misses_some_of(further) {
            *mask = Mask::union([&*mask, further]);
        }
        mask.clone()
    }

    /// Whether `skill` and those that it needs have their programs and secrets.
    pub fn check_ready(&self, skill: Arc<Skill>) -> Result<(), String> {
        for skill in self.registry.with_dependencies(skill)?.into_iter().filter(|skill| !skill.is_a_goal()) {
            let ready = skill.program((self.variables)("PATH")).and_then(|_| self.secrets_of(&skill));
            ready.map_err(|why| format!("{}: {why}", skill.label()))?;
        }
        Ok(())
    }

    fn secrets_of<'a>(&self, skill: &'a Skill) -> Result<Vec<(&'a str, String)>, String> {
        skill.manners.secrets.iter().map(|name| Ok((name.as_str(), self.secret(name)?))).collect()
    }

    pub(crate) async fn slot(&self, scene: Scene<'_>) -> Result<SemaphorePermit<'_>, Trouble> {
        Ok(scene.unless_halted(self.slots.acquire()).await?.expect("it is never closed"))
    }

    /// Its output, or its trouble, holds no secret.
    pub async fn call(&self, skill: &Skill, input: &Input, scene: Scene<'_>) -> Result<Value, Trouble> {
        self.call_for(None, skill, input, None, scene).await
    }

    /// `caller` is the id of the call that needs this one, whose slot it shares. `pending` is the state in which an earlier call was left.
    pub(crate) async fn call_for(
        &self,
        caller: Option<&str>,
        skill: &Skill,
        input: &Input,
        pending: Option<Value>,
        scene: Scene<'_>,
    ) -> Result<Value, Trouble> {
        let label = skill.label();
        let refused = |kind, why: String| Trouble::before_beginning(kind, why).of(&label);
        let mut secrets = self.secrets_of(skill).map_err(|why| refused(FailureKind::Setup, why))?;
        let mask = self.mask_with(&input.mask);
        // The log has its state with placeholders.
        let mut pending = pending.map(|state| {
            secrets.extend(
                input.secrets.iter().filter_map(|name| Some((name.as_str(), self.secret(name).ok()?))),
            );
            unmasked(state, &secrets)
        });
        skill
            .contract
            .check_input(&input.actual)
            .map_err(|why| refused(FailureKind::Skill, mask.goal(&why)))?;
        let mut last_trouble = None;
        for number in 1.. {
            let slot = if caller.is_none() { Some(self.slot(scene).await?) } else { None };
            if let Err(why) = self.breaker.admit(&label, &self.limits) {
                let after = |last: Trouble| Trouble { message: format!("{}; {why}", last.message), ..last };
                return Err(last_trouble.map_or_else(|| refused(FailureKind::Skill, why.clone()), after));
            }
            let call_id = format!("s{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
            let attempt = Attempt {
                engine: self,
                skill,
                input,
                mask: &mask,
                call_id: &call_id,
                scene,
                doubtful_dependency: OnceLock::new(),
            };
            let trouble = match attempt.on_record(caller, attempt.make(slot, pending.take())).await {
                Ok(output) => {
                    self.breaker.note(&label, false);
                    return Ok(output);
                }
                Err(trouble) if trouble.kind.is_none() => return Err(trouble),
                Err(trouble) => trouble,
            };
            let retry = skill.manners.retry.as_ref().filter(|retry| match trouble.effect {
                Effect::Declined(code) => retry.codes.as_ref().is_none_or(|codes| codes.contains(&code)),
                Effect::Unknown => skill.manners.safe_to_repeat,
                Effect::NeverBegan => false,
            });
            // An answer that is not worth another try is the skill working as it should.
            self.breaker.note(&label, retry.is_some() || trouble.kind == Some(FailureKind::Skill));
            let Some(retry) = retry.filter(|retry| number < retry.attempts) else { return Err(trouble) };
            let pause = retry.pause_after(number);
            scene.notice(
                AgentNoticeKind::Retry,
                format!("{} is tried again in {} s.", skill.name, pause.as_secs_f64()),
            )?;
            scene.unless_halted(tokio::time::sleep(pause)).await?;
            last_trouble = Some(trouble);
        }
        unreachable!("the attempts are limited")
    }
}

impl Attempt<'_> {
    /// A call that is stopped stays open in the log, as after a crash.
    async fn on_record(
        &self,
        caller: Option<&str>,
        work: impl Future<Output = Result<Value, Trouble>>,
    ) -> Result<Value, Trouble> {
        let (began, label) = (Instant::now(), self.skill.label());
        self.scene.record(Body::ToolCalled(Box::new(ToolCalled {
            call_id: self.call_id.to_owned(),
            parent: caller.map(str::to_owned),
            name: self.skill.name.clone(),
            args: self.input.shown.clone().into(),
            skill: Some(label.clone()),
            ..ToolCalled::default()
        })))?;
        let outcome = match work.await {
            Ok(output) => Ok(masked(output, self.mask)),
            Err(trouble) if trouble.kind.is_none() => return Err(trouble),
            Err(trouble) => {
                let effect = self.doubtful_dependency.get().map_or(trouble.effect, |_| Effect::Unknown);
                Err(Trouble { message: self.mask.goal(&trouble.message), effect, ..trouble }.of(&label))
            }
        };
        if caller.is_none()
            && !self.skill.manners.safe_to_repeat
            && outcome.as_ref().is_err_and(|trouble| trouble.effect == Effect::Unknown)
        {
            self.scene.notice(
                AgentNoticeKind::UnknownOutcome,
                format!(
                    "{} may have done its work all the same.",
                    self.doubtful_dependency.get().unwrap_or(&self.skill.name)
                ),
            )?;
        }
        self.scene.record(Body::ToolReturned(ToolReturned {
            call_id: self.call_id.to_owned(),
            ok: outcome.is_ok(),
            result: Some(outcome.as_ref().map_or_else(Trouble::to_string, Value::to_string)),
            duration_ms: Some(began.elapsed().as_micros() as f64 / 1000.0),
        }))?;
        outcome
    }
}
