//! Runs a parsed line: lists, pipelines, compound commands and redirections.

use std::collections::HashMap;

use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};

use super::parse::parse;
use super::pipe::{ReadError, Sink, Source, StandardStreams, pipe};
use super::process::{Process, TERMINATED};
use super::syntax::{AndOrList, Command, Pipeline, Redirect, Script, Stage};
use crate::phone::{ConnectionCut, FileError};
use crate::{SimulatedPhone, commands};

/// Why a script ends early.
pub(super) enum EarlyExit {
    Exit(i32),
    ConnectionCut,
}

#[derive(Debug, thiserror::Error)]
enum RedirectError {
    #[error("can't open {0}")]
    Open(ReadError),
    #[error("can't create {0}: {1}")]
    Create(String, FileError),
}

/// A command's exit status, or the reason why the whole script ends.
pub(super) type Status = Result<i32, EarlyExit>;

#[derive(Clone)]
pub(super) struct Shell {
    pub phone: SimulatedPhone,
    pub variables: HashMap<String, String>,
    pub status: i32,
    /// The exit status of the last `$(…)`. A command that has only assignments exits with it.
    pub substitution_status: Option<i32>,
    process: Process,
    on_termination: OnTermination,
}

/// What a shell does about SIGTERM once its foreground command has ended.
#[derive(Clone)]
enum OnTermination {
    Exit,
    Trap(String),
    /// The shell ignores the signal, because it runs a background job or has already run its trap.
    Nothing,
}

