//! Calls a skill with its contract, its retry policy, the circuit breaker and the limit on concurrent calls.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use events::{AgentNoticeKind, FailureKind, Redactor, secret_placeholder};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::attempt::{SkillAttempt, new_call_id};
use crate::circuit_breaker::CircuitBreaker;
use crate::error::CallEffect;
use crate::redaction::restore_secrets;
use crate::skill::RetryPolicy;
use crate::worker::{ProgramError, find_program};
use crate::{CallContext, CallInput, Registry, RegistryError, SecretLookupError, Skill, SkillError};

/// Looks up an environment variable by its name.
pub type VariableLookup = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The limits that apply to all the calls of one [`SkillEngine`].
#[derive(Clone, Copy)]
pub struct EngineLimits {
    /// The number of slots. A call holds a slot while it runs, but not while it is pending.
    pub max_concurrent: usize,
    /// After this many failures in a row, the circuit breaker refuses calls to a skill.
    pub breaker_failures: u32,
    /// How long the circuit breaker refuses calls before it allows a trial call.
    pub breaker_pause: Duration,
}

/// Why a skill or a plan cannot run on this computer.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// A skill or one of its dependencies is missing or invalid.
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// A skill's program is not installed, or is not executable.
    #[error("{skill}: {}", ProgramError::NotFound(program.clone()))]
    MissingProgram {
        /// The skill's name and version.
        skill: String,
        /// The program's name, as the manifest gives it.
        program: String,
    },
    /// A secret that the manifest of this skill requires has no value.
    #[error("{0}: {1}")]
    MissingSkillSecret(String, SecretLookupError),
    /// A secret that a step of a plan uses has no value.
    #[error(transparent)]
    MissingStepSecret(SecretLookupError),
}

/// Calls skills. All the calls of one engine share its slots, its circuit breaker and its known secrets.
pub struct SkillEngine {
    /// Finds the skills to call, and their dependencies.
    pub registry: Registry,
    pub(crate) variables: VariableLookup,
    slots: Semaphore,
    breaker: CircuitBreaker,
    /// Redacts every secret that any call has used, because one skill may read back what another was given.
    redactor: Mutex<Redactor>,
}

impl SkillEngine {
    /// Creates an engine. `variables` supplies secrets, `PATH` and the environment of skills' programs.
    pub fn new(registry: Registry, variables: VariableLookup, limits: EngineLimits) -> Self {
        Self {
            registry,
            variables,
            slots: Semaphore::new(limits.max_concurrent),
            breaker: CircuitBreaker::new(limits.breaker_failures, limits.breaker_pause),
            redactor: Mutex::default(),
        }
    }

    /// Checks that `skill` and all its dependencies have their programs and secrets on this computer.
    pub fn check_setup(&self, skill: Arc<Skill>) -> Result<(), SetupError> {
        for skill in self.registry.resolve_dependencies(skill)? {
            if skill.is_goal() {
                continue;
            }
            if find_program(&skill, &self.variables).is_err() {
                let program = skill.options.command()[0].clone();
                return Err(SetupError::MissingProgram { skill: skill.label(), program });
            }
            self.look_up_secrets(&skill)
                .map_err(|error| SetupError::MissingSkillSecret(skill.label(), error))?;
        }
        Ok(())
    }

    /// Checks that the dependencies of `skill` can be resolved. A missing program or secret is only logged as
    /// a warning, because the skill itself is valid and may run on another computer.
    pub fn check_skill(&self, skill: &Arc<Skill>) -> Result<(), RegistryError> {
        match self.check_setup(skill.clone()) {
            Ok(()) => {}
            Err(SetupError::Registry(error)) => return Err(error),
            Err(error) => tracing::warn!("{error}"),
        }
        Ok(())
    }

    /// Calls `skill` and returns its output. Secrets are redacted from both the output and the error.
    pub async fn call(
        &self,
        skill: &Skill,
        input: &CallInput,
        context: CallContext<'_>,
    ) -> Result<Value, SkillError> {
        self.call_with_retries(None, skill, input, None, context).await
    }

    /// Returns the value of `${secret:NAME}`, and redacts that value from every later output.
    pub(crate) fn look_up_secret(&self, name: &str) -> Result<String, SecretLookupError> {
        let value = (self.variables)(name).ok_or_else(|| SecretLookupError::Unset(name.to_owned()))?;
        self.extend_redactor(&Redactor::new([(value.clone(), secret_placeholder(name))]));
        Ok(value)
    }

