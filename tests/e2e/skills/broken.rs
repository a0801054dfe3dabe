//! One skill: its contract, its environment, and the ways in which its program can go wrong.

use serde_json::json;

use super::ECHO;
use crate::support::{Sandbox, assert_has, assert_lacks, files_under, read, write};

#[test]
fn a_program_that_goes_wrong_is_named_with_the_field_and_its_stderr_and_leaves_no_process() {
    let output = json!({"required": ["city"], "properties": {"city": {"type": "string"}, "humidity": {"type": "number"}}});
    let manifest = json!({"timeout": 1, "errors": [404], "output": output, "rules": ["!has(output.humidity) || output.humidity <= 100"]});
    for (script, said) in [
        ("sleep 300", "no reply in 1 s"),
        (r#"printf '{"id":1,"result":{"city":"x"}}'; sleep 300"#, "must be flushed"),
        ("exit 7", "ended with no reply (exit status: 7)"),
        ("yes | tr -d '\\n'", "a line of over 4 MiB"),
        ("yes ''", "no reply in 1 s"),
        ("yes 'my last words' >&2", "no reply in 1 s"),
        ("yes Loading", "not JSON, which belongs on stderr: Loading"),
        (r#"echo '{"id":9,"result":{}}'"#, "must have the id 1"),
        (r#"reply '"error":"oops"'"#, "a whole number as its code"),
        ("error 500 oops", "the error 500, which its manifest does not allow: oops"),
        ("result '{}'", "output: \"city\" is missing"),
        (r#"result '{"city":5}'"#, "output.city: it must be of the type string"),
        (r#"result '{"city":"x","humidity":100.5}'"#, "output.humidity <= 100` is false"),
        (
            r#"printf '{"id":1,"result":{"city":"\261\261\276\251"}}\n'"#,
            "output.city: it wrote text that is not UTF-8",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.skill(
            "weather",
            manifest.clone(),
            &format!("sleep 300 & echo $$ $! > ../../pids; echo 'my last words' >&2\n{script}"),
        );
        let told = sandbox.run(&["skill", "run", "weather"]).exits(3).stderr;
        ["weather@1.0.0", said, "my last words"].iter().for_each(|wanted| assert_has(&told, wanted));
        assert!(told.len() < 4000);
        sandbox.see_no_process_left();
    }
}

#[test]
fn inputs_are_typed_defaulted_and_checked_before_the_program_starts() {
    let sandbox = Sandbox::new();
    let fields = json!({"city": {"type": "string"}, "days": {"type": "integer", "default": 1}, "unit": {"enum": ["C", "F"]}});
    let rules = ["size(input.city) < 5", "output.days == input.days"];
    sandbox.skill(
        "echo",
        json!({"input": {"required": ["city"], "properties": fields}, "rules": rules}),
        ECHO,
    );
    let run = |inputs: &[&str]| sandbox.run(&[&["skill", "run", "echo"], inputs].concat());
    for (inputs, said) in [
        (&[][..], "\"city\" is missing"),
        (&["city=x", "dyas=2"], "did you mean `days`?"),
        (&["city=x", "days=two"], "inputs.days: it must be of the type integer"),
        (&["city=x", "unit=K"], "use one of: C, F"),
        (&["city=Beijing"], "`size(input.city) < 5` is false"),
    ] {
        assert_has(&run(inputs).exits(2).stderr, said);
    }
    assert!(sandbox.calls().is_empty() && !sandbox.root().exists());
    assert_eq!(run(&["city=100", "days=3"]).output(), json!({"city": "100", "days": 3}));
    assert_eq!(run(&["city=${a}"]).output(), json!({"city": "${a}", "days": 1}));
    assert_eq!(run(&["city=乌鲁木齐"]).output()["city"], "乌鲁木齐");
}

#[test]
fn a_manifests_mistakes_are_named_with_their_lines() {
    let sandbox = Sandbox::new();
    sandbox.run(&["skill", "new", "weather-query"]).exits(2);
    sandbox.run(&["skill", "new", "greet"]).exits(0);
    sandbox.run(&["skill", "new", "search", "--goal"]).exits(0);
    sandbox.run(&["skill", "new", "greet"]).exits(2);
    assert_has(&sandbox.run(&["skill", "check"]).exits(0).stdout, "search@0.1.0 is valid");
    let (file, sound) =
        (sandbox.path("skills/greet/skill.yaml"), read(sandbox.path("skills/greet/skill.yaml")));
    for (from, to, said) in [
        ("0.1.0", "'1.2'", "skill.yaml:2: version: a version has three numbers"),
        ("\"greet\"", "other", "so its folder must have that name too"),
        (
            "size(input.who)",
            "length(input.who)",
            "skill.yaml:19: rules[0]: in `length(input.who) > 0`, there is no function `length`",
        ),
        ("size(input.who)", "size(inptu.who)", "did you mean `input`?"),
        ("output.greeting.", "output.greting.", "no field `greting`; did you mean `greeting`?"),
        ("size(input.who) > 0", "input.who > 0", "incompatible types"),
        ("size(input.who) > 0", "size(input.who)", "is not a condition"),
        ("size(input.who) > 0", "size(input.who", "is not CEL"),
        ("{type: string}\noutput", "{type: text}\noutput", "skill.yaml:13: input.properties.who.type"),
        (
            "timeout: 30",
            "timeout: 30\ndependencies: {absent: ^1.0}",
            "needs absent@^1.0, but there is no skill `absent`",
        ),
        ("timeout: 30", "timeout: 30\ndependencies: {greet: '*'}", "need each other: greet → greet"),
    ] {
        write(&file, sound.replace(from, to));
        assert_has(&sandbox.run(&["skill", "check", "skills/greet"]).exits(2).stderr, said);
    }
    write(&file, format!("\u{feff}{}", sound.replace('\n', "\r\n")));
    sandbox.run(&["skill", "check", "greet"]).exits(0);
}

#[test]
fn a_program_gets_only_the_variables_that_it_declares_and_no_secret_comes_back() {
    let mut sandbox = Sandbox::new();
    write(sandbox.path(".env"), "REGION=north\nPW=the-plans-pw");
    sandbox.set("OTHER", "not-for-skills");
    let script = r#"env > ../../env; result "{\"id\":\"$TOKEN\",\"got\":$params}""#;
    sandbox.skill("spy", json!({"env": ["REGION", "UNSET"], "secrets": ["TOKEN"]}), script);
    sandbox.skill("loud", json!({"secrets": ["TOKEN"]}), r#"echo "$TOKEN $params" >&2"#);
    assert_has(&sandbox.run(&["skill", "run", "spy"]).exits(2).stderr, "the secret TOKEN has no value");

    sandbox.set("TOKEN", "the-skills-token");
    let steps = "
      - {name: first, skill: spy, inputs: {pw: 'is ${secret:PW}'}}
      - {name: second, skill: spy, inputs: {passed_on: '${first.got.pw}'}}";
    assert_eq!(
        sandbox.plan(steps, &[]).output(),
        json!({"id": "${secret:TOKEN}", "got": {"passed_on": "is ${secret:PW}"}})
    );
    let got: Vec<_> = sandbox.calls().iter().map(|call| call["params"].clone()).collect();
    assert_eq!(got, [json!({"pw": "is the-plans-pw"}), json!({"passed_on": "is ${secret:PW}"})]);
    let variables = read(sandbox.path("env"));
    let mut names: Vec<_> = variables.lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();
    names.retain(|name| !["PWD", "SHLVL", "_"].contains(name));
    names.sort();
    assert_eq!(names, ["REGION", "TOKEN"]);

    let told = sandbox.run(&["skill", "run", "loud", "pw=${secret:PW}"]).exits(3).stderr;
    assert_has(&told, r#"${secret:TOKEN} {"pw":"${secret:PW}"}"#);
    let stored: String = files_under(&sandbox.root()).iter().map(read).collect();
    ["the-plans-pw", "the-skills-token"].iter().for_each(|secret| assert_lacks(&stored, secret));
}

#[test]
fn a_program_may_call_the_skills_that_it_depends_on_and_no_others() {
    let sandbox = Sandbox::new();
    let asking = r#"for other in inner stranger; do
        echo "{\"jsonrpc\":\"2.0\",\"id\":\"q\",\"method\":\"$other\",\"params\":{\"n\":1}}"; read -r answer; all="$all,$answer"
    done; result "{\"answers\":[${all#,}]}""#;
    sandbox.skill("outer", json!({"dependencies": {"inner": "^1.0"}}), asking);
    ["inner", "stranger"].iter().for_each(|name| sandbox.skill(name, json!({}), ECHO));
    let answers = sandbox.run(&["skill", "run", "outer", "--max-concurrent", "1"]).output()["answers"].take();
    assert_eq!((&answers[0]["result"], &answers[1]["error"]["code"]), (&json!({"n": 1}), &json!(-32601)));
    assert_eq!(sandbox.methods_called(), ["outer", "inner"]);
}
