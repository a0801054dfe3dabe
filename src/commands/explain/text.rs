//! The facts as text, the conclusion first.

use serde_json::Value;

use crate::terminal::{counted, wording};

/// On one line, so that a text of the phone's or the model's cannot pose as one of ours.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => "unknown".to_owned(),
        Value::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

/// Nothing, if the value is unknown.
fn labelled(label: &str, value: &Value) -> String {
    if value.is_null() || *value == Value::Array(Vec::new()) {
        String::new()
    } else {
        format!("{label}{}\n", plain(value))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn verdict(run: &Value) -> String {
    let kind = run["failure_kind"].as_str().map(|kind| format!(" ({kind})")).unwrap_or_default();
    let head = format!("{}{kind}: {}\n", plain(&run["status"]).to_uppercase(), plain(&run["goal"]));
    let facts = [
        ("Reason", "reason"),
        ("Expected", "expected_result"),
        ("Overruled as", "reviewed_status"),
        ("Blamed on", "blame"),
        ("Not readable", "problems"),
        ("Folder", "path"),
    ];
    head + &facts.map(|(label, field)| labelled(&format!("  {label}: "), &run[field])).concat()
        + &items(&run["notes"]).map(|note| labelled("  Note: ", &note["text"])).collect::<String>()
}

fn calls(step: &Value) -> String {
    let describe = |call: &Value| {
        let target = if call["target"].is_null() { String::new() } else { format!(" on {}", call["target"]) };
        let failure =
            if call["ok"] == false { format!(" FAILED: {}", plain(&call["result"])) } else { String::new() };
        format!("{} {}{target}{failure}", plain(&call["tool"]), call["args"])
    };
    items(&step["calls"])
        .map(describe)
        .reduce(|all, next| format!("{all}; {next}"))
        .unwrap_or_else(|| "no call".to_owned())
}

fn divergence(found: &Value) -> String {
    let meaning = if found["kind"] == "app" {
        "after the same actions, the app showed something else"
    } else {
        "on the same screen, the agent did something else"
    };
    let side = |name: &str, step: &Value, only: &Value| {
        format!("  {name}, step {}: {}\n", step["step"], calls(step))
            + &labelled("    Only here: ", only)
            + &labelled("    Screenshot: ", &step["screenshot"])
    };
    format!("Diverged at step {} ({}): {meaning}.\n", found["step"], plain(&found["kind"]))
        + &side("Baseline", &found["in_baseline"], &found["missing"])
        + &side("This run", &found["in_run"], &found["added"])
}

fn against_latest_pass(run: &Value) -> String {
    match &run["baseline"] {
        Value::Null if run["status"] == "failed" && !run["case_id"].is_null() => {
            "No pass of this case was found to compare it with.\n".to_owned()
        }
        Value::Null => String::new(),
        baseline if run["divergence"].is_null() => {
            labelled("No divergence from its latest pass: ", &baseline["path"])
        }
        baseline => {
            let versions = [baseline, run].map(|either| plain(&either["app_version"]));
            let upgrade = if versions[0] == versions[1] {
                String::new()
            } else {
                format!("  App version: {} then, {} now\n", versions[0], versions[1])
            };
            divergence(&run["divergence"])
                + &labelled("  The baseline is its latest pass: ", &baseline["path"])
                + &upgrade
        }
    }
}

pub fn of_run(run: &Value) -> String {
    let mut text = verdict(run);
    for field in ["device", "app", "app_version", "model", "logs"] {
        text += &labelled(
            &format!("  {}{}: ", field[..1].to_uppercase(), field[1..].replace('_', " ")),
            &run[field],
        );
    }
    text += &format!("\n{}\n", against_latest_pass(run)).replace("\n\n\n", "\n\n");
    for step in items(&run["steps"]) {
        let place = [&step["phase"], &step["app"], &step["page"]]
            .map(Value::as_str)
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        text += &format!("Step {} [{}]\n", step["step"], plain(&place.join(" ").into()));
        text.extend(
            items(&step["notices"])
                .map(|notice| format!("  {}: {}\n", plain(&notice["kind"]), notice["text"])),
        );
        text += &(labelled("  ", &step["thought"]) + &format!("  > {}\n", calls(step)));
    }
    if let Some(screen) = run["last_screen_text"].as_str().filter(|_| run["status"] != "passed") {
        text += "\nThe screen at the verdict:\n";
        text.extend(screen.lines().map(|line| format!("  | {line}\n")));
    }
    text
}

pub fn of_two_runs(facts: &Value) -> String {
    let found = if facts["divergence"].is_null() {
        "No divergence that matters.\n".to_owned()
    } else {
        divergence(&facts["divergence"])
    };
    format!("{found}\nBaseline: {}This run: {}", verdict(&facts["baseline"]), verdict(&facts["run"]))
}

fn suite_verdict(suite: &Value) -> String {
    format!(
        "{} {}: {}\n  Folder: {}\n",
        plain(&suite["status"]).to_uppercase(),
        plain(&suite["name"]),
        plain(&suite["counts"]),
        plain(&suite["path"])
    )
}

pub fn of_suite_run(suite: &Value) -> String {
    let describe = |(number, group): (usize, &Value)| {
        let age = group["is_new"].as_bool().map_or("", |is_new| {
            if is_new { ", new since the run before" } else { ", as in the run before" }
        });
        let (cases, example) = (items(&group["cases"]).map(plain).collect::<Vec<_>>(), &group["example"]);
        let details = if example.is_null() {
            labelled("  ", &group["cause"]["reason"])
        } else {
            verdict(example) + &against_latest_pass(example)
        };
        format!("\nCause {number}, in {}{age}: {}\n{details}", counted(cases.len(), "case"), cases.join(", "))
    };
    suite_verdict(suite) + &(1..).zip(items(&suite["failure_groups"])).map(describe).collect::<String>()
}

pub fn of_two_suite_runs(facts: &Value) -> String {
    let describe = |changed: &Value| {
        let both = |show: fn(&Value) -> String| {
            format!("{} then, {} now", show(&changed["before"]), show(&changed["after"]))
        };
        let detail = match changed["change"].as_str() {
            Some("slower") => both(|attempt| wording::seconds(attempt["duration_ms"].as_f64())),
            Some("dearer") => both(|attempt| {
                wording::usage(&serde_json::from_value(attempt["totals"].clone()).unwrap_or_default())
            }),
            _ if changed["after"].is_null() => "it was not run".to_owned(),
            _ => plain(&changed["after"]["reason"]),
        };
        format!("{:<15} {}: {detail}\n", plain(&changed["change"]).replace('_', " "), plain(&changed["case"]))
    };
    let changes = items(&facts["changes"])
        .map(describe)
        .reduce(|all, next| all + &next)
        .unwrap_or_else(|| "No case has changed.\n".to_owned());
    format!("{changes}\nBefore: {}After: {}", suite_verdict(&facts["before"]), suite_verdict(&facts["after"]))
}
