//! `harmonyrun demo`: a few nights of a small suite, on simulated phones.

use std::path::{Path, PathBuf};

use clap::Parser;
use runs::Location;
use simulator::{Simulator, Turn};
use user_files::Document;

use super::run::RunOutput;
use super::test::{self, SUITE_SCHEMA, TestCommand};
use super::{simulate, view};
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout, wording};
use config::{Config, LoadedConfig, Variables};
use runner::{RunRequest, SuiteFile, SuiteReader};

pub(super) const FOLDER: &str = "demo-trajectories";
const SUITE: &str = include_str!("../../examples/shop.yaml");

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the viewer's address without opening a browser
    #[arg(long)]
    no_open: bool,
    /// Only record the runs
    #[arg(long)]
    no_view: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Night {
    Quiet,
    ModelOutage,
    FlakySearch,
    BrokenCheckout,
}

pub async fn run(arguments: Arguments) -> CliResult {
    let simulator = Simulator::with_phones(2).map_err(CliError::error)?;
    let loaded = own_config(&simulator)?;
    let interrupt = crate::interrupt::listen();
    print_stderr(format_args!("Recording runs on two simulated phones, into {FOLDER}…"));

    RunOutput::default().perform(&RunRequest::new(&loaded, "打开设置，开启蓝牙"), &interrupt).await?;
    for (build, night) in
        (101..).zip([Night::Quiet, Night::ModelOutage, Night::FlakySearch, Night::BrokenCheckout])
    {
        if interrupt.is_cancelled() {
            return Ok(Exit::Interrupted);
        }
        arrange(&simulator, night);
        let retries = if night == Night::FlakySearch { "1" } else { "0" };
        let options = test::Arguments::parse_from([
            "test",
            "shop.yaml",
            "--retries",
            retries,
            "--label",
            &format!("build={build}"),
        ]);
        let file = Document::parse(Path::new("shop.yaml"), SUITE.to_owned()).map_err(CliError::error)?;
        let reader = SuiteReader {
            options: &options.options(),
            schema: &SUITE_SCHEMA,
            load_config: &|| Ok(loaded.clone()),
        };
        let suite = SuiteFile::of(&file, &reader)?;
        let command = TestCommand {
            arguments: &options,
            loaded: &loaded,
            began: tokio::time::Instant::now(),
            is_quiet: true,
        };
        for (_, suite) in command.run(vec![suite], Vec::new(), &interrupt).await? {
            print_stderr(format_args!(
                "  build {build}: {:<6} {}",
                wording::status(suite.verdict()).for_stderr(),
                suite.counts_in_words()
            ));
        }
    }
    drop(simulator);
    if arguments.no_view {
        print_stdout(format_args!("harmonyrun view {FOLDER}"));
        return Ok(Exit::Passed);
    }
    let options = view::Arguments { no_open: arguments.no_open, ..Default::default() };
    view::serve(Location::of(Path::new(FOLDER)).map_err(CliError::error)?, None, &options, &interrupt).await
}

/// None of the user's config, keys or phones take part.
fn own_config(simulator: &Simulator) -> CliResult<LoadedConfig> {
    let path = PathBuf::from("the demo's config");
    let mut config = Config::parse(&path, &simulate::config(simulator))?;
    config.logging.trajectory_path = FOLDER.into();
    config.agent.app_cards.enabled = false;
    config.agent.fast_agent.llm_retry_delay = 0.05.try_into().map_err(CliError::error)?;
    let variables = Variables::only(
        simulate::variables(simulator)
            .into_iter()
            .chain([("SHOP_PASSWORD".to_owned(), "made-up-for-the-demo".to_owned())]),
    );
    Ok(LoadedConfig { config, path, variables, is_a_projects: false, otlp_secrets: Vec::new() })
}

fn arrange(simulator: &Simulator, night: Night) {
    simulator.model().clear_faults();
    if night == Night::ModelOutage {
        simulator.model().when("<case>add_to_cart", usize::MAX, Turn::status(503));
    }
    for phone in simulator.phones() {
        phone.switch(|switches| {
            switches.flaky_search = night == Night::FlakySearch;
            switches.checkout_bug = night == Night::BrokenCheckout;
            switches.shop_version = (night == Night::BrokenCheckout).then(|| "1.5.0".to_owned());
        });
    }
}
