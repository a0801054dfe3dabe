//! The script: a reply decided from the prompt alone, with no link to any phone.
//!
//! It has no memory but the conversation. It numbers its thoughts by task, as in `(2/3) …`, and
//! reads them back to know how far it has come.

mod answer;
mod goal;
mod pilot;
mod screen;
mod shopping;

use serde_json::{Value, json};

use self::goal::Task;
use self::pilot::{Move, Pilot};
use self::screen::Screen;
use super::prompt::{Kind, Prompt};
use super::{Call, Reply};

/// A thought that has come up this often is not working.
const MOST_REPEATS: usize = 8;

pub(super) fn reply(prompt: &Prompt) -> Reply {
    if prompt.tools.is_empty() {
        return Reply { text: "This is the simulator's scripted model.".into(), calls: Vec::new() };
    }
    let tagged = |tag| prompt.tagged(tag).unwrap_or_default();
    if prompt.offers("choose_app") {
        return calling(
            String::new(),
            "choose_app",
            json!({"bundle": answer::choose_app(tagged("request"), tagged("apps"))}),
        );
    }
    if let Some(schema) = prompt.schema("answer") {
        return calling(String::new(), "answer", answer::fill(schema, tagged("result")));
    }
    let record: Vec<_> = prompt.texts(Kind::Assistant).chain([tagged("history")]).collect();
    let run = Run {
        prompt,
        tasks: goal::tasks(tagged("goal")),
        screen: Screen::read(tagged("screen")),
        record: record.join("\n"),
        chinese: goal::is_chinese(tagged("goal")),
    };
    match prompt.tagged("subgoal") {
        Some(subgoal) if !prompt.offers("complete") => run.execute(subgoal),
        _ => run.lead(),
    }
}

fn calling(text: String, tool: &str, arguments: Value) -> Reply {
    Reply { text, calls: vec![Call::new(tool, arguments)] }
}

struct Run<'a> {
    prompt: &'a Prompt,
    tasks: Vec<Task>,
    screen: Screen<'a>,
    /// All that the model has said so far.
    record: String,
    chinese: bool,
}

impl Run<'_> {
    fn pilot(&self, place: usize) -> Pilot<'_> {
        let number = match self.tasks.len() {
            1 => String::new(),
            count => format!("({}/{count}) ", place + 1),
        };
        Pilot {
            prompt: self.prompt,
            screen: &self.screen,
            record: &self.record,
            number,
            chinese: self.chinese,
        }
    }

    /// As the only agent or as the manager: goes on with the first unfinished task, or gives the verdict.
    fn lead(&self) -> Reply {
        let reached = (0..self.tasks.len()).rfind(|place| self.record.contains(&self.pilot(*place).number));
        let mut evidence = Vec::new();
        for (place, task) in self.tasks.iter().enumerate().skip(reached.unwrap_or(0)) {
            let pilot = self.pilot(place);
            let reason = match pilot.next(task) {
                Move::Done(seen) => {
                    evidence.push(seen);
                    continue;
                }
                Move::Failed(reason) => reason,
                Move::Act(thought, _) if self.record.matches(&thought).count() >= MOST_REPEATS => {
                    pilot.say("Repeating the same action changes nothing.", "重复同一操作没有效果。")
                }
                Move::Act(thought, _) if self.prompt.offers("plan") => return self.plan(place, &thought),
                Move::Act(thought, call) if self.prompt.offers(&call.name) => {
                    return Reply { text: thought, calls: vec![call] };
                }
                Move::Act(..) => pilot.say(
                    "It is not finished, and I can take no further action.",
                    "尚未完成，且无法继续操作。",
                ),
            };
            let name = pilot.describe(task);
            return self.verdict(
                false,
                pilot
                    .say(format!("Could not do \"{name}\". {reason}"), format!("未能完成“{name}”。{reason}")),
            );
        }
        self.verdict(true, evidence.join(" "))
    }

    fn verdict(&self, success: bool, message: String) -> Reply {
        let pilot = self.pilot(0);
        let thought = match success {
            true => pilot.say("The screen shows that the goal is met.", "屏幕显示目标已达成。"),
            false => pilot.say("The goal is not met, so I report a failure.", "目标未达成，如实报告失败。"),
        };
        calling(thought, "complete", json!({"success": success, "message": message}))
    }

    fn plan(&self, current: usize, thought: &str) -> Reply {
        let items = self.tasks.iter().enumerate().map(|(place, task)| {
            let status = match place.cmp(&current) {
                std::cmp::Ordering::Less => "done",
                std::cmp::Ordering::Equal => "doing",
                std::cmp::Ordering::Greater => "todo",
            };
            json!({"text": self.pilot(place).describe(task), "status": status})
        });
        calling(String::new(), "plan", json!({"thought": thought, "items": Value::from_iter(items)}))
    }

    /// As the executor: one action towards the subgoal. Judging is left to the manager.
    fn execute(&self, subgoal: &str) -> Reply {
        let planned = self
            .tasks
            .iter()
            .enumerate()
            .find(|(place, task)| subgoal.contains(&self.pilot(*place).describe(task)));
        let next = match planned {
            Some((place, task)) => self.pilot(place).next(task),
            None => self.pilot(0).next(&goal::tasks(subgoal)[0]),
        };
        match next {
            Move::Act(thought, call) => Reply { text: thought, calls: vec![call] },
            Move::Done(remark) | Move::Failed(remark) => calling(remark, "wait", json!({"duration": 0.1})),
        }
    }
}
