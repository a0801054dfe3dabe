//! The script, which decides the model's reply. It reads only the prompt, and has no access to any phone.
//!
//! The script's only memory is the conversation. It starts each thought with the task's number, as in
//! `(2/3)`, and later reads those numbers to see how far it has come.

mod answer;
mod checkpoint;
mod goal;
mod planner;
mod reply_builder;
mod screen;
mod shopping;
mod steps;

use serde_json::{Value, json};

use self::checkpoint::Checkpoint;
use self::goal::ParseMode;
use self::planner::{PlannerDecision, TaskPlanner};
use self::reply_builder::ReplyBuilder;
use self::screen::Screen;
use self::steps::StepTask;
use super::prompt::{BlockKind, Prompt};
use super::{Call, Reply};

pub(super) fn reply(prompt: &Prompt) -> Reply {
    if prompt.tools.is_empty() {
        return Reply { text: "This is the simulator's scripted model.".into(), calls: Vec::new() };
    }
    let tagged = |tag| prompt.tagged(tag).unwrap_or_default();
    if prompt.offers("choose_app") {
        return reply_with_call(
            String::new(),
            "choose_app",
            json!({"bundle": answer::choose_app(tagged("request"), tagged("apps"))}),
        );
    }
    if prompt.offers("answer_from_picture") {
        // The script reads no pictures.
        return reply_with_call(
            String::new(),
            "answer_from_picture",
            json!({"seen": "", "holds": "unclear"}),
        );
    }
    if let Some(schema) = prompt.schema("answer") {
        return reply_with_call(String::new(), "answer", answer::fill(schema, tagged("result")));
    }
    // The history may be spread over several messages.
    let user_text: String = prompt.texts(BlockKind::User).collect();
    let history = user_text
        .split_once("<history>")
        .and_then(|(_, rest)| rest.rsplit_once("</history>"))
        .unwrap_or_default()
        .0;
    let transcript: Vec<_> = prompt.texts(BlockKind::Assistant).chain([history]).collect();
    let conversation = Conversation {
        prompt,
        step_tasks: steps::step_tasks(tagged("goal"), prompt.tagged("case").is_some()),
        checkpoints: Checkpoint::all(prompt),
        screen: Screen::read(tagged("screen")),
        transcript: transcript.join("\n"),
        chinese: goal::is_chinese(tagged("goal")),
    };
    match prompt.tagged("subgoal") {
        Some(subgoal) if !prompt.offers("complete") => conversation.execute(subgoal),
        _ => ReplyBuilder::reply(&conversation),
    }
}

fn reply_with_call(text: String, tool: &str, arguments: Value) -> Reply {
    Reply { text, calls: vec![Call::new(tool, arguments)] }
}

/// What the script has parsed from one prompt.
struct Conversation<'a> {
    prompt: &'a Prompt,
    step_tasks: Vec<StepTask>,
    checkpoints: Vec<Checkpoint<'a>>,
    screen: Screen<'a>,
    /// Everything that the model has said so far.
    transcript: String,
    chinese: bool,
}

impl Conversation<'_> {
    /// Returns the planner for the task at this index.
    fn planner(&self, index: usize) -> TaskPlanner<'_> {
        let thought_prefix = match self.step_tasks.len() {
            1 => String::new(),
            count => format!("({}/{count}) ", index + 1),
        };
        TaskPlanner {
            prompt: self.prompt,
            screen: &self.screen,
            transcript: &self.transcript,
            thought_prefix,
            chinese: self.chinese,
        }
    }

    fn describe(&self, index: usize) -> String {
        self.planner(index).describe(&self.step_tasks[index].task)
    }

    /// Returns the number of tasks up to the end of a step.
    fn tasks_through(&self, step: u32) -> usize {
        self.step_tasks.iter().rposition(|step_task| step_task.step <= step).map_or(0, |last| last + 1)
    }

    /// Returns how many tasks must be done before a checkpoint is judged.
    fn tasks_before(&self, checkpoint: &Checkpoint) -> usize {
        self.tasks_through(checkpoint.after_step.unwrap_or(u32::MAX))
    }

    /// Returns the index of the first task that is not known to be done.
    fn first_unfinished_task(&self) -> usize {
        let begun = (0..self.step_tasks.len())
            .rfind(|index| self.transcript.contains(&self.planner(*index).thought_prefix));
        let judged = self.checkpoints.iter().filter(|checkpoint| checkpoint.judged);
        judged.map(|checkpoint| self.tasks_before(checkpoint)).chain(begun).max().unwrap_or(0)
    }

    /// Replies as the executor, with one action towards the subgoal. The manager judges the checkpoints.
    fn execute(&self, subgoal: &str) -> Reply {
        // A case may have the same task twice. The subgoal then means the first one that still needs an
        // action.
        let planned = (self.first_unfinished_task()..self.step_tasks.len())
            .filter(|index| subgoal.contains(&self.describe(*index)))
            .map(|index| self.planner(index).next(&self.step_tasks[index].task))
            .min_by_key(|next| !matches!(next, PlannerDecision::Act(..)));
        match planned.unwrap_or_else(|| self.planner(0).next(&goal::tasks(subgoal, ParseMode::Lenient)[0])) {
            PlannerDecision::Act(thought, call) => Reply { text: thought, calls: vec![call] },
            PlannerDecision::Done(remark)
            | PlannerDecision::Failed(remark)
            | PlannerDecision::Unable(remark) => reply_with_call(remark, "wait", json!({"duration": 0.1})),
        }
    }
}