/// Runs a line as `sh -c` would, with output and errors in one stream and no input.
pub(crate) async fn run_line(phone: &SimulatedPhone, line: &str, out: Sink, process: &Process) {
    let variables = [
        ("$", process.id.to_string()),
        ("0", "/bin/sh".into()),
        ("#", "0".into()),
        ("HOME", "/".into()),
        ("PATH", "/bin:/system/bin".into()),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
    let shell = Shell {
        phone: phone.clone(),
        variables,
        status: 0,
        substitution_status: None,
        process: process.clone(),
        on_termination: OnTermination::Exit,
    };
    let io = StandardStreams { input: Source::from_bytes(Bytes::new()), err: out.clone(), out };
    let run = async {
        // OpenHarmony's shell replaces itself with the command if the line has only one.
        if parse(line).is_ok_and(|script| is_one_command(&script)) {
            process.exec(shell.interpret(line, io)).await
        } else {
            shell.interpret(line, io).await
        }
    };
    process.group_killed.run_until_cancelled(run).await;
}

fn is_one_command(script: &[AndOrList]) -> bool {
    let [AndOrList { pipelines, background: false }] = script else { return false };
    let [Pipeline { stages, .. }] = &pipelines[..] else { return false };
    matches!(stages[..], [Stage { command: Command::Simple { .. }, .. }])
}

/// Turns an `exit` into a plain status, because `exit` ends only the shell that ran it.
fn catch_exit(status: Status) -> Status {
    match status {
        Err(EarlyExit::Exit(status)) => Ok(status),
        other => other,
    }
}

impl Shell {
    async fn interpret(&self, line: &str, io: StandardStreams) -> Status {
        match parse(line) {
            Ok(script) => self.subshell(&script, io).await,
            Err(error) => {
                io.err.write(format!("/bin/sh: {error}\n"));
                Ok(1)
            }
        }
    }

    pub(super) async fn subshell(&self, script: &Script, io: StandardStreams) -> Status {
        catch_exit(self.clone().script(script, &io).await)
    }

    fn script<'a>(&'a mut self, script: &'a [AndOrList], io: &'a StandardStreams) -> BoxFuture<'a, Status> {
        Box::pin(async move {
            for job in script {
                if job.background {
                    let shell = Self { on_termination: OnTermination::Nothing, ..self.clone() };
                    let io = io.clone();
                    let job = vec![AndOrList { background: false, ..job.clone() }];
                    let id = self.process.start_job(async move { shell.subshell(&job, io).await });
                    self.variables.insert("!".into(), id);
                    self.status = 0;
                    continue;
                }
                for pipeline in &job.pipelines {
                    if pipeline.after_success.is_none_or(|needs_success| needs_success == (self.status == 0))
                    {
                        let status = self.pipeline(pipeline, io).await?;
                        self.status = if pipeline.negated { i32::from(status == 0) } else { status };
                        self.handle_termination(io).await?;
                    }
                }
            }
            Ok(if script.is_empty() { 0 } else { self.status })
        })
    }

    async fn handle_termination(&mut self, io: &StandardStreams) -> Result<(), EarlyExit> {
        if !self.process.terminated.is_cancelled() {
            return Ok(());
        }
        match std::mem::replace(&mut self.on_termination, OnTermination::Nothing) {
            OnTermination::Exit => Err(EarlyExit::Exit(TERMINATED)),
            OnTermination::Trap(line) => self.interpret(&line, io.clone()).await.map(drop),
            OnTermination::Nothing => Ok(()),
        }
    }

    async fn pipeline(&mut self, pipeline: &Pipeline, io: &StandardStreams) -> Status {
        if let [only] = &pipeline.stages[..] {
            return self.stage(only, io.clone()).await;
        }
        let mut input = io.input.clone();
        let mut running = Vec::new();
        for (index, stage) in pipeline.stages.iter().enumerate() {
            let (out, next) = pipe();
            let out = if index + 1 == pipeline.stages.len() { io.out.clone() } else { out };
            let io = StandardStreams { input: std::mem::replace(&mut input, next), out, err: io.err.clone() };
            let mut shell = self.clone();
            running.push(async move { catch_exit(shell.stage(stage, io).await) });
        }
        Ok(try_join_all(running).await?.pop().unwrap_or_default())
    }

    async fn stage(&mut self, stage: &Stage, mut io: StandardStreams) -> Status {
        for redirect in &stage.redirects {
            if let Err(error) = self.redirect(redirect, &mut io).await? {
                io.err.write(format!("/bin/sh: {error}\n"));
                return Ok(1);
            }
        }
        match &stage.command {
            Command::Simple { assignments, words } => {
                self.substitution_status = None;
                let arguments = self.arguments(words, &io).await?;
                for (name, word) in assignments {
                    let value = self.expand_to_string(word, &io).await?;
                    self.variables.insert(name.clone(), value);
                }
                self.simple(&arguments.iter().map(String::as_str).collect::<Vec<_>>(), io).await
            }
            Command::Group(script) => self.script(script, &io).await,
            Command::Subshell(script) => self.subshell(script, io).await,
            Command::If { branches, otherwise } => {
                for (condition, body) in branches {
                    if self.script(condition, &io).await? == 0 {
                        return self.script(body, &io).await;
                    }
                }
                self.script(otherwise, &io).await
            }
            Command::For { name, items, body } => {
                let mut status = 0;
                for item in self.arguments(items, &io).await? {
                    self.variables.insert(name.clone(), item);
                    status = self.script(body, &io).await?;
                }
                Ok(status)
            }
            Command::While { condition, body } => {
                let mut status = 0;
                while self.script(condition, &io).await? == 0 {
                    status = self.script(body, &io).await?;
                    tokio::task::yield_now().await;
                }
                Ok(status)
            }
        }
    }

    async fn simple(&mut self, arguments: &[&str], io: StandardStreams) -> Status {
        match arguments {
            [] => Ok(self.substitution_status.unwrap_or(0)),
            ["exit"] => Err(EarlyExit::Exit(self.status)),
            ["exit", status, ..] => Err(EarlyExit::Exit(status.parse().unwrap_or(1))),
            ["exec", command @ ..] if !command.is_empty() => {
                self.phone.lock().replaced_shells.insert(self.process.id, command.join(" "));
                self.process.clone().exec(Box::pin(self.simple(command, io))).await
            }
            ["wait", job] => self.process.wait(job).await,
            ["trap", action, "TERM"] => {
                self.on_termination = match *action {
                    "-" if self.process.terminated.is_cancelled() => OnTermination::Nothing,
                    "-" => OnTermination::Exit,
                    line => OnTermination::Trap(line.into()),
                };
                Ok(0)
            }
            ["kill", "--", group] if *group == format!("-{}", self.process.id) => {
                self.process.group_killed.cancel();
                Err(EarlyExit::Exit(TERMINATED))
            }
            ["sh", "-c", line, ..] => Box::pin(self.interpret(line, io)).await,
            [name, rest @ ..] => match self.phone.apply_fault(&arguments.join(" ")).await {
                Err(ConnectionCut) => Err(EarlyExit::ConnectionCut),
                Ok(Some(answer)) => {
                    io.out.write(answer.output);
                    Ok(answer.status)
                }
                Ok(None) => Ok(commands::run(&self.phone, name, rest, &io).await),
            },
        }
    }

    async fn redirect(
        &mut self,
        redirect: &Redirect,
        io: &mut StandardStreams,
    ) -> Result<Result<(), RedirectError>, EarlyExit> {
        let (descriptor, sink) = match redirect {
            Redirect::Read(path) => {
                let source = match self.expand_to_string(path, io).await?.as_str() {
                    "/dev/null" => Ok(Source::from_bytes(Bytes::new())),
                    path => io.input_from(&self.phone, &[path]),
                };
                return Ok(source.map(|source| io.input = source).map_err(RedirectError::Open));
            }
            Redirect::Duplicate { descriptor, target } => {
                (descriptor, if *target == 1 { &io.out } else { &io.err }.clone())
            }
            Redirect::Write { descriptor, path, append } => match self.expand_to_string(path, io).await? {
                path if path == "/dev/null" => (descriptor, Sink::Null),
                path => {
                    let mut state = self.phone.lock();
                    let kept = state.files.read(&path).ok().filter(|_| *append).unwrap_or_default();
                    if let Err(error) = state.write_file(&path, kept) {
                        return Ok(Err(RedirectError::Create(path, error)));
                    }
                    (descriptor, Sink::File(self.phone.clone(), path))
                }
            },
        };
        if *descriptor == 1 {
            io.out = sink;
        } else {
            io.err = sink;
        }
        Ok(Ok(()))
    }
}
