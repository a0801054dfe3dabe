//! Tests that no password reaches a file or the terminal, and that commands that read runs show no secret.

use serde_json::json;
use simulator::{Call, CustomPageRow, Field, Reply, Turn};

use crate::support::lab::{complete, kill, pass, picture_answer, press_a_key, text_row};
use crate::support::suite::{case, with};
use crate::support::{
    Lab, Output, Sandbox, Server, assert_has, assert_lacks, files_under, native, read, unzipped, write,
};

fn sign_in(steps: &str) -> serde_json::Value {
    with(case("sign_in", steps, "The page shows \"bob\""), json!({"reset": "clear_data"}))
}

impl Lab {
    #[track_caller]
    fn assert_nowhere(&self, password: &str, output: &Output) {
        assert_lacks(&self.all_that_is_stored(), password);
        assert_lacks(&format!("{}{}", output.stdout, output.stderr), password);
    }

    /// Shows a field that can be recognised as a password field only after it gets the focus.
    fn show_an_unmarked_field(&self) {
        self.show(&[text_row("Name", "bob"), CustomPageRow::UnmarkedPassword("Code".into())]);
    }

    fn typing(&self, text: &str) -> Turn {
        let call = Call::new("type_at", json!({"x": 400, "y": 250, "text": text}));
        Turn::Reply(Reply { text: format!("I type {text} now."), calls: vec![call] })
    }
}

#[test]
fn a_stated_password_is_typed_but_never_stored_and_a_replay_takes_it_from_the_suite() {
    for password in ["Hunter2Secret", "correcthorse", "secret"] {
        let lab = Lab::new().impatient();
        let other = case("earlier", "Open the cart", &format!("There is no \"{password}\""));
        lab.write_suite([other.clone(), sign_in(&format!("Sign in as bob with password {password}"))]);
        let output = lab.test(&["--html"]).exits(0);
        let stored = lab.all_that_is_stored();
        assert_has(&stored, "${secret:PASSWORD1_SIGN_IN}");
        assert_lacks(&stored, &format!("password {password}"));
        if password != "secret" {
            lab.assert_nowhere(password, &output);
            assert_lacks(&lab.prompts().concat(), password);
        }

        let asked = lab.model().request_count();
        lab.write_suite([sign_in("Sign in as bob with password Changed9pass")]);
        let output = lab.test(&["--replay"]).exits(0);
        assert_eq!(lab.model().request_count(), asked, "{password}: {}", output.stderr);
        assert!(lab.phone().state().inputs.contains(&"text Changed9pass".to_owned()));
        lab.assert_nowhere("Changed9pass", &output);
    }
}

#[test]
fn replaying_one_run_names_the_variable_to_set() {
    let mut lab = Lab::new().impatient();
    lab.write_suite([sign_in("Sign in as bob with password Hunter2Secret")]);
    lab.test(&[]).exits(0);
    let run = lab.last_run();
    assert_has(&lab.run(&["replay", run.to_str().unwrap()]).exits(2).stderr, "set PASSWORD1_SIGN_IN");
    lab.sandbox.set("PASSWORD1_SIGN_IN", "Hunter2Secret");
    lab.assert_nowhere("Hunter2Secret", &lab.run(&["replay", run.to_str().unwrap()]).exits(0));
}

#[test]
fn a_password_that_is_known_only_once_it_is_typed_is_removed_from_all_that_was_written_before() {
    for password in ["swordfish", "4821"] {
        let lab = Lab::new().impatient();
        lab.show_an_unmarked_field();
        let steps = format!("Get in as bob, {password}");
        lab.write_suite([
            case("earlier", &steps, "It shows \"bob\""),
            case("typing", &steps, "It shows \"bob\""),
        ]);
        let evidence = format!("I typed {password} and see bob");
        lab.model().queue([press_a_key(), pass("I see bob"), lab.typing(password), pass(&evidence)]);
        let output = lab.test(&[]).exits(0);
        let times_typed =
            || lab.phone().state().inputs.iter().filter(|input| input.ends_with(password)).count();
        assert_eq!(times_typed(), 1);
        // A number this short can also occur in times and ids, so the test looks for it with its context.
        for spelling in [
            format!(", {password}"),
            format!("type {password}"),
            format!("typed {password}"),
            format!("\"{password}\""),
        ] {
            lab.assert_nowhere(&spelling, &output);
        }
        assert_eq!(lab.rows("SELECT count(problems) FROM runs"), json!([[0]]));

        let asked = lab.model().request_count();
        let output = lab.test(&["--replay", "--case", "typing"]).exits(0);
        assert_eq!((lab.model().request_count(), times_typed()), (asked, 2));
        lab.assert_nowhere(&format!(", {password}"), &output);
    }
}