    fn look_up_secrets<'a>(&self, skill: &'a Skill) -> Result<Vec<(&'a str, String)>, SecretLookupError> {
        skill.options.secrets.iter().map(|name| Ok((name.as_str(), self.look_up_secret(name)?))).collect()
    }

    /// Adds `more` to the engine's redactor, and returns the result.
    fn extend_redactor(&self, more: &Redactor) -> Redactor {
        let mut redactor = self.redactor.lock();
        if redactor.lacks_secrets_of(more) {
            *redactor = Redactor::union([&*redactor, more]);
        }
        redactor.clone()
    }

    pub(crate) async fn acquire_slot(
        &self,
        context: CallContext<'_>,
    ) -> Result<SemaphorePermit<'_>, SkillError> {
        Ok(context.wait_for(self.slots.acquire()).await?.expect("the semaphore is never closed"))
    }

    /// Makes attempts until one succeeds or the retry policy allows no more.
    ///
    /// If another skill calls this one as its dependency, `parent_id` is the id of that call, and the two
    /// share a slot. If this call continues a pending one, `pending_state` is the state from the log.
    pub(crate) async fn call_with_retries(
        &self,
        parent_id: Option<&str>,
        skill: &Skill,
        input: &CallInput,
        pending_state: Option<Value>,
        context: CallContext<'_>,
    ) -> Result<Value, SkillError> {
        let label = skill.label();
        let refuse = |kind, reason: String| SkillError::before_start(kind, reason).with_prefix(&label);
        let mut secrets =
            self.look_up_secrets(skill).map_err(|error| refuse(FailureKind::Setup, error.to_string()))?;
        let redactor = self.extend_redactor(&input.redactor);
        let mut pending_state = pending_state.map(|state| {
            let names = input.secret_names.iter();
            secrets.extend(names.filter_map(|name| Some((name.as_str(), self.look_up_secret(name).ok()?))));
            restore_secrets(state, &secrets)
        });
        if let Err(error) = skill.contract.check_input(&input.actual) {
            let reason = error.redact(&input.passwords).to_string();
            return Err(refuse(FailureKind::Skill, redactor.redact_goal(&reason)));
        }

        let mut last_error: Option<SkillError> = None;
        let mut attempt_number = 1;
        loop {
            let slot = if parent_id.is_none() { Some(self.acquire_slot(context).await?) } else { None };
            if let Err(open) = self.breaker.allow_call(&label, Instant::now()) {
                return Err(match last_error {
                    Some(last) => SkillError { message: format!("{}; {open}", last.message), ..last },
                    None => refuse(FailureKind::Skill, open.to_string()),
                });
            }
            let attempt = SkillAttempt {
                engine: self,
                skill,
                input,
                redactor: &redactor,
                call_id: new_call_id('s'),
                parent_id,
                context,
                unconfirmed_dependency: OnceLock::new(),
            };
            let error = match attempt.run(slot, pending_state.take()).await {
                Ok(output) => {
                    self.breaker.record_success(&label);
                    return Ok(output);
                }
                Err(error) if error.is_interrupted() => return Err(error),
                Err(error) => error,
            };

            let policy = retry_policy_for(skill, error.effect);
            // An error reply that the retry policy does not cover is a normal answer of a healthy skill.
            if policy.is_some() || error.kind == Some(FailureKind::Skill) {
                self.breaker.record_failure(&label, Instant::now());
            } else {
                self.breaker.record_success(&label);
            }
            let Some(policy) = policy.filter(|policy| attempt_number < policy.attempts) else {
                return Err(error);
            };
            let delay = policy.delay_after(attempt_number);
            let notice = format!("{} is tried again in {} s.", skill.name, delay.as_secs_f64());
            context.record_notice(AgentNoticeKind::Retry, notice)?;
            context.wait_for(tokio::time::sleep(delay)).await?;
            last_error = Some(error);
            attempt_number += 1;
        }
    }
}

/// Returns the skill's retry policy if it covers a failure with this effect.
fn retry_policy_for(skill: &Skill, effect: CallEffect) -> Option<&RetryPolicy> {
    skill.options.retry.as_ref().filter(|policy| match effect {
        CallEffect::ErrorReply(code) => policy.codes.as_ref().is_none_or(|codes| codes.contains(&code)),
        CallEffect::Unknown => skill.options.safe_to_repeat,
        CallEffect::NotStarted => false,
    })
}
