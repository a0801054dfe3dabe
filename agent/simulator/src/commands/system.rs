//! The commands for time, processes, system parameters and power.

use std::fmt::Write;
use std::time::Duration;

use super::{Output, split_flags};
use crate::apps::{LAUNCHER, RECORDER};
use crate::phone::{DAEMON_COMMAND, PhoneState, SOFTWARE_VERSION};

pub(super) async fn sleep(arguments: &[&str]) -> Output {
    let seconds = arguments.first().and_then(|seconds| seconds.parse().ok());
    match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(duration) => {
            tokio::time::sleep(duration).await;
            Output::default()
        }
        None => Output::unix_error("sleep: Needs 1 argument"),
    }
}

pub(super) fn date(arguments: &[&str]) -> Output {
    let format =
        arguments.iter().find_map(|argument| argument.strip_prefix('+')).unwrap_or("%a %b %e %H:%M:%S %Z %Y");
    let mut text = String::new();
    match write!(text, "{}", chrono::Local::now().format(&format.replace("%N", "%f"))) {
        Ok(()) => Output::line(text),
        Err(_) => Output::unix_error(format!("date: bad format '{format}'")),
    }
}

/// Returns the user, id and command line of each process.
fn processes(state: &PhoneState) -> Vec<(String, u32, &str)> {
    let system = [
        ("root", 1, "init --second-stage"),
        ("hiview", 512, "hiview"),
        ("shell", 880, "hdcd"),
        ("20020001", 4001, LAUNCHER),
    ];
    let mut processes = Vec::from(system.map(|(user, pid, command)| (user.to_owned(), pid, command)));
    let bundles = state.missions.iter().map(|app| app.bundle());
    processes.extend(bundles.map(|bundle| (bundle.uid.to_string(), bundle.pid(), bundle.name)));
    if let Some(daemon) = &state.daemon {
        processes.push(("shell".into(), daemon.pid, DAEMON_COMMAND));
    }
    processes
        .extend(state.other_processes.iter().map(|(pid, command)| ("shell".into(), *pid, command.as_str())));
    processes
        .extend(state.replaced_shells.iter().map(|(pid, command)| ("shell".into(), *pid, command.as_str())));
    if state.recording.is_some() || state.is_recorder_ending {
        processes.push(("20020044".into(), 4044, RECORDER));
    }
    processes
}

fn program(command: &str) -> &str {
    command.split(' ').next().unwrap_or(command)
}

pub(super) fn ps(state: &PhoneState, arguments: &[&str]) -> Output {
    let full = split_flags(arguments).0.contains('f');
    let header = if full {
        "UID            PID  PPID C STIME TTY          TIME CMD"
    } else {
        "   PID TTY          TIME CMD"
    };
    // The shell that runs `ps` is listed too, so `ps | grep NAME` finds itself, as it does on a phone.
    let own_command = format!("sh -c {}", state.shell_lines.last().map_or("", String::as_str));
    let mut listed = processes(state);
    listed.push(("shell".into(), state.shell_pid(), &own_command));
    let rows = listed.into_iter().map(|(user, pid, command)| match full {
        true => format!("{user:<12} {pid:>5}     1 0 08:00:00 ?     00:00:01 {command}"),
        false => format!("{pid:>6} ?        00:00:01 {}", program(command)),
    });
    Output::lines([header.to_owned()].into_iter().chain(rows))
}

pub(super) fn pidof(state: &mut PhoneState, names: &[&str]) -> Output {
    let named = processes(state).into_iter().filter(|(_, _, command)| names.contains(&program(command)));
    let pids: Vec<_> = named.map(|(_, pid, _)| pid.to_string()).collect();
    state.is_recorder_ending = false;
    if pids.is_empty() { Output::from_success(false) } else { Output::line(pids.join(" ")) }
}

/// Runs `kill`. The shell's user may kill only the processes that it started.
pub(super) fn kill(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let (signal, pids) = split_flags(arguments);
    if pids.is_empty() {
        return Output::unix_error("usage: kill [-s signame | -signum | -signame] { job | pid | pgrp } ...");
    }
    for pid in pids {
        if signal == "0" && state.running_shells.iter().any(|shell| shell.to_string() == pid) {
            continue;
        }
        match processes(state).into_iter().find(|(_, running, _)| running.to_string() == pid) {
            Some((user, ..)) if user == "shell" && signal == "0" => {}
            Some((_, _, DAEMON_COMMAND)) => state.daemon = None,
            Some((_, id, _)) if state.other_processes.iter().any(|(other, _)| *other == id) => {
                state.other_processes.retain(|(other, _)| *other != id);
            }
            Some(_) => return Output::unix_error(format!("/bin/sh: kill: {pid}: Operation not permitted")),
            None => return Output::unix_error(format!("/bin/sh: kill: {pid}: No such process")),
        }
    }
    Output::default()
}

pub(super) fn param(state: &mut PhoneState, arguments: &[&str]) -> Output {
    match *arguments {
        ["get", name] => Output::line(match name {
            "const.product.model" => state.model(),
            "const.product.name" => "Simulated phone",
            "const.product.brand" | "const.product.manufacturer" => "Simulator",
            "const.product.devicetype" => "phone",
            "const.product.software.version" => SOFTWARE_VERSION,
            "const.ohos.apiversion" => return Output::line(state.api_level()),
            "const.product.cpu.abilist" => {
                if state.options.emulator {
                    "x86_64"
                } else {
                    "arm64-v8a"
                }
            }
            _ => match state.params.get(name) {
                Some(value) => value,
                None => return Output::line(format!("Get parameter \"{name}\" fail! errNum is:106!")),
            },
        }),
        ["set", name, value] if name.starts_with("const.") => {
            Output::line(format!("Set parameter {name} {value} fail! errNum is:1001!"))
        }
        ["set", name, value] => {
            state.params.insert(name.into(), value.into());
            Output::line(format!("Set parameter {name} {value} success"))
        }
        _ => Output::tool_error("usage: param get <name> | param set <name> <value>"),
    }
}

pub(super) fn power_shell(state: &mut PhoneState, arguments: &[&str]) -> Output {
    match *arguments {
        ["wakeup"] => {
            state.awake = true;
            Output::line("WakeupDevice is called")
        }
        ["suspend"] => {
            state.sleep();
            Output::line("SuspendDevice is called")
        }
        ["timeout", "-o", millis] => match millis.parse() {
            Ok(value) if value > 0 => {
                state.timeout_override = Some(value);
                Output::line(format!("Override screen off time to {millis}"))
            }
            _ => Output::line(format!("Override screen off time to {millis} failed")),
        },
        ["timeout", "-r"] => Output::line(match state.timeout_override.take() {
            Some(_) => "Restore screen off time",
            None => "Restore screen off time failed",
        }),
        _ => Output::tool_error("usage: power-shell wakeup | suspend | timeout -o <ms> | timeout -r"),
    }
}