#[test]
fn running_a_case_again_does_not_write_back_a_password_that_it_typed_last_time() {
    let lab = Lab::new();
    lab.show_an_unmarked_field();
    lab.write_suite([case("typing", "Get in as bob, swordfish", "It shows \"bob\"")]);
    lab.model().queue([lab.typing("swordfish"), complete(false), complete(false)]);
    lab.test(&[]).exits(1);
    lab.assert_nowhere("swordfish", &lab.test(&["--rerun-failed"]).exits(1));
}

#[test]
fn a_short_password_on_screen_is_redacted_but_still_disproves_a_claim_that_it_is_absent() {
    let lab = Lab::new();
    lab.show(&[text_row("Greeting", "Welcome 7391")]);
    lab.write_suite([case("pin", "Use PIN: 7391", "The page does not show \"7391\"")]);
    let claim = || [pass("It does not."), picture_answer("no", "Welcome")];
    lab.model().queue([press_a_key()].into_iter().chain(claim()).chain(claim()));
    lab.assert_nowhere("Welcome 7391", &lab.test(&[]).exits(3));
}

#[test]
fn a_password_written_in_a_plan_is_recorded_as_a_secret() {
    let lab = Lab::new();
    let goal = "Open the shop, sign in as bob with password ${input.pw}";
    let skill = json!({"name": "sign_in", "version": "1.0.0", "description": "Signs in.", "goal": goal,
        "input": {"type": "object", "properties": {"pw": {"type": "string"}}}, "output": {}});
    write(lab.path("skills/sign_in/skill.yaml"), skill.to_string());
    write(
        lab.path("plan.yaml"),
        "name: p\nsteps: [{name: first, skill: sign_in, inputs: {pw: Hunter2Secret}}]",
    );
    lab.assert_nowhere(
        "Hunter2Secret",
        &lab.run(&["plan", "run", "plan.yaml", "--skills", "skills"]).exits(0),
    );
    assert_eq!(lab.phone().state().user.as_deref(), Some("bob"));
}

#[test]
fn a_kill_while_or_after_a_password_is_typed_leaves_it_in_no_file() {
    for hangs_while_typing in [true, false] {
        let lab = Lab::new();
        lab.show_an_unmarked_field();
        lab.write_suite([case("typing", "Make up a code and enter it", "It shows \"bob\"")]);
        lab.model().queue([lab.typing("swordfish"), Turn::Hang]);
        if hangs_while_typing {
            lab.phone().inject("uiInput text", 1, simulator::InjectedFault::Hang);
        }
        let is_there = || match hangs_while_typing {
            true => lab.phone().state().focus.is_some(),
            false => lab.model().request_count() == 2,
        };
        kill(lab.start_until(&["test", "suite.json"], is_there));
        assert_has(&lab.all_that_is_stored(), "llm_requested");
        assert_lacks(&lab.all_that_is_stored(), "swordfish");
    }
}

#[test]
fn an_element_that_shows_a_secret_is_painted_over_for_the_record_and_for_the_model() {
    let mut lab = Lab::new();
    lab.sandbox.set("TOKEN", "WWWWWWWWWW");
    lab.configure(json!({"agent": {"perception_mode": "screenshot"}}));
    lab.show(&[text_row("Token", "WWWWWWWWWW"), text_row("Other", "MMMMMMMMMM")]);
    lab.write_suite([case("look", "Look at ${secret:TOKEN}", " ")]);
    lab.model().queue([complete(true)]);
    lab.test(&[]).exits(0);
    // The two values are drawn in the right half of the first two rows.
    let places = std::collections::HashMap::from([("WWWW", (400, 172)), ("MMMM", (400, 252))]);
    let stored = std::fs::read(lab.last_run().join("screenshots/0000.jpeg")).unwrap();
    let picture = image::load_from_memory(&stored).unwrap().into_luma8();
    let contrast = |name: &str| {
        let (x, y) = places[name];
        let line: Vec<_> = (x..x + 90).map(|x| picture.get_pixel(x, y).0[0]).collect();
        line.iter().max().unwrap() - line.iter().min().unwrap()
    };
    assert!(contrast("WWWW") < 10 && contrast("MMMM") > 100, "{} {}", contrast("WWWW"), contrast("MMMM"));
    let sent = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, stored);
    assert_has(&lab.last_body().to_string(), &sent);
}

