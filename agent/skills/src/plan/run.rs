//! Running a plan: each step as soon as those that it needs are done.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use events::{
    AgentNoticeKind, Body, Event, FailureKind, Json, LogWriter, Mask, Origin, Run, RunFinished, RunStarted,
    Status, TRACE_LOG, ToolCalled, ToolReturned,
};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::log::{PlanLog, StepLog};
use super::progress::Standing;
use super::{Plan, Progress, Step};
use crate::{Engine, Phone, Scene, Scope, Skill, Trouble};

pub struct PlanRun<'a> {
    pub engine: &'a Engine,
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    pub dir: &'a Path,
    pub labels: BTreeMap<String, String>,
    /// What must not reach the log, besides the secrets of the plan and its skills.
    pub mask: Mask,
    pub listener: &'a (dyn Fn(&Event, &Run) + Sync),
    pub phone: &'a dyn Phone,
    pub cancel: &'a CancellationToken,
}

impl PlanRun<'_> {
    /// The error is that its log cannot be written.
    pub async fn perform(self) -> Result<Run, String> {
        let began = Instant::now();
        let writer = LogWriter::open(&self.dir.join(TRACE_LOG), self.mask.clone())
            .map_err(|error| error.to_string())?;
        if writer.next_seq() != self.progress.events.len() as u64 {
            return Err(format!("another process has just written to {}", self.dir.display()));
        }
        let log = PlanLog::new(writer, self.progress.run(), self.listener);
        log.outside_steps(self.first_line())?;
        let finished = match self.steps(&log).await {
            Ok(outputs) => self.passed(outputs),
            Err(trouble) => trouble.into(),
        };
        let duration_ms = Some(
            self.progress.run().duration_ms().unwrap_or(0.0) + began.elapsed().as_micros() as f64 / 1000.0,
        );
        log.outside_steps(Body::RunFinished(RunFinished { duration_ms, ..finished }))?;
        Ok(log.into_run())
    }

    fn first_line(&self) -> Body {
        if let Some(started) = self.progress.started() {
            return Body::RunResumed(Box::new(RunStarted {
                run_uid: started.run_uid.clone(),
                origin: Origin::Plan,
                ..RunStarted::default()
            }));
        }
        Body::RunStarted(Box::new(RunStarted {
            run_uid: uuid::Uuid::new_v4().simple().to_string(),
            origin: Origin::Plan,
            goal: Some(self.plan.name.clone()),
            producer: Some(concat!("harmonyrun ", env!("CARGO_PKG_VERSION")).to_owned()),
            config: Some(Json::of(&self.progress.recipe)),
            labels: self.labels.clone(),
            ..RunStarted::default()
        }))
    }

    fn passed(&self, mut outputs: Vec<Value>) -> RunFinished {
        let steps = || self.plan.steps.iter().zip(&outputs).filter(|(step, _)| step.source.is_none());
        let skipped: Vec<_> =
            steps().filter(|(_, output)| output.is_null()).map(|(step, _)| step.name.as_str()).collect();
        let reason = if skipped.is_empty() {
            "Every step is done.".to_owned()
        } else {
            format!("Done, with these skipped: {}.", skipped.join(", "))
        };
        let last =
            self.plan.steps.iter().rposition(|step| step.source.is_none()).map(|last| outputs[last].take());
        RunFinished { output: last.map(Json::from), ..RunFinished::new(Status::Passed, Some(reason)) }
    }

    /// After the first trouble nothing more begins, and what is under way ends.
    async fn steps(&self, log: &PlanLog<'_>) -> Result<Vec<Value>, Trouble> {
        let (steps, followers, halt) = (&self.plan.steps, self.plan.followers(), &self.cancel.child_token());
        let mut waiting: Vec<_> = steps.iter().map(|step| step.needs.len()).collect();
        let (mut outputs, mut first_trouble) = (vec![Value::Null; steps.len()], None::<Trouble>);
        let start = |position: usize, outputs: &[Value]| {
            let step = &steps[position];
            let values =
                self.plan.scope_of(step, &self.progress.recipe.inputs, |earlier| outputs[earlier].clone());
            let lost_its_source = step.source.is_some_and(|source| outputs[source].is_null());
            async move { (position, self.step(step, &values, lost_its_source, log, halt).await) }
        };
        let mut running: FuturesUnordered<_> = (0..steps.len())
            .filter(|position| waiting[*position] == 0)
            .map(|position| start(position, &outputs))
            .collect();
        while let Some((position, outcome)) = running.next().await {
            match outcome {
                Ok(output) => outputs[position] = output,
                Err(trouble) => {
                    halt.cancel();
                    first_trouble = first_trouble
                        .filter(|first| first.kind.is_some())
                        .or(Some(trouble.of(&format!("Step {}", steps[position].name))));
                    continue;
                }
            }
            for &follower in &followers[position] {
                waiting[follower] -= 1;
                running.extend((waiting[follower] == 0).then(|| start(follower, &outputs)));
            }
        }
        first_trouble.map_or(Ok(outputs), Err)
    }

    /// The output of a step that is skipped is null.
    async fn step(
        &self,
        step: &Step,
        values: &Scope,
        lost_its_source: bool,
        log: &PlanLog<'_>,
        halt: &CancellationToken,
    ) -> Result<Value, Trouble> {
        let standing = self.progress.standings.get(&step.name);
        match standing {
            Some(Standing::Done(output)) => return Ok(output.clone()),
            _ if halt.is_cancelled() => return Err(Trouble::stopped()),
            _ if lost_its_source => return Ok(Value::Null),
            _ => {}
        }
        let skill = self.engine.registry.find(&step.call.skill);
        let is_unrepeatable = skill.as_ref().is_ok_and(|skill| !skill.manners.safe_to_repeat);
        let journal = StepLog { log, name: &step.name, is_unrepeatable, begun: OnceLock::new() };
        let scene = Scene { journal: &journal, phone: Some(self.phone), cancel: self.cancel, halt };
        let outcome = match (skill, standing) {
            (Err(why), _) => Err(Trouble::before_beginning(FailureKind::Skill, why)),
            (Ok(skill), Some(Standing::Given(output))) => {
                let input = step.call.input(&skill, values, &|name| self.engine.secret(name)).ok().flatten();
                match input.map_or(Ok(()), |input| skill.contract.check_output(&input.actual, output)) {
                    Ok(()) => record_as_given(&skill, output, scene),
                    Err(why) => Err(Trouble::before_beginning(
                        FailureKind::Skill,
                        format!("of the given output, {why}"),
                    )),
                }
            }
            (Ok(skill), Some(Standing::Pending(state))) => {
                self.call(step, &skill, values, Some(state.clone()), scene).await
            }
            (Ok(skill), _) => self.call(step, &skill, values, None, scene).await,
        };
        if let Some(trouble) =
            outcome.as_ref().err().filter(|trouble| trouble.kind.is_some() && journal.begun.get().is_none())
        {
            scene.notice(AgentNoticeKind::Error, trouble)?;
        }
        journal.finish().map_err(|why| Trouble::midway(FailureKind::Setup, why))?;
        outcome
    }

    async fn call(
        &self,
        step: &Step,
        skill: &Skill,
        values: &Scope,
        pending: Option<Value>,
        scene: Scene<'_>,
    ) -> Result<Value, Trouble> {
        let unfit = |why| Trouble::before_beginning(FailureKind::Skill, why);
        let skip = |why: &str| scene.notice(AgentNoticeKind::Skipped, why).map(|()| Value::Null);
        const LACKING: &str = "It needs the output of a step that was skipped.";
        if let Some(when) = &step.when {
            match when.holds(values) {
                Ok(true) => {}
                Ok(false) => return skip(&format!("`{}` is false.", when.source)),
                Err(_) if when.lacks_an_output(values) => return skip(LACKING),
                Err(why) => return Err(unfit(why)),
            }
        }
        let input = step.call.input(skill, values, &|name| self.engine.secret(name)).map_err(unfit)?;
        match input {
            Some(input) => self.engine.call_for(None, skill, &input, pending, scene).await,
            None => skip(LACKING),
        }
    }
}

fn record_as_given(skill: &Skill, output: &Value, scene: Scene<'_>) -> Result<Value, Trouble> {
    let call_id = format!("g{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
    scene.notice(AgentNoticeKind::Given, "A person gave this output; the skill was not called.")?;
    scene.record(Body::ToolCalled(Box::new(ToolCalled {
        call_id: call_id.clone(),
        name: skill.name.clone(),
        ..ToolCalled::default()
    })))?;
    scene.record(Body::ToolReturned(ToolReturned {
        call_id,
        ok: true,
        result: Some(output.to_string()),
        duration_ms: None,
    }))?;
    Ok(output.clone())
}
