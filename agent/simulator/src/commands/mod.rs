//! The programs on the phone. None of them touches the computer that the simulator runs on.

mod aa;
mod bm;
mod capture;
mod files;
mod filters;
mod hidumper;
mod hilog;
mod mediatool;
mod print;
mod system;
mod uinput;
mod uitest;

use bytes::Bytes;

pub(crate) use self::bm::install_package;
use crate::SimulatedPhone;
use crate::shell::StandardStreams;

/// The output and exit status of a finished command.
#[derive(Default)]
struct Output {
    out: Bytes,
    err: String,
    status: i32,
}

impl Output {
    fn bytes(out: impl Into<Bytes>) -> Self {
        Self { out: out.into(), ..Self::default() }
    }

    fn line(text: impl std::fmt::Display) -> Self {
        Self::bytes(format!("{text}\n"))
    }

    fn lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        Self::bytes(lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
    }

    /// Reports a failure on standard output, as the HarmonyOS tools do.
    fn tool_error(text: impl std::fmt::Display) -> Self {
        Self { status: 1, ..Self::line(text) }
    }

    /// Reports a failure on standard error, as the Unix tools do.
    fn unix_error(text: impl std::fmt::Display) -> Self {
        Self { err: format!("{text}\n"), status: 1, ..Self::default() }
    }

    fn from_success(success: bool) -> Self {
        Self { status: i32::from(!success), ..Self::default() }
    }
}

/// Returns the argument that follows `option`.
fn option_value<'a>(arguments: &[&'a str], option: &str) -> Option<&'a str> {
    arguments.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1])
}

/// Returns the letters of all short options as one string, and the other arguments.
fn split_flags<'a>(arguments: &[&'a str]) -> (String, Vec<&'a str>) {
    let end = arguments.iter().position(|argument| *argument == "--").unwrap_or(arguments.len());
    let (flags, mut operands): (Vec<&str>, Vec<&str>) =
        arguments[..end].iter().partition(|argument| argument.len() > 1 && argument.starts_with('-'));
    operands.extend(arguments.iter().skip(end + 1));
    (flags.concat().replace('-', ""), operands)
}

/// Runs one program, writes its output to `io`, and returns its exit status.
pub(crate) async fn run(phone: &SimulatedPhone, name: &str, arguments: &[&str], io: &StandardStreams) -> i32 {
    let program =
        ["/system/bin/", "/bin/"].iter().find_map(|folder| name.strip_prefix(folder)).unwrap_or(name);
    let timings = phone.lock().options.switches.timings;
    timings.wait_for(program, arguments.first().copied()).await;
    let output = match program {
        "true" | ":" => Output::default(),
        "false" => Output::from_success(false),
        "echo" => print::echo(arguments),
        "printf" => print::printf(arguments),
        "cat" | "grep" | "head" | "tail" | "wc" | "base64" => {
            let filtered = filters::run(phone, program, arguments, io).await;
            filtered.unwrap_or_else(|error| Output::unix_error(format!("{program}: {error}")))
        }
        "ls" => files::ls(&phone.lock(), arguments),
        "rm" => files::rm(&mut phone.lock(), arguments),
        "mv" | "cp" => files::copy(&mut phone.lock(), program, arguments),
        "mkdir" => files::mkdir(&mut phone.lock(), arguments),
        "chmod" => files::chmod(&phone.lock(), arguments),
        "test" => files::test(&phone.lock(), arguments),
        "[" => match arguments {
            [expression @ .., "]"] => files::test(&phone.lock(), expression),
            _ => Output::unix_error("/bin/sh: [: missing ]"),
        },
        "sleep" => system::sleep(arguments).await,
        "date" => system::date(arguments),
        "ps" => system::ps(&phone.lock(), arguments),
        "pidof" => system::pidof(&mut phone.lock(), arguments),
        "kill" => system::kill(&mut phone.lock(), arguments),
        "param" => system::param(&mut phone.lock(), arguments),
        "power-shell" => system::power_shell(&mut phone.lock(), arguments),
        "uitest" => uitest::run(phone, arguments),
        "uinput" => uinput::run(&mut phone.lock(), arguments),
        "snapshot_display" => capture::snapshot_display(phone, arguments),
        "aa" => aa::run(&mut phone.lock(), arguments),
        "bm" => bm::run(&mut phone.lock(), arguments),
        "hidumper" => hidumper::run(&mut phone.lock(), arguments),
        "hilog" => hilog::run(phone, arguments, io).await,
        "mediatool" => mediatool::run(&mut phone.lock(), arguments),
        _ => Output {
            status: 127,
            ..Output::unix_error(format!("/bin/sh: {name}: inaccessible or not found"))
        },
    };
    io.out.write(output.out);
    io.err.write(output.err);
    output.status
}
