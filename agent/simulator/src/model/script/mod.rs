//! The script: a reply decided from the prompt alone, with no link to any phone.
//!
//! It has no memory but the conversation. It numbers its thoughts by task, as in `(2/3) …`, and
//! reads them back to know how far it has come.

mod answer;
mod checkpoint;
mod goal;
mod lead;
mod pilot;
mod screen;
mod shopping;
mod steps;

use serde_json::{Value, json};

use self::checkpoint::Checkpoint;
use self::goal::Reading;
use self::lead::Lead;
use self::pilot::{Move, Pilot};
use self::screen::Screen;
use self::steps::Job;
use super::prompt::{Kind, Prompt};
use super::{Call, Reply};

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
    if prompt.offers("answer_from_picture") {
        // The script reads no pictures.
        return calling(String::new(), "answer_from_picture", json!({"seen": "", "holds": "unclear"}));
    }
    if let Some(schema) = prompt.schema("answer") {
        return calling(String::new(), "answer", answer::fill(schema, tagged("result")));
    }
    // The history may be spread over several messages.
    let told: String = prompt.texts(Kind::User).collect();
    let history = told
        .split_once("<history>")
        .and_then(|(_, rest)| rest.rsplit_once("</history>"))
        .unwrap_or_default()
        .0;
    let record: Vec<_> = prompt.texts(Kind::Assistant).chain([history]).collect();
    let run = Run {
        prompt,
        jobs: steps::jobs(tagged("goal"), prompt.tagged("case").is_some()),
        checkpoints: Checkpoint::all(prompt),
        screen: Screen::read(tagged("screen")),
        record: record.join("\n"),
        chinese: goal::is_chinese(tagged("goal")),
    };
    match prompt.tagged("subgoal") {
        Some(subgoal) if !prompt.offers("complete") => run.execute(subgoal),
        _ => Lead::reply(&run),
    }
}

fn calling(text: String, tool: &str, arguments: Value) -> Reply {
    Reply { text, calls: vec![Call::new(tool, arguments)] }
}

struct Run<'a> {
    prompt: &'a Prompt,
    jobs: Vec<Job>,
    checkpoints: Vec<Checkpoint<'a>>,
    screen: Screen<'a>,
    /// All that the model has said so far.
    record: String,
    chinese: bool,
}

impl Run<'_> {
    fn pilot(&self, place: usize) -> Pilot<'_> {
        let number = match self.jobs.len() {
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

    fn describe(&self, place: usize) -> String {
        self.pilot(place).describe(&self.jobs[place].task)
    }

    /// How many tasks there are up to the end of a step.
    fn tasks_through(&self, step: u32) -> usize {
        self.jobs.iter().rposition(|job| job.step <= step).map_or(0, |last| last + 1)
    }

    /// How many tasks must be done before a checkpoint is judged.
    fn due(&self, checkpoint: &Checkpoint) -> usize {
        self.tasks_through(checkpoint.after_step.unwrap_or(u32::MAX))
    }

    /// The first task that is not known to be done.
    fn reached(&self) -> usize {
        let begun = (0..self.jobs.len()).rfind(|place| self.record.contains(&self.pilot(*place).number));
        let judged = self.checkpoints.iter().filter(|checkpoint| checkpoint.judged);
        judged.map(|checkpoint| self.due(checkpoint)).chain(begun).max().unwrap_or(0)
    }

    /// As the executor: one action towards the subgoal. Judging is left to the manager.
    fn execute(&self, subgoal: &str) -> Reply {
        // A case may hold the same task twice: the one meant is the first with something left to do.
        let planned = (self.reached()..self.jobs.len())
            .filter(|place| subgoal.contains(&self.describe(*place)))
            .map(|place| self.pilot(place).next(&self.jobs[place].task))
            .min_by_key(|next| !matches!(next, Move::Act(..)));
        match planned.unwrap_or_else(|| self.pilot(0).next(&goal::tasks(subgoal, Reading::Loose)[0])) {
            Move::Act(thought, call) => Reply { text: thought, calls: vec![call] },
            Move::Done(remark) | Move::Failed(remark) | Move::Unable(remark) => {
                calling(remark, "wait", json!({"duration": 0.1}))
            }
        }
    }
}
