//! The messages of a prompt. What never changes comes first and what always changes comes last, so that a
//! provider's cache covers most of the prompt.

use device::PerceptionMode;
use events::{AgentNoticeKind, PhaseName, PromptSizes, Step};
use llm::{ContentPart, Message};
use minijinja::{Value, context};

use super::{StepLoop, changes, history};
use crate::memory::recall;
use crate::screen_observer::RecordedScreen;
use crate::verdict::UntilVerdict;

/// How many of the latest pages the model is told about.
const TRAIL_LENGTH: usize = 8;

/// The message that describes the screen, which is the last one in each prompt of a step.
pub(super) struct ScreenMessage {
    pub message: Message,
    /// The size of the screen's text in the message. It is `None` if a custom template does not show that text whole.
    screen_bytes: Option<usize>,
}

impl ScreenMessage {
    /// Returns the sizes to record for a prompt that has this observation and a history of `history_bytes`.
    pub fn sizes_with_history(&self, history_bytes: usize) -> PromptSizes {
        PromptSizes {
            history_bytes: history_bytes.try_into().ok(),
            screen_bytes: self.screen_bytes.and_then(|bytes| bytes.try_into().ok()),
            image_bytes: None,
        }
    }
}

impl StepLoop<'_> {
    /// Renders `template` as the system prompt for this task.
    pub(super) fn system_prompt(&self, template: &str) -> UntilVerdict<String> {
        let mode = self.session.setup.settings.capture.perceive.mode;
        let reasoning = self.session.setup.settings.reasoning;
        let values = context! {
            has_elements => mode != PerceptionMode::Screenshot,
            has_picture => mode != PerceptionMode::A11y,
            reasoning,
            is_test => self.task.phase() == Some(PhaseName::Test),
            continues => self.task.case.as_ref().is_some_and(|case| case.plan.continues_on_failure),
            rules => self.task.case.as_ref().and_then(|case| case.plan.rules.as_ref()),
        };
        self.render(template, values)
    }

    fn render(&self, template: &str, values: Value) -> UntilVerdict<String> {
        let text = self.session.setup.prompts.render(template, values)?;
        Ok(self.session.recorder.redactor().redact_text(&text).into_owned())
    }

    /// Renders the first message, which has the goal and everything else that stays the same throughout the task.
    pub(super) async fn build_goal_message(&mut self) -> UntilVerdict<String> {
        let device = self.session.device;
        let facts = device.facts();
        let phone: Vec<_> = [facts.name.as_ref().or(facts.model.as_ref()), facts.os_version.as_ref()]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect();
        let date = match device.date().await {
            Err(error) if error.is_lost() => return Err(error.into()),
            date => date.ok(),
        };
        // A case has one card throughout, which can therefore be cached.
        let plan = self.task.case.as_ref().map(|case| case.plan);
        let mut cards = Vec::new();
        if let Some(plan) = plan {
            cards.extend(plan.card.clone());
            cards.extend(self.card_for(&plan.app).await);
        }
        let checkpoints = self.task.case.as_ref().map(|case| &case.checkpoints);
        // Only the direct agent can act and pass a checkpoint in one reply.
        let checked_by_text = match checkpoints {
            Some(checkpoints) if !self.session.setup.settings.reasoning => {
                Some(checkpoints.settled_by_text())
            }
            _ => None,
        };
        let values = context! {
            phone => phone.join(", "),
            date,
            goal => self.task.goal,
            app => plan.map(|plan| &plan.app),
            case => plan.map(|plan| format!("{}: {}", plan.id, plan.title)),
            phase => self.task.phase(),
            checkpoints => checkpoints.map(|checkpoints| checkpoints.all),
            checked_by_text,
            answer_schema => self.task.answer.map(|answer| answer.schema.to_string()),
            card => cards.join("\n\n").trim(),
            memory => matches!(self.task.phase(), None | Some(PhaseName::Test)).then(|| recall(self.session)),
            handover => self.handover,
        };
        self.render("goal.md", values)
    }

    /// Returns the app's card, which is looked up only once in a task.
    async fn card_for(&mut self, app: &str) -> Option<String> {
        if !self.cards.contains_key(app) {
            let (card, warnings) = self.session.setup.cards.look_up(app, self.task.goal).await;
            for warning in warnings {
                self.session.recorder.notice(AgentNoticeKind::Warning, warning);
            }
            self.cards.insert(app.to_owned(), card);
        }
        self.cards[app].clone()
    }

    /// Calls `read` with the finished steps of this task.
    pub(super) fn with_earlier_steps<T>(&self, read: impl FnOnce(&[Step]) -> T) -> T {
        self.session.recorder.with_run(|run| read(&run.steps[self.first_step..run.steps.len() - 1]))
    }

    pub(super) async fn observation(&mut self, recorded: &RecordedScreen) -> UntilVerdict<ScreenMessage> {
        let screen = &recorded.perception;
        let settings = &self.session.setup.settings;
        let card = match screen.app.as_deref().filter(|_| self.task.case.is_none()) {
            Some(app) => self.card_for(app).await,
            None => None,
        };
        let page = changes::VisitedPage { app: screen.app.clone(), page: screen.page.to_string() };
        if self.trail.last() != Some(&page) {
            self.trail.push(page);
        }
        let checkpoints = self.task.case.as_ref().map(|case| &case.checkpoints);
        let changes =
            self.previous_screen.as_ref().map(|before| changes::describe_changes(&before.perception, screen));
        let is_unchanged =
            self.previous_screen.as_ref().is_some_and(|before| !changes::has_changed(before, recorded));
        let values = context! {
            step => self.steps_taken,
            reasoning => settings.reasoning,
            max_steps => settings.max_steps,
            card => card.as_deref().map(str::trim),
            notes => self.with_earlier_steps(history::notes),
            changes,
            tap_changed_nothing => is_unchanged && self.taps.has_tapped(),
            notices => recorded.notices.iter().map(history::describe_notice).collect::<Vec<_>>(),
            trail => changes::describe_trail(&self.trail[self.trail.len().saturating_sub(TRAIL_LENGTH)..]),
            judged => checkpoints.map(|checkpoints| checkpoints.passed()),
            failed => checkpoints.map(|checkpoints| checkpoints.failed()),
            screen => screen.text.trim_end(),
            warnings => self.warnings,
        };
        let text = self.render("observation.md", values)?;
        let screen_text = self.session.recorder.redactor().redact_text(screen.text.trim_end()).into_owned();
        let screen_bytes = text.contains(&screen_text).then_some(screen_text.len());
        let parts = [ContentPart::Text(text)].into_iter().chain(recorded.picture.clone());
        Ok(ScreenMessage { message: Message::User(parts.collect()), screen_bytes })
    }
}
