//! `harmonyrun doctor`.

use std::path::{Path, PathBuf};

use agent::{Prompts, Role};
use console::style;
use device::{Check, Mode, Verdict, diagnose};
use llm::{CallOptions, Client, Message, Part, Request, Tool};

use crate::config::{Config, Loaded, Variables, hdc};
use crate::failure::{Exit, Failure, Outcome};
use crate::terminal::{counted, lines, say, show_debug_lines};

const SDK_VARIABLES: [&str; 4] = ["OHOS_SDK_HOME", "HARMONYOS_SDK_HOME", "DEVECO_SDK_HOME", "HARMONY_HOME"];
const SDK_FOLDERS: [&str; 4] =
    ["Library/Huawei/Sdk", "Library/OpenHarmony/Sdk", "Huawei/Sdk", "/Applications/DevEco-Studio.app"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A serial, or address:port [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print more about each check
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

#[derive(Default)]
pub(super) struct Report(Vec<Check>);

impl Report {
    fn add(&mut self, check: Check) {
        let mark = match check.verdict {
            Verdict::Pass => style("pass").green(),
            Verdict::Warn => style("warn").yellow(),
            Verdict::Fail => style("FAIL").red().bold(),
        };
        say(format_args!("{mark}  {:<13} {}", check.name, lines(&check.detail)));
        self.0.push(check);
    }

    pub fn pass(&mut self, name: &'static str, detail: impl ToString) {
        self.add(Check { name, verdict: Verdict::Pass, detail: detail.to_string(), remedy: None });
    }

    pub fn require<T>(&mut self, name: &'static str, outcome: Outcome<T>) -> Option<T> {
        let fail = |Failure { message, help, .. }| {
            self.add(Check {
                name,
                verdict: Verdict::Fail,
                detail: message,
                remedy: help.or(Some("Correct that, and run doctor again".to_owned())),
            });
        };
        outcome.map_err(fail).ok()
    }

    pub fn close(self) -> Exit {
        let count = |verdict| self.0.iter().filter(|check| check.verdict == verdict).count();
        say(format_args!(
            "\n{}, {}",
            counted(count(Verdict::Fail), "failure"),
            counted(count(Verdict::Warn), "warning")
        ));
        let mut remedies: Vec<_> = self.0.iter().filter(|check| check.remedy.is_some()).collect();
        remedies.sort_by_key(|check| std::cmp::Reverse(check.verdict));
        remedies.iter().for_each(|check| {
            say(format_args!("- {}: {}", check.name, lines(check.remedy.as_deref().unwrap_or(""))))
        });
        if count(Verdict::Fail) > 0 { Exit::Failed } else { Exit::Passed }
    }
}

pub async fn run(arguments: Arguments) -> Outcome {
    show_debug_lines(arguments.debug);
    let mut report = Report::default();
    report.pass("Version", concat!("harmonyrun v", env!("CARGO_PKG_VERSION")));
    let checked = Loaded::load(arguments.config.as_deref()).and_then(|loaded| {
        loaded.check()?;
        loaded.cards()?;
        Prompts::load(loaded.config.agent.prompt_language, loaded.config.agent.prompts_dir.as_deref())
            .map_err(Failure::usage)?;
        Ok(loaded)
    });
    let loaded =
        report.require("Config", checked).inspect(|loaded| report.pass("Config", loaded.path.display()));
    report.pass("Platform", "harmony");

    // The phone can be checked without a config.
    let unconfigured = || Loaded {
        config: Config::default(),
        path: PathBuf::new(),
        variables: Variables::load().unwrap_or_default(),
        is_a_projects: false,
    };
    check_phone(&mut report, &loaded.clone().unwrap_or_else(unconfigured), arguments.device.as_deref()).await;
    if let Some(loaded) = &loaded
        && let Some(models) = report.require("Model", loaded.models(&loaded.roles(false)))
    {
        let others = models.others.iter().map(|(role, client)| (client, *role == Role::Executor));
        for (client, drives) in [(&models.main, true)].into_iter().chain(others) {
            let answered = check_model(
                client,
                loaded.config.call_options(),
                drives && loaded.config.agent.perception_mode != Mode::A11y,
            )
            .await;
            report.require("Model", answered).into_iter().for_each(|detail| report.pass("Model", detail));
        }
    }

    Ok(report.close())
}

pub(super) async fn check_phone(report: &mut Report, loaded: &Loaded, serial: Option<&str>) {
    let named = SDK_VARIABLES.iter().filter_map(|name| loaded.variables.get(name).map(PathBuf::from));
    let usual = SDK_FOLDERS.iter().map(|folder| std::env::home_dir().unwrap_or_default().join(folder));
    let usual = usual.chain(
        loaded.variables.get("ProgramFiles").map(|folder| PathBuf::from(folder).join("Huawei/DevEco Studio")),
    );
    match loaded
        .config
        .device
        .harmony_sdk_path
        .clone()
        .into_iter()
        .chain(named)
        .chain(usual)
        .find(|folder| Path::is_dir(folder))
    {
        Some(sdk) => report.pass("Harmony Env", sdk.display()),
        None => report.add(Check {
            name: "Harmony Env",
            verdict: Verdict::Warn,
            detail: "no SDK folder was found".to_owned(),
            remedy: Some(
                "Only emulators need more of it than hdc; set DEVECO_SDK_HOME or device.harmony_sdk_path"
                    .to_owned(),
            ),
        }),
    }
    let usable = hdc(&loaded.variables).and_then(|hdc| loaded.phone(&hdc, "").map(|_| hdc));
    let Some(hdc) = report.require("HDC", usable) else { return };
    let settings =
        |serial: &str| loaded.phone(&hdc, serial).map(|phone| phone.settings.uitest).unwrap_or_default();
    diagnose(&hdc, serial.or(loaded.config.device.serial.as_deref()), settings)
        .await
        .into_iter()
        .for_each(|check| report.add(check));
}

fn grey_picture() -> Part {
    let mut jpeg = std::io::Cursor::new(Vec::new());
    let picture = image::RgbImage::from_pixel(64, 64, image::Rgb([128; 3]));
    picture.write_to(&mut jpeg, image::ImageFormat::Jpeg).expect("a picture can be written to memory");
    Part::Image { jpeg: jpeg.into_inner().into(), path: String::new() }
}

/// Many models answer a plain question, and yet take no tools or no pictures.
async fn check_model(client: &Client, options: CallOptions, gets_pictures: bool) -> Outcome<String> {
    let parameters = serde_json::json!({"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]});
    let question =
        Part::Text("This is a check of the connection. Call `answer` with ready set to true.".to_owned());
    let request = Request {
        tools: vec![Tool { name: "answer".into(), description: "Give the answer.".into(), parameters }],
        messages: vec![Message::User(
            [question].into_iter().chain(gets_pictures.then(grey_picture)).collect(),
        )],
        ..Request::default()
    };
    let options = CallOptions {
        attempts: 1,
        timeout: options.timeout.min(std::time::Duration::from_secs(60)),
        ..options
    };
    let reply = client.call("check", &request, &options, |_| {}).await.map_err(|error| {
        let is_about_pictures = gets_pictures && error.to_string().to_lowercase().contains("image");
        let remedy = if is_about_pictures {
            "Choose a model that takes images, or set agent.perception_mode to a11y"
        } else {
            error.kind.remedy()
        };
        Failure::error(&error).help(remedy)
    })?;
    if reply.runnable_calls().is_empty() {
        return Err(Failure::error(format!(
            "{} answered, but did not call the tool that it was asked to",
            client.model()
        ))
        .help("Choose a model, or start its server, with tool calling"));
    }
    let usage = match (reply.event.usage.is_reported(), reply.event.cost_usd) {
        (false, _) => "; it reports no token counts",
        (true, None) => "; its price is unknown, so add it under `prices` to see costs",
        (true, Some(_)) => "",
    };
    Ok(format!(
        "{} at {} answered in {}{usage}",
        client.model(),
        client.url(),
        crate::terminal::wording::seconds(reply.event.duration_ms)
    ))
}
