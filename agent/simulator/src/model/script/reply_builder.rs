//! Builds the reply of a single agent or of the manager. The reply judges the checkpoints that are due, and
//! then acts or gives the verdict.

use serde_json::{Value, json};

use super::Conversation;
use super::checkpoint::Checkpoint;
use super::planner::PlannerDecision;
use crate::model::{Call, Reply};

/// The model gives up on an action after it has had the same thought this many times.
const MAX_REPEATS: usize = 8;

/// Collects the thoughts and tool calls of one reply.
pub(super) struct ReplyBuilder<'a> {
    conversation: &'a Conversation<'a>,
    /// The checkpoints that have not been judged yet.
    unjudged: Vec<&'a Checkpoint<'a>>,
    /// The evidence for each task that this turn found to be done.
    evidence: Vec<String>,
    thoughts: Vec<String>,
    calls: Vec<Call>,
}

/// Signals that nothing more may be added to the reply. It is returned as an `Err`, so that `?` stops the
/// work.
struct ReplyComplete;

impl<'a> ReplyBuilder<'a> {
    pub fn reply(conversation: &'a Conversation<'a>) -> Reply {
        let unjudged = conversation.checkpoints.iter().filter(|checkpoint| !checkpoint.judged).collect();
        let mut builder =
            Self { conversation, unjudged, evidence: Vec::new(), thoughts: Vec::new(), calls: Vec::new() };
        if builder.advance().is_ok() {
            let message = match builder.evidence.is_empty() {
                true => builder
                    .localize("Every step is done and every checkpoint holds.", "步骤已完成，检查点均通过。"),
                false => builder.evidence.join(" "),
            };
            builder.complete(true, message);
        }
        Reply { text: builder.thoughts.join(" "), calls: builder.calls }
    }

    fn localize(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        self.conversation.planner(0).localize(english, chinese)
    }

    /// Skips the tasks that are done, and stops at the first one that is not.
    fn advance(&mut self) -> Result<(), ReplyComplete> {
        let conversation = self.conversation;
        let mut failures =
            conversation.checkpoints.iter().map(|checkpoint| self.checkpoint_thought(checkpoint, false));
        if let Some(failure) = failures.find(|failure| conversation.transcript.contains(failure)) {
            return Err(self.complete(false, failure));
        }
        for index in conversation.first_unfinished_task()..conversation.step_tasks.len() {
            self.judge_due(index)?;
            self.work_on_task(index)?;
        }
        self.judge_due(conversation.step_tasks.len())
    }

    fn work_on_task(&mut self, index: usize) -> Result<(), ReplyComplete> {
        let conversation = self.conversation;
        let prompt = conversation.prompt;
        let reason = match conversation.planner(index).next(&conversation.step_tasks[index].task) {
            PlannerDecision::Done(seen) => {
                self.evidence.push(seen);
                return Ok(());
            }
            PlannerDecision::Failed(reason) => return self.fail(index, reason),
            PlannerDecision::Unable(reason) => reason,
            PlannerDecision::Act(thought, _)
                if conversation.transcript.matches(&thought).count() >= MAX_REPEATS =>
            {
                self.localize("Repeating the same action changes nothing.", "重复同一操作没有效果。")
            }
            PlannerDecision::Act(thought, _) if prompt.offers("plan") => {
                return Err(self.plan(index, &thought));
            }
            PlannerDecision::Act(thought, call) if prompt.offers(&call.name) => {
                return Err(self.call(thought, call));
            }
            PlannerDecision::Act(..) => self.localize(
                "It is not finished, and I can take no further action.",
                "尚未完成，且无法继续操作。",
            ),
        };
        Err(self.complete(false, self.failure_message(index, &reason)))
    }

