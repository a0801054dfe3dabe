//! `harmonyrun demo`: records four builds of a small suite on simulated phones.

use std::path::{Path, PathBuf};

use clap::Parser;
use config::{Config, EnvVariables, LoadedConfig};
use runner::{RunRequest, SuiteInputs, SuiteReader};
use runs::Location;
use simulator::{Simulator, Turn};
use tokio::time::Instant;
use user_files::Document;

use super::run::RunOutput;
use super::test::{self, SUITE_SCHEMA, TestCommand};
use super::{simulate, view};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout, wording};

pub(super) const FOLDER: &str = "demo-trajectories";
const SUITE: &str = include_str!("../../examples/shop.yaml");

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the viewer's address without opening a browser
    #[arg(long)]
    no_open: bool,
    /// Record the runs, but do not start the viewer
    #[arg(long)]
    no_view: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    AllPass,
    ModelOutage,
    FlakySearch,
    BrokenCheckout,
}

pub async fn run(arguments: Arguments) -> CliResult {
    let simulator = Simulator::with_phones(2).map_err(CliError::error)?;
    let loaded = demo_config(&simulator)?;
    let interrupt = crate::interrupt::listen();
    print_stderr(format_args!("Recording runs on two simulated phones, into {FOLDER}…"));

    RunOutput::default().perform(&RunRequest::new(&loaded, "打开设置，开启蓝牙"), &interrupt).await?;
    let file = Document::parse(Path::new("shop.yaml"), SUITE.to_owned()).map_err(CliError::error)?;
    let scenarios =
        [Scenario::AllPass, Scenario::ModelOutage, Scenario::FlakySearch, Scenario::BrokenCheckout];
    for (build, scenario) in (101..).zip(scenarios) {
        if interrupt.is_cancelled() {
            return Ok(Exit::Interrupted);
        }
        set_up_scenario(&simulator, scenario);
        let retries = if scenario == Scenario::FlakySearch { "1" } else { "0" };
        let label = format!("build={build}");
        let arguments =
            test::Arguments::parse_from(["test", "shop.yaml", "--retries", retries, "--label", &label]);
        let options = &arguments.options();
        let reader = SuiteReader { options, schema: &SUITE_SCHEMA, load_config: &|| Ok(loaded.clone()) };
        let inputs = SuiteInputs { files: vec![reader.parse(&file)?], suite_runs: Vec::new() };
        let command =
            TestCommand { arguments, loaded: loaded.clone(), started_at: Instant::now(), is_quiet: true };
        for (_, suite) in command.run(inputs, &interrupt).await? {
            let status = wording::status(suite.verdict()).for_stderr();
            print_stderr(format_args!("  build {build}: {status:<6} {}", suite.counts_in_words()));
        }
    }
    drop(simulator);
    if arguments.no_view {
        print_stdout(format_args!("harmonyrun view {FOLDER}"));
        return Ok(Exit::Passed);
    }
    let options = view::Arguments { no_open: arguments.no_open, ..Default::default() };
    view::serve(Location::of(Path::new(FOLDER)).map_err(CliError::error)?.into(), &options, &interrupt).await
}

/// Builds a config that uses none of the user's settings, keys or phones.
fn demo_config(simulator: &Simulator) -> CliResult<LoadedConfig> {
    let path = PathBuf::from("the demo's config");
    let mut config = Config::parse(&path, &simulate::config(simulator))?;
    config.logging.trajectory_path = FOLDER.into();
    config.agent.app_cards.enabled = false;
    config.agent.fast_agent.llm_retry_delay = 0.05.try_into().map_err(CliError::error)?;
    let password = ("SHOP_PASSWORD".to_owned(), "made-up-for-the-demo".to_owned());
    let variables = EnvVariables::only(simulate::variables(simulator).into_iter().chain([password]));
    Ok(LoadedConfig::new(config, path, variables))
}

fn set_up_scenario(simulator: &Simulator, scenario: Scenario) {
    simulator.model().clear_faults();
    if scenario == Scenario::ModelOutage {
        simulator.model().when("<case>add_to_cart", usize::MAX, Turn::status(503));
    }
    for phone in simulator.phones() {
        phone.switch(|switches| {
            switches.flaky_search = scenario == Scenario::FlakySearch;
            switches.checkout_bug = scenario == Scenario::BrokenCheckout;
            switches.shop_version = (scenario == Scenario::BrokenCheckout).then(|| "1.5.0".to_owned());
        });
    }
}
