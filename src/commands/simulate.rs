//! `harmonyrun simulate`.

use std::time::Duration;

use simulator::{InjectedFault, MODEL_NAME, Simulator, Timings};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout};

#[derive(clap::Args)]
pub struct Arguments {
    /// The number of phones
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(0..=256))]
    phones: u16,
    /// Make the shop's checkout fail
    #[arg(long)]
    bug: bool,
    /// Rename the shop's "Add to cart" and reorder its list, so that you can try replay on a changed app
    #[arg(long)]
    redesign: bool,
    /// Make the model take this many milliseconds to answer
    #[arg(long, value_name = "MS", default_value_t = 0)]
    model_delay: u64,
    /// Make each command to a phone take this many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 0)]
    phone_delay: u64,
    /// Make layouts, gestures and screenshots take about as long as on a real phone
    #[arg(long)]
    slow_phone: bool,
    /// Refuse to start the uitest daemon, so that everything goes through the shell
    #[arg(long)]
    no_socket: bool,
}

/// Returns the variables that point hdc at the simulated phones.
pub fn variables(simulator: &Simulator) -> [(String, String); 2] {
    let address = simulator.hdc_address();
    [
        ("HDC_SERVER_HOST".to_owned(), address.ip().to_string()),
        ("HDC_SERVER_PORT".to_owned(), address.port().to_string()),
    ]
}

/// Returns a config for the simulated model. It has a key, so that the user's own key is never looked up.
pub fn config(simulator: &Simulator) -> String {
    let url = simulator.model().openai_base_url();
    format!(
        "llm_profiles:
  fast_agent: {{provider: OpenAILike, model: {MODEL_NAME}, base_url: \"{url}\", kwargs: {{api_key: none}}}}
prices:  # made up, like the token counts
  - {{model: {MODEL_NAME}, input: 1.0, output: 4.0, cache_read: 0.1}}
agent:
  after_sleep_action: 0
logging:
  labels: {{simulated: \"true\"}}
"
    )
}

pub async fn run(arguments: Arguments) -> CliResult {
    let stop = crate::interrupt::listen();
    let simulator = Simulator::with_phones(arguments.phones.into()).map_err(CliError::error)?;
    simulator.model().set_latency(Duration::from_millis(arguments.model_delay));
    for phone in simulator.phones() {
        if arguments.no_socket {
            let refusal =
                InjectedFault::Answer { output: "The daemon is switched off.\n".to_owned(), status: 1 };
            phone.inject("start-daemon", usize::MAX, refusal);
        }
        phone.switch(|switches| {
            switches.checkout_bug = arguments.bug;
            switches.latency = Duration::from_millis(arguments.phone_delay);
            switches.renamed_button = arguments.redesign;
            switches.reversed_list = arguments.redesign;
            switches.timings = if arguments.slow_phone { Timings::REALISTIC } else { Timings::default() };
        });
    }
    let file = tempfile::Builder::new().prefix("harmonyrun-simulator-").suffix(".yaml").tempfile();
    let file = file.map_err(CliError::error)?;
    std::fs::write(&file, config(&simulator)).map_err(CliError::error)?;
    for (name, value) in variables(&simulator) {
        print_stdout(format_args!("{name}={value}"));
    }
    print_stdout(format_args!("HARMONYRUN_CONFIG={}", file.path().display()));
    print_stdout(format_args!("SHOP_URL={}", simulator.shop_url()));
    print_stderr(format_args!(
        "Simulating {} and a model. Set those variables in another terminal; Ctrl-C stops.",
        counted(arguments.phones, "phone")
    ));
    stop.cancelled().await;
    Ok(Exit::Passed)
}
