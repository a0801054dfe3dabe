//! A step in a few words, such as `tap "设置" #12`.

use events::{AgentNoticeKind, Step, ToolCalled};
use serde_json::Value;

use crate::format::shortened;
use crate::page::Page;

pub struct Sentence {
    pub verb: String,
    pub object: String,
}

impl std::fmt::Display for Sentence {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", format!("{} {}", self.verb, self.object).trim_end())
    }
}

pub fn of_step(step: &Step, page: &Page) -> Sentence {
    if let Some(name) = &step.name {
        let remark = step.agent_notices.last().map(|notice| page.word("notice", notice.what.kind.as_str()));
        let skill = step.tools.first().and_then(|tool| tool.call.skill.clone());
        return Sentence { verb: name.clone(), object: skill.or(remark).unwrap_or_default() };
    }
    let Some(first) = step.tools.first() else {
        let remark = step
            .agent_notices
            .iter()
            .rfind(|notice| notice.what.kind != AgentNoticeKind::Plan)
            .map(|notice| &notice.what);
        let verb = match remark.map(|remark| remark.kind.as_str()) {
            Some("answer") => "verb.complete",
            _ if step.llm_calls.is_empty() => "step.only_looked",
            _ if step.llm_calls.iter().any(|call| call.reply.is_some()) => "step.no_action",
            _ => "step.no_reply",
        };
        let object = remark.map(|remark| remark.text.as_str()).or(step.thought()).unwrap_or("");
        return Sentence { verb: page.t(verb).into_owned(), object: shortened(object, 60) };
    };
    // A checkpoint has its own place on the page; the row is for what was done.
    let deed = step
        .tools
        .iter()
        .find(|tool| !matches!(tool.call.name.as_str(), "checkpoint" | "remember"))
        .unwrap_or(first);
    let mut sentence = of_call(&deed.call, page);
    if step.tools.len() > 1 {
        sentence.object += &format!(" +{}", step.tools.len() - 1);
    }
    sentence
}

pub fn of_call(call: &ToolCalled, page: &Page) -> Sentence {
    let args = call.args.to_value();
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let quoted = |text: &str| format!("“{}”", shortened(text, 60));
    let index = args.get("index").map(|index| format!("#{}", plain(index)));
    let point = args.get("x").map(|x| format!("({}, {})", plain(x), plain(&args["y"])));
    let place = [call.target.as_ref().map(|target| quoted(target.label())), index.or(point)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    if let Some(skill) = &call.skill {
        return Sentence { verb: skill.clone(), object: String::new() };
    }
    let (verb, object) = match call.name.as_str() {
        "type" | "type_at" => ("type", format!("{} → {place}", quoted(&plain(&args["text"])))),
        "click" | "click_text" | "click_at" => ("click", place),
        "long_press" | "long_press_at" => ("long_press", place),
        "swipe" => ("swipe", direction(&args).to_owned()),
        "open_app" => ("open_app", quoted(&plain(&args["text"]))),
        "checkpoint" => (
            "checkpoint",
            format!("{}: {}", plain(&args["number"]), shortened(args["evidence"].as_str().unwrap_or(""), 60)),
        ),
        "complete" if args["success"] == false => {
            ("give_up", shortened(args["message"].as_str().unwrap_or(""), 60))
        }
        "complete" => ("complete", shortened(args["message"].as_str().unwrap_or(""), 60)),
        other => {
            let values: Vec<_> =
                args.as_object().into_iter().flat_map(|fields| fields.values().map(plain)).collect();
            (other, shortened(&values.join(", "), 60))
        }
    };
    Sentence { verb: page.word("verb", verb), object }
}

fn direction(args: &Value) -> &'static str {
    let moved = |axis: usize| Some(args["coordinate2"][axis].as_f64()? - args["coordinate"][axis].as_f64()?);
    match moved(0).zip(moved(1)) {
        Some((across, down)) if across.abs() > down.abs() => ["←", "→"][usize::from(across > 0.0)],
        Some((_, down)) => ["↑", "↓"][usize::from(down > 0.0)],
        None => "",
    }
}