#[test]
fn a_secret_that_was_pasted_does_not_stay_on_the_clipboard() {
    let mut lab = Lab::new();
    lab.sandbox.set("CODE", "密语hunter2");
    lab.show_an_unmarked_field();
    lab.model().queue([
        Turn::call("open_app", json!({"text": simulator::SHOP})),
        lab.typing("${secret:CODE}"),
        complete(true),
    ]);
    lab.run(&["run", "Enter ${secret:CODE}"]).exits(0);
    assert_eq!(lab.phone().field(Field::Password), "密语hunter2");
    assert_lacks(&lab.phone().state().clipboard, "hunter2");
}

#[test]
fn commands_and_pages_redact_the_local_api_key_even_in_rows_indexed_without_it() {
    const KEY: &str = "sk-ant-api03-ABCDEFGHIJKLMNOPQRSTUV";
    let mut sandbox = Sandbox::new();
    for name in ["one", "two"] {
        native::passed(&sandbox.root().join(name), &format!("401 for key {KEY}"), 1);
    }
    sandbox.run(&["compact"]).exits(0);
    sandbox.run(&["push", "trajectories", "store"]).exits(0);
    sandbox.set("ANTHROPIC_API_KEY", KEY);
    let nested = "SELECT goal, [goal] AS list, named_struct('g', upper('') || goal) AS fields FROM runs";
    let commands = [
        &["show"][..],
        &["compare", "one", "two", "--format", "json"],
        &["sql", nested, "--format", "json"],
        &["sql", "SELECT goal FROM runs", "--from", "store", "--format", "csv"],
    ];
    let viewer = Server::view(&sandbox, &[]);
    let pages = ["/", "/search?q=401", "/runs/one"].map(|path| viewer.page(path));
    for text in commands.map(|command| sandbox.run(command).exits(0).stdout).into_iter().chain(pages) {
        assert_has(&text, "for key ${secret:ANTHROPIC_API_KEY}");
        assert_lacks(&text, KEY);
    }
}

#[test]
fn a_password_in_a_note_is_redacted_in_the_store() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("20260102_040000_0000000a"), "Sign in", 1);
    sandbox.run(&["push", "trajectories", "store"]).exits(0);
    let note =
        json!({"run_id": "20260102_040000_0000000a", "text": "the password Hunter2Secret has expired"});
    Server::view(&sandbox, &["store"]).post("/api/feedback", note);
    let notes = sandbox.run(&["sql", "SELECT text FROM feedback", "--from", "store"]).exits(0).stdout;
    assert_has(&notes, "the password •••••• has expired");
}

/// Older logs were not redacted when they were written. In those logs, only the line that typed a password
/// identifies it as a password.
#[test]
fn free_text_is_withheld_from_an_older_log_whose_typing_lines_are_damaged() {
    let lab = Lab::new();
    lab.show(&[CustomPageRow::UnmarkedPassword("Password".into())]);
    lab.write_suite([
        case("typing", "Get in as bob, swordfish", " "),
        case("other", "Get in as bob, swordfish", " "),
    ]);
    lab.model().queue([lab.typing("swordfish"), press_a_key(), complete(true), complete(true)]);
    lab.test(&[]).exits(0);
    let log = lab.run_dir("case_id = 'typing'").join("trace.jsonl");
    for file in files_under(&lab.suite_dir())
        .iter()
        .filter(|file| file.extension().is_some_and(|ending| ending != "jpeg"))
    {
        let text = read(file).replace(",\"is_redacted\":true", "").replace("••••••", "swordfish");
        write(
            file,
            text.replace("${secret:PASSWORD1_TYPING}", "swordfish")
                .replace("${secret:PASSWORD1_OTHER}", "swordfish"),
        );
    }
    let is_of_the_typing = |line: &str| {
        line.contains("\"step\":1,") && line.contains("swordfish") && !line.contains("llm_requested")
    };
    let lines: Vec<_> = read(&log)
        .lines()
        .map(|line| if is_of_the_typing(line) { "\0\0\0" } else { line }.to_owned() + "\n")
        .collect();
    write(&log, lines.concat());

    let rows = lab.rows("SELECT * FROM runs").to_string() + &lab.rows("SELECT data FROM events").to_string();
    assert_has(&rows, "[withheld");
    lab.run(&["feedback", "--dry-run", "-o", "bundle.zip"]).exits(0);
    lab.run(&["export", "html", "-o", "report"]).exits(0);
    let reports = files_under(&lab.path("report")).into_iter().map(read);
    for text in unzipped(&lab.path("bundle.zip")).into_values().chain(reports).chain([rows]) {
        assert_lacks(&text, "swordfish");
    }
    assert_eq!(lab.rows("SELECT status, steps FROM runs WHERE case_id = 'typing'"), json!([["passed", 3]]));
}
