//! `harmonyrun plan new`.

use std::path::{Path, PathBuf};

use events::Body;
use llm::{Message, Request, Tool};
use runtime::Role;
use serde_json::{Value, json};
use skills::{Engine, Input, Journal, Scene};
use tokio_util::sync::CancellationToken;
use user_files::Document;

use super::{Where, checked};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout, printable_lines};
use config::LoadedConfig;

const ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the plan is to do, in any language
    goal: String,
    /// Write it to this new file, and not to the terminal
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A skill that drafts it, in place of the model [default: skills.planner]
    #[arg(long, value_name = "SKILL")]
    planner: Option<String>,
}

struct Unrecorded;

impl Journal for Unrecorded {
    fn record(&self, _: Body) -> Result<(), String> {
        Ok(())
    }
}

pub async fn run(Arguments { goal, output, planner }: Arguments, place: &Where) -> CliResult {
    if let Some(file) = output.as_ref().filter(|file| file.exists()) {
        return Err(CliError::usage(format!("{} exists already", file.display())));
    }
    let (loaded, cancel) = (place.load(output.as_deref())?, crate::interrupt::listen());
    let (engine, planner) = (loaded.skill_engine(), planner.or(loaded.config.skills.planner.clone()));
    let all = engine
        .registry
        .all()
        .into_iter()
        .filter_map(|found| found.inspect_err(|why| tracing::warn!("{why}")).ok());
    let is_in_use = |skill: &skills::Skill| {
        skill
            .name
            .parse()
            .and_then(|name| engine.registry.find(&name))
            .is_ok_and(|found| found.folder == skill.folder)
    };
    let summaries: Vec<_> = all
        .filter(|skill| is_in_use(skill) && Some(&skill.name) != planner.as_ref())
        .map(|skill| skill.summary())
        .collect();
    if summaries.is_empty() {
        return Err(
            CliError::usage("there are no skills to make a plan of").help("`skill new NAME` writes one")
        );
    }
    let (mut brief, mut complaint) = (json!({"goal": goal, "skills": summaries}), String::new());
    for _ in 0..ATTEMPTS {
        let drafting = async {
            match &planner {
                Some(planner) => ask_a_skill(&engine, planner, &brief, &cancel).await,
                None => ask_the_model(&loaded, &brief).await,
            }
        };
        let Some(text) = cancel.run_until_cancelled(drafting).await.transpose()? else {
            return Ok(Exit::Interrupted);
        };
        match check(&text, &goal, &engine) {
            Ok(()) => return keep(&text, output.as_deref()),
            Err(why) => complaint = why,
        }
        (brief["draft"], brief["mistakes"]) = (text.into(), complaint.as_str().into());
    }
    print_stderr(printable_lines(brief["draft"].as_str().unwrap_or("")));
    Err(CliError::error(format!("none of {ATTEMPTS} drafts was sound; the last is above:\n{complaint}")))
}

fn check(text: &str, goal: &str, engine: &Engine) -> Result<(), String> {
    let plan = checked(
        &Document::parse(Path::new("draft"), text.to_owned()).map_err(|error| error.to_string())?,
        &engine.registry,
    )?;
    let unasked = plan.secrets().find(|name| !goal.contains(&format!("${{secret:{name}}}")));
    unasked.map_or(Ok(()), |name| Err(format!("the goal does not name the secret {name}")))
}

fn keep(text: &str, file: Option<&Path>) -> CliResult {
    match file {
        None => print_stdout(printable_lines(text.trim_end())),
        Some(file) => {
            std::fs::write(file, format!("{}\n", text.trim_end()))
                .map_err(|error| CliError::error(format!("cannot write {}: {error}", file.display())))?;
            print_stderr(format_args!(
                "Read it, and then: harmonyrun plan run {}",
                export::shell_argument(file)
            ));
        }
    }
    Ok(Exit::Passed)
}

async fn ask_a_skill(
    engine: &Engine,
    planner: &str,
    brief: &Value,
    cancel: &CancellationToken,
) -> CliResult<String> {
    let skill = planner.parse().and_then(|wanted| engine.registry.find(&wanted)).map_err(CliError::usage)?;
    let mut brief = brief.clone();
    if skill.input_schema()["additionalProperties"] == false {
        brief.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, _| skill.input_schema()["properties"].get(name).is_some())
        });
    }
    let scene = Scene { journal: &Unrecorded, phone: None, cancel, halt: cancel };
    match engine.call(&skill, &Input::plain(&skill, brief), scene).await.map_err(CliError::error)?["plan"]
        .take()
    {
        Value::String(text) => Ok(text),
        plan => serde_saphyr::to_string(&plan).map_err(CliError::error),
    }
}

async fn ask_the_model(loaded: &LoadedConfig, brief: &Value) -> CliResult<String> {
    let parameters =
        json!({"type": "object", "properties": {"yaml": {"type": "string"}}, "required": ["yaml"]});
    let request = Request {
        system: loaded.prompts()?.plain("planner.md").map_err(CliError::usage)?,
        tools: vec![Tool { name: "draft".into(), description: "Give the plan.".into(), parameters }],
        messages: vec![Message::user(loaded.known_secrets().text(&brief.to_string()))],
        forced_tool: None,
    };
    let model = loaded.models(&[Role::Planner])?.main;
    let reply =
        model.call("plan", &request, &loaded.config.call_options(), |_| {}).await.map_err(CliError::error)?;
    let drafted = reply
        .runnable_calls()
        .iter()
        .find_map(|call| call.args.to_value()["yaml"].as_str().map(str::to_owned));
    drafted.ok_or_else(|| {
        CliError::error(format!("the model gave no plan: {}", reply.event.text.as_deref().unwrap_or("")))
    })
}
