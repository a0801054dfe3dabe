//! The only agent's or the manager's turn: judge the checkpoints that are due, then act or give the verdict.

use serde_json::{Value, json};

use super::Run;
use super::checkpoint::Checkpoint;
use super::pilot::Move;
use crate::model::{Call, Reply};

/// A thought that has come up this often is not working.
const MOST_REPEATS: usize = 8;

/// A reply in the making.
pub(super) struct Lead<'a> {
    run: &'a Run<'a>,
    /// Those still to be judged.
    open: Vec<&'a Checkpoint<'a>>,
    /// What showed each task of this turn to be done.
    evidence: Vec<String>,
    thoughts: Vec<String>,
    calls: Vec<Call>,
}

/// The reply is finished.
struct Said;

impl<'a> Lead<'a> {
    pub fn reply(run: &'a Run<'a>) -> Reply {
        let open = run.checkpoints.iter().filter(|checkpoint| !checkpoint.judged).collect();
        let mut lead = Self { run, open, evidence: Vec::new(), thoughts: Vec::new(), calls: Vec::new() };
        if lead.advance().is_ok() {
            let message = match lead.evidence.is_empty() {
                true => {
                    lead.say("Every step is done and every checkpoint holds.", "步骤已完成，检查点均通过。")
                }
                false => lead.evidence.join(" "),
            };
            lead.verdict(true, message);
        }
        Reply { text: lead.thoughts.join(" "), calls: lead.calls }
    }

    fn say(&self, english: impl Into<String>, chinese: impl Into<String>) -> String {
        self.run.pilot(0).say(english, chinese)
    }

    /// Passes over what is done, and stops at the first task that is not.
    fn advance(&mut self) -> Result<(), Said> {
        let run = self.run;
        let mut failures = run.checkpoints.iter().map(|checkpoint| self.finding(checkpoint, false));
        if let Some(failure) = failures.find(|failure| run.record.contains(failure)) {
            return Err(self.verdict(false, failure));
        }
        for place in run.reached()..run.jobs.len() {
            self.judge_due(place)?;
            self.work(place)?;
        }
        self.judge_due(run.jobs.len())
    }

    fn work(&mut self, place: usize) -> Result<(), Said> {
        let (run, prompt) = (self.run, self.run.prompt);
        let reason = match run.pilot(place).next(&run.jobs[place].task) {
            Move::Done(seen) => {
                self.evidence.push(seen);
                return Ok(());
            }
            Move::Failed(reason) => return self.fail(place, reason),
            Move::Unable(reason) => reason,
            Move::Act(thought, _) if run.record.matches(&thought).count() >= MOST_REPEATS => {
                self.say("Repeating the same action changes nothing.", "重复同一操作没有效果。")
            }
            Move::Act(thought, _) if prompt.offers("plan") => return Err(self.plan(place, &thought)),
            Move::Act(thought, call) if prompt.offers(&call.name) => return Err(self.call(thought, call)),
            Move::Act(..) => self
                .say("It is not finished, and I can take no further action.", "尚未完成，且无法继续操作。"),
        };
        Err(self.verdict(false, self.could_not(place, &reason)))
    }

    /// A task failed on the screen, which fails its step's checkpoint unless that expects the refusal.
    fn fail(&mut self, place: usize, reason: String) -> Result<(), Said> {
        let run = self.run;
        let step_end = run.tasks_through(run.jobs[place].step);
        let own: Vec<_> =
            self.open.iter().copied().filter(|checkpoint| run.due(checkpoint) == step_end).collect();
        if run.pilot(place).refusal().is_some_and(|refusal| own.iter().any(|own| own.expects(refusal))) {
            self.evidence.push(reason);
            return Ok(());
        }
        let message = self.could_not(place, &reason);
        match own.first() {
            Some(checkpoint) => self.judge(checkpoint, false, message),
            None => Err(self.verdict(false, message)),
        }
    }

    fn could_not(&self, place: usize, reason: &str) -> String {
        let name = self.run.describe(place);
        self.say(format!("Could not do \"{name}\". {reason}"), format!("未能完成“{name}”。{reason}"))
    }

    /// Judges the checkpoints that need no more than this many tasks done.
    fn judge_due(&mut self, done: usize) -> Result<(), Said> {
        let run = self.run;
        let due: Vec<_> = self.open.extract_if(.., |checkpoint| run.due(checkpoint) <= done).collect();
        for checkpoint in due {
            let (passed, evidence) = if !checkpoint.quotes_anything() {
                let basis = self.say(
                    "It quotes no text to look for, so I judge it only by the steps before it, none of which failed.",
                    "检查点没有引用文字，仅依据此前的步骤均未失败来判定。",
                );
                (true, [basis].iter().chain(self.evidence.last()).cloned().collect::<Vec<_>>().join(" "))
            } else if run.screen.elements.is_empty() {
                return Err(self.verdict(false, run.pilot(0).blind()));
            } else {
                checkpoint.look(&run.pilot(0))
            };
            self.judge(checkpoint, passed, evidence)?;
        }
        Ok(())
    }

    fn finding(&self, Checkpoint { number, .. }: &Checkpoint, passed: bool) -> String {
        match passed {
            true => self.say(format!("Checkpoint {number} holds."), format!("检查点 {number} 通过。")),
            false => {
                self.say(format!("Checkpoint {number} does not hold."), format!("检查点 {number} 未通过。"))
            }
        }
    }

    fn judge(&mut self, checkpoint: &Checkpoint, passed: bool, evidence: String) -> Result<(), Said> {
        let prompt = self.run.prompt;
        let arguments = json!({"number": checkpoint.number, "passed": passed, "evidence": evidence});
        if prompt.offers("checkpoint") {
            self.call(self.finding(checkpoint, passed), Call::new("checkpoint", arguments));
        }
        let final_chance = prompt.tools.iter().all(|(tool, _)| tool == "complete" || tool == "checkpoint");
        if passed {
            Ok(())
        } else if final_chance || !prompt.offers("checkpoint") {
            Err(self.verdict(false, evidence))
        } else {
            Err(Said)
        }
    }

    fn call(&mut self, thought: String, call: Call) -> Said {
        self.thoughts.push(thought);
        self.calls.push(call);
        Said
    }

    fn verdict(&mut self, success: bool, message: String) -> Said {
        let thought = match success {
            true => self.say("The screen shows that the goal is met.", "屏幕显示目标已达成。"),
            false => self.say("The goal is not met, so I report a failure.", "目标未达成，如实报告失败。"),
        };
        self.call(thought, Call::new("complete", json!({"success": success, "message": message})))
    }

    fn plan(&mut self, current: usize, thought: &str) -> Said {
        let items = (0..self.run.jobs.len()).map(|place| {
            let status = match place.cmp(&current) {
                std::cmp::Ordering::Less => "done",
                std::cmp::Ordering::Equal => "doing",
                std::cmp::Ordering::Greater => "todo",
            };
            json!({"text": self.run.describe(place), "status": status})
        });
        self.calls.push(Call::new("plan", json!({"thought": thought, "items": Value::from_iter(items)})));
        Said
    }
}
