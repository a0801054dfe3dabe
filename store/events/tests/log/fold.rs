use events::*;

use crate::events;

fn usage(input_tokens: u64) -> Usage {
    Usage { input_tokens: Some(input_tokens), ..Usage::default() }
}

fn request() -> Body {
    Body::LlmRequested(LlmRequested {
        call_id: "c".into(),
        model: Some("m".into()),
        ..LlmRequested::default()
    })
}

fn reply(usage: Usage, cost_usd: Option<f64>) -> Body {
    Body::LlmReplied(Box::new(LlmReplied { call_id: "c".into(), usage, cost_usd, ..LlmReplied::default() }))
}

#[test]
fn each_attempt_is_a_call_and_a_failed_ones_tokens_count() {
    let failure =
        |usage| Body::LlmFailed(Box::new(LlmFailed { call_id: "c".into(), usage, ..LlmFailed::default() }));
    let bodies = [request(), failure(usage(5)), failure(Usage::default()), reply(usage(70), None)];
    let run = Run::fold(&events(bodies.map(|body| (Some(1), body))));
    assert_eq!(
        run.steps[0].llm_calls.iter().map(|call| (call.model.as_deref(), call.answered)).collect::<Vec<_>>(),
        [(Some("m"), 0), (Some("m"), 0), (Some("m"), 1)]
    );
    let totals = run.totals();
    assert_eq!(
        (totals.llm_calls, totals.unmetered_calls, totals.usage.input_tokens, totals.usage.cached_tokens),
        (1, 0, Some(75), None)
    );
}

#[test]
fn tokens_are_unknown_after_a_call_that_was_cut_off_and_none_after_one_that_was_refused() {
    let totals =
        |bodies: Vec<Body>| Run::fold(&events(bodies.into_iter().map(|body| (Some(1), body)))).totals();
    let refusal = Body::LlmFailed(Box::new(LlmFailed { call_id: "c".into(), ..LlmFailed::default() }));
    let (cut_off, refused) = (totals(vec![request()]), totals(vec![request(), refusal]));
    assert_eq!((cut_off.tokens(), refused.tokens(), totals(vec![]).tokens()), (None, Some(0), Some(0)));
    assert_eq!(Totals::sum([refused, cut_off]).tokens(), None);
}

#[test]
fn a_cost_is_known_only_if_every_metered_call_has_one() {
    let cost = |replies: Vec<Body>| Run::fold(&events((1..).map(Some).zip(replies))).totals().cost_usd;
    assert_eq!(cost(vec![reply(usage(1), Some(0.5)), reply(usage(1), Some(0.25))]), Some(0.75));
    assert_eq!(cost(vec![reply(usage(1), Some(0.5)), reply(usage(1), None)]), None);
    assert_eq!(cost(vec![reply(Usage::default(), None)]), None);
}

#[test]
fn steps_may_overlap_and_a_screen_after_the_action_is_the_final_one() {
    let screen = |page: &str| {
        Body::ScreenSeen(Box::new(ScreenSeen { page: Some(page.into()), ..ScreenSeen::default() }))
    };
    let run = Run::fold(&events([
        (Some(2), Body::StepStarted(StepStarted::default())),
        (Some(1), screen("before")),
        (Some(2), Body::StepFinished(StepFinished::default())),
        (Some(1), Body::ToolCalled(Box::default())),
        (Some(1), screen("after")),
    ]));
    assert_eq!(
        run.steps.iter().map(|step| (step.number, step.duration_ms)).collect::<Vec<_>>(),
        [(1, None), (2, Some(2000.0))]
    );
    let page = |seen: &Option<Timed<ScreenSeen>>| seen.clone().unwrap().value.page.unwrap();
    assert_eq!([page(&run.steps[0].screen), page(&run.final_screen)], ["before", "after"]);
}

#[test]
fn resuming_takes_back_the_verdict() {
    let finished = Body::RunFinished(RunFinished::failure(FailureKind::Device, None));
    let mut run = Run::fold(&events([(None, finished)]));
    assert_eq!(run.status(), Status::Error);
    run.apply(&events([(None, Body::RunResumed(Box::default()))])[0]);
    assert_eq!(run.status(), Status::Interrupted);
}

#[test]
fn steps_have_the_same_fingerprint_only_if_they_make_the_same_calls() {
    let call = |name: &str, index: u32| {
        let args = serde_json::json!({"index": index}).into();
        (Some(1), Body::ToolCalled(Box::new(ToolCalled { name: name.into(), args, ..ToolCalled::default() })))
    };
    let run = Run::fold(&events([call("click", 4), call("long_press", 5)]));
    assert_eq!(run.steps[0].calls_fingerprint(), r#"click {"index":4}, long_press {"index":5}"#);
}

#[test]
fn a_pass_rests_on_the_weakest_of_each_checkpoints_last_judgement() {
    for (judgements, expected) in [
        (&[("a", Basis::Text), ("b", Basis::Rule)][..], Some(Basis::Text)),
        (&[("a", Basis::Model), ("a", Basis::Rule)], Some(Basis::Rule)),
        (&[], None),
    ] {
        let judged = judgements.iter().map(|&(text, basis)| {
            let judged = CheckpointJudged::by_rule(text.into(), true, String::new());
            (Some(1), Body::CheckpointJudged(CheckpointJudged { basis: Some(basis), ..judged }))
        });
        let finished = (None, Body::RunFinished(RunFinished::new(Status::Passed, None)));
        assert_eq!(Run::fold(&events(judged.chain([finished]))).pass_basis(), expected, "{judgements:?}");
    }
}

/// Folds a finished suite run that plans one case, whose attempts have these statuses.
fn suite_run(statuses: &[Status]) -> SuiteRun {
    let case = Case { case_id: "cart".into(), ..Case::default() };
    let cases = vec![PlannedCase { title: None, case: case.clone() }];
    let mut bodies = vec![Body::SuiteStarted(Box::new(SuiteStarted { cases, ..SuiteStarted::default() }))];
    for (attempt, &status) in (1..).zip(statuses) {
        let blank = CaseFinished::of(&format!("cart_{attempt}"), &Run::default());
        let reason = Some(format!("attempt {attempt}"));
        bodies.push(Body::CaseFinished(Box::new(CaseFinished {
            slot: case.slot(),
            attempt,
            status,
            reason,
            ..blank
        })));
    }
    bodies.push(Body::SuiteFinished(SuiteFinished::default()));
    SuiteRun::fold(&events(bodies.into_iter().map(|body| (None, body))), &[], false)
}

#[test]
fn a_failure_stands_until_a_retry_judges_the_app_again() {
    use Status::{Error, Failed, Interrupted, Passed, Running};
    for (statuses, verdict, counts, reason) in [
        (&[Failed, Passed][..], Passed, "1 passed (1 flaky)", Some("attempt 1")),
        (&[Error, Passed], Passed, "1 passed", None),
        (&[Failed, Error], Failed, "0 passed, 1 failed", Some("attempt 1")),
        (&[Error, Error], Error, "0 passed, 1 in error", Some("attempt 2")),
        (&[Running], Interrupted, "0 passed, 1 interrupted", Some("attempt 1")),
        (&[], Interrupted, "0 passed, 1 not run", None),
    ] {
        let suite_run = suite_run(statuses);
        assert_eq!(suite_run.verdict(), verdict, "{statuses:?}");
        assert_eq!(suite_run.counts_in_words(), counts);
        assert_eq!(suite_run.results[0].reason(), reason, "{statuses:?}");
    }
}
