//! How far a plan has got, as its log tells.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use events::{AgentNoticeKind, Body, Event, Origin, Run, RunFiles, RunStarted, TRACE_LOG, read_log};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Plan;
use crate::Registry;
use crate::contract::check_against;

/// Half of what a line of a log may hold.
const MOST_KEPT_MIB: usize = 8;

/// All that it takes to run a plan again. It is the `config` of the run's first line.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    pub plan: Value,
    pub inputs: Value,
    /// Of the skills that are not installed.
    pub folders: Vec<PathBuf>,
    /// What it took over from an earlier run, by step.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, Standing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// With null, it was skipped.
    Done(Value),
    /// With the output that a person has given it, which is not yet on record.
    Given(Value),
    /// With its state.
    Pending(Value),
    /// It began, and may have had its effect.
    Unknown,
}

/// A step that has no standing has not begun, or is known to have failed.
#[derive(Default)]
pub struct Progress {
    pub recipe: Recipe,
    pub(super) standings: HashMap<String, Standing>,
    /// Those of the run that is carried on.
    pub(super) events: Vec<Event>,
}

impl Progress {
    pub fn new(recipe: Recipe) -> Self {
        Self { standings: recipe.kept.clone().into_iter().collect(), recipe, events: Vec::new() }
    }

    pub fn read(dir: &Path) -> Result<Self, String> {
        let bytes =
            RunFiles::new(dir).read(TRACE_LOG).map_err(|error| format!("its log cannot be read: {error}"))?;
        let events = read_log(TRACE_LOG, &bytes).map_err(|newer| newer.to_string())?.events;
        let recipe = match events.first().map(|first| &first.body) {
            Some(Body::RunStarted(started)) if started.origin == Origin::Plan => {
                started.config.as_ref().and_then(events::Json::parse)
            }
            _ => None,
        };
        let mut progress = Self::new(recipe.ok_or("it is not the run of a plan")?);
        if events.iter().zip(0..).any(|(event, expected)| event.seq != expected) {
            return Err("its log lacks a line, so what was done is not known".to_owned());
        }
        progress.follow(&events);
        Ok(Self { events, ..progress })
    }

    fn follow(&mut self, events: &[Event]) {
        // By the step's number: its name, its own open call, and whether that call's outcome is unknown.
        let mut steps = HashMap::<u32, (&str, &str, bool)>::new();
        for (number, body) in events.iter().filter_map(|event| Some((event.step?, &event.body))) {
            let (name, call, is_unknown) = steps.entry(number).or_default();
            let standing = match body {
                Body::StepStarted(started) => {
                    *name = started.name.as_deref().unwrap_or("");
                    continue;
                }
                Body::ToolCalled(called) if called.parent.is_none() => {
                    (*call, *is_unknown) = (&called.call_id, false);
                    // Asking after a pending call begins nothing new.
                    Some(
                        self.standings
                            .get(*name)
                            .filter(|before| matches!(before, Standing::Pending(_)))
                            .cloned()
                            .unwrap_or(Standing::Unknown),
                    )
                }
                Body::SkillPending(pending) if pending.call_id == *call => Some(Standing::Pending(
                    pending.state.as_ref().map(events::Json::to_value).unwrap_or_default(),
                )),
                Body::AgentNotice(notice) if notice.kind == AgentNoticeKind::Skipped => {
                    Some(Standing::Done(Value::Null))
                }
                Body::AgentNotice(notice) if notice.kind == AgentNoticeKind::UnknownOutcome => {
                    *is_unknown = true;
                    Some(Standing::Unknown)
                }
                Body::ToolReturned(outcome) if outcome.call_id == *call && outcome.ok => Some(
                    outcome
                        .result
                        .as_deref()
                        .and_then(|text| serde_json::from_str(text).ok())
                        .map_or(Standing::Unknown, Standing::Done),
                ),
                Body::ToolReturned(outcome) if outcome.call_id == *call => {
                    is_unknown.then_some(Standing::Unknown)
                }
                _ => continue,
            };
            self.standings.remove(*name);
            self.standings.extend(standing.map(|standing| ((*name).to_owned(), standing)));
        }
    }

    /// The run as it stands.
    pub fn run(&self) -> Run {
        Run::fold(&self.events)
    }

    pub(super) fn started(&self) -> Option<&RunStarted> {
        if let Body::RunStarted(started) = &self.events.first()?.body { Some(started) } else { None }
    }

    /// A person says that `step`, whose outcome is unknown, may be run again.
    pub fn allow_repeat(&mut self, plan: &Plan, step: &str) -> Result<(), String> {
        plan.position_of(step)?;
        match self.standings.remove(step) {
            Some(Standing::Done(_)) => Err(format!("{step} has finished; --from runs it again")),
            _ => Ok(()),
        }
    }

    /// A person says that `step` did its work, and what came of it.
    pub fn give(
        &mut self,
        plan: &Plan,
        registry: &Registry,
        step: &str,
        output: Value,
    ) -> Result<(), String> {
        self.allow_repeat(plan, step)?;
        let skill = registry.find(&plan.steps[plan.position_of(step)?].call.skill)?;
        check_against(&skill.contract.output, "output", &output)?;
        self.standings.insert(step.to_owned(), Standing::Given(output));
        Ok(())
    }

    /// Forgets `step`, and every step that rests on it.
    pub fn go_back_to(&mut self, plan: &Plan, step: &str) -> Result<(), String> {
        let (mut followers, mut undone) = (plan.followers(), vec![plan.position_of(step)?]);
        while let Some(position) = undone.pop() {
            self.standings.remove(&plan.steps[position].name);
            undone.append(&mut followers[position]);
        }
        Ok(())
    }

    /// The steps whose outcome is unknown, and whose skills are not safe to repeat.
    pub fn doubtful<'a>(&self, plan: &'a Plan, registry: &Registry) -> Vec<&'a str> {
        let unknown =
            plan.steps.iter().filter(|step| self.standings.get(&step.name) == Some(&Standing::Unknown));
        unknown
            .filter(|step| !registry.find(&step.call.skill).is_ok_and(|skill| skill.manners.safe_to_repeat))
            .map(|step| step.name.as_str())
            .collect()
    }

    /// The same standings, for a run of their own.
    pub fn into_a_new_run(mut self) -> Result<Self, String> {
        self.recipe.kept = self.standings.into_iter().collect();
        if events::Json::of(&self.recipe.kept).as_str().len() > MOST_KEPT_MIB << 20 {
            return Err(format!("the outputs to keep are over {MOST_KEPT_MIB} MiB"));
        }
        Ok(Self::new(self.recipe))
    }
}