    /// Handles a task that failed on the screen. This fails the checkpoint of the task's step, unless that
    /// checkpoint expects the shop's rejection.
    fn fail(&mut self, index: usize, reason: String) -> Result<(), ReplyComplete> {
        let conversation = self.conversation;
        let step_end = conversation.tasks_through(conversation.step_tasks[index].step);
        let own: Vec<_> = self
            .unjudged
            .iter()
            .copied()
            .filter(|checkpoint| conversation.tasks_before(checkpoint) == step_end)
            .collect();
        if conversation
            .planner(index)
            .rejection_message()
            .is_some_and(|rejection_message| own.iter().any(|own| own.expects(rejection_message)))
        {
            self.evidence.push(reason);
            return Ok(());
        }
        let message = self.failure_message(index, &reason);
        match own.first() {
            Some(checkpoint) => self.judge(checkpoint, false, message),
            None => Err(self.complete(false, message)),
        }
    }

    fn failure_message(&self, index: usize, reason: &str) -> String {
        let name = self.conversation.describe(index);
        self.localize(format!("Could not do \"{name}\". {reason}"), format!("未能完成“{name}”。{reason}"))
    }

    /// Judges the checkpoints that are due once `done` tasks are done.
    fn judge_due(&mut self, done: usize) -> Result<(), ReplyComplete> {
        let conversation = self.conversation;
        let due: Vec<_> = self
            .unjudged
            .extract_if(.., |checkpoint| conversation.tasks_before(checkpoint) <= done)
            .collect();
        for checkpoint in due {
            let (passed, evidence) = if !checkpoint.quotes_anything() {
                let basis = self.localize(
                    "It quotes no text to look for, so I judge it only by the steps before it, none of which failed.",
                    "检查点没有引用文字，仅依据此前的步骤均未失败来判定。",
                );
                match self.evidence.last() {
                    Some(latest) => (true, format!("{basis} {latest}")),
                    None => (true, basis),
                }
            } else if conversation.screen.elements.is_empty() {
                return Err(self.complete(false, conversation.planner(0).no_screen_text()));
            } else {
                checkpoint.evaluate(&conversation.planner(0))
            };
            self.judge(checkpoint, passed, evidence)?;
        }
        Ok(())
    }

    fn checkpoint_thought(&self, Checkpoint { number, .. }: &Checkpoint, passed: bool) -> String {
        match passed {
            true => self.localize(format!("Checkpoint {number} holds."), format!("检查点 {number} 通过。")),
            false => self
                .localize(format!("Checkpoint {number} does not hold."), format!("检查点 {number} 未通过。")),
        }
    }

    fn judge(
        &mut self,
        checkpoint: &Checkpoint,
        passed: bool,
        evidence: String,
    ) -> Result<(), ReplyComplete> {
        let prompt = self.conversation.prompt;
        let arguments = json!({"number": checkpoint.number, "passed": passed, "evidence": evidence});
        if prompt.offers("checkpoint") {
            self.call(self.checkpoint_thought(checkpoint, passed), Call::new("checkpoint", arguments));
        }
        let final_chance = prompt.tools.iter().all(|(tool, _)| tool == "complete" || tool == "checkpoint");
        if passed {
            Ok(())
        } else if final_chance || !prompt.offers("checkpoint") {
            Err(self.complete(false, evidence))
        } else {
            Err(ReplyComplete)
        }
    }

    fn call(&mut self, thought: String, call: Call) -> ReplyComplete {
        self.thoughts.push(thought);
        self.calls.push(call);
        ReplyComplete
    }

    fn complete(&mut self, success: bool, message: String) -> ReplyComplete {
        let thought = match success {
            true => self.localize("The screen shows that the goal is met.", "屏幕显示目标已达成。"),
            false => {
                self.localize("The goal is not met, so I report a failure.", "目标未达成，如实报告失败。")
            }
        };
        self.call(thought, Call::new("complete", json!({"success": success, "message": message})))
    }

    fn plan(&mut self, current: usize, thought: &str) -> ReplyComplete {
        let items = (0..self.conversation.step_tasks.len()).map(|index| {
            let status = match index.cmp(&current) {
                std::cmp::Ordering::Less => "done",
                std::cmp::Ordering::Equal => "doing",
                std::cmp::Ordering::Greater => "todo",
            };
            json!({"text": self.conversation.describe(index), "status": status})
        });
        self.calls.push(Call::new("plan", json!({"thought": thought, "items": Value::from_iter(items)})));
        ReplyComplete
    }
}
