//! Skills as the agent's tools, as a case's stages, and as goals.

use serde_json::{Value, json};
use simulator::{SHOP, Turn};

use super::ECHO;
use crate::support::suite::{case, passing, with};
use crate::support::{Lab, Server, assert_has, assert_lacks, write};

const SKILLS: [&str; 2] = ["--skills", "skills"];

impl Lab {
    fn goal_skill(&self, name: &str, goal: &str, output: Value) {
        let manifest = json!({"name": name, "version": "1.0.0", "description": "A goal", "goal": goal, "input": super::anything(), "output": output});
        write(self.path(&format!("skills/{name}/skill.yaml")), manifest.to_string());
    }
}

#[test]
fn the_model_calls_only_the_skills_that_the_config_names() {
    let lab = Lab::new();
    let input = json!({"required": ["to"], "properties": {"to": {"type": "string"}}});
    lab.skill("read_code", json!({"input": input}), r#"result '{"code":"4711"}'"#);
    lab.skill("wipe_all", json!({}), ECHO);
    lab.skill("click", json!({}), ECHO);
    let offer =
        |name| lab.configure(json!({"skills": {"paths": [lab.path("skills")]}, "tools": {"skills": [name]}}));
    for (name, said) in [("read_cod", "did you mean `read_code`?"), ("click", "a tool `click` of its own")] {
        offer(name);
        assert_has(&lab.run(&["run", "Sign in"]).exits(2).stderr, said);
    }
    offer("read_code");
    lab.play([
        Turn::call("wipe_all", json!({})),
        Turn::call("read_code", json!({})),
        Turn::call("read_code", json!({"to": "${bob}"})),
    ]);
    assert!(lab.offered_tools().contains(&"read_code".to_owned()));
    ["there is no tool \"wipe_all\"", "\"to\" is missing", r#"{"code":"4711"}"#]
        .iter()
        .for_each(|told| assert_has(&lab.last_prompt(), told));
    assert_eq!(
        lab.calls().iter().map(|call| &call["params"]).collect::<Vec<_>>(),
        [&json!({"to": "${bob}"})]
    );
    assert_eq!(
        lab.rows("SELECT skill FROM steps WHERE ok AND skill IS NOT NULL"),
        json!([["read_code@1.0.0"]])
    );
    assert_has(
        &lab.run(&["replay", lab.last_run().to_str().unwrap()]).exits(2).stderr,
        "called the skill read_code",
    );
}

#[test]
fn a_case_uses_its_skills_outputs_and_a_check_afterwards_can_take_its_pass_back() {
    let lab = Lab::new();
    lab.skill(
        "pick",
        json!({"output": {"properties": {"name": {"type": "string"}}}}),
        r#"result '{"name":"watch"}'"#,
    );
    lab.skill("echo", json!({}), ECHO);
    lab.skill("refuse", json!({}), "error 409 'no such record'");
    lab.skill("crash", json!({}), "exit 1");
    let seeded = |step: &str| {
        let stages = json!({
            "preconditions": [{"skill": "pick", "output_as": "item"}],
            "verify": [{"type": "text_present", "text": "${item.name}"}],
            "postconditions": [{"skill": "echo", "inputs": {"undo": "${item.name}"}}],
        });
        with(case("a_seeded", step, "It shows \"Smart ${item.name}\""), stages)
    };
    lab.write_suite([seeded("Search for ${item.title}")]);
    assert_has(&lab.test(&["--check"]).exits(2).stderr, "there is no skill `pick`");
    assert_has(
        &lab.test(&["--check", "--skills", "skills"]).exits(2).stderr,
        "test_steps: in `item.title`, there is no field `title`",
    );

    let staged = |id, key: &str, skill| {
        with(passing(id), json!({key: [{"skill": skill}, {"skill": "echo", "inputs": {"after": id}}]}))
    };
    lab.write_suite([
        seeded("Search for ${item.name}"),
        staged("b_check_fails", "postconditions", "refuse"),
        staged("c_seed_fails", "preconditions", "refuse"),
        staged("d_seed_breaks", "preconditions", "crash"),
    ]);
    assert_has(&lab.test(&SKILLS).exits(1).stdout, "refuse@1.0.0: no such record");
    assert_eq!(
        lab.rows("SELECT status, failure_kind, failed_phase FROM runs ORDER BY case_id"),
        json!([
            ["passed", null, null],
            ["failed", "assertion", "postconditions"],
            ["failed", "precondition", "preconditions"],
            ["error", "skill", "preconditions"]
        ])
    );
    let echoed: Vec<_> = lab
        .calls()
        .into_iter()
        .filter(|call| call["method"] == "echo")
        .map(|call| call["params"].clone())
        .collect();
    assert_eq!(echoed, [json!({"undo": "watch"}), json!({"after": "b_check_fails"})]);
    assert_has(
        &lab.test(&["--skills", "skills", "--replay", "--case", "a_seeded"]).exits(0).stderr,
        "1 case has no recording",
    );
}

#[test]
fn one_login_serves_every_case_and_replays_with_them() {
    let mut lab = Lab::new();
    lab.sandbox.set("SHOP_PASSWORD", "the-logins-pw");
    lab.goal_skill("log_in", "Sign in as ${input.user} with password ${secret:SHOP_PASSWORD}", json!({}));
    lab.skill("echo", json!({}), ECHO);
    let stages = json!([{"skill": "echo"}, {"skill": "log_in", "inputs": {"user": "bob"}}, "The coffee mug is in the cart"]);
    lab.write_suite([with(
        case("cart", "Open the cart", "It shows \"Coffee mug\""),
        json!({"preconditions": stages, "reset": "clear_data"}),
    )]);
    lab.test(&SKILLS).exits(0);
    let asked = lab.model().request_count();
    lab.test(&["--skills", "skills", "--replay"]).exits(0);
    assert_eq!((lab.model().request_count(), lab.calls().len()), (asked, 2));
    assert_eq!(lab.phone().state().user.as_deref(), Some("bob"));
    assert_lacks(&(lab.all_that_is_stored() + &lab.prompts().concat()), "the-logins-pw");
    assert_has(&lab.run(&["hypium", "generate", "trajectories"]).exits(0).stderr, "calling the skill echo");
}

#[test]
fn a_goal_in_a_plan_is_a_run_of_its_own_and_types_no_secret_that_an_output_names() {
    let mut lab = Lab::new();
    lab.sandbox.set("PRIVATE", "not-for-the-phone");
    lab.phone().launch(SHOP);
    lab.goal_skill(
        "search",
        "Search for ${input.what}",
        json!({"required": ["price"], "properties": {"price": {"type": "number"}}}),
    );
    let steps =
        "\n  - {name: wish, skill: wish}\n  - {name: found, skill: search, inputs: {what: '${wish.for}'}}";
    lab.skill("wish", json!({}), r#"result '{"for":"${secret:PRIVATE}"}'"#);
    assert_has(&lab.plan(steps, &[]).exits(3).stderr, "a secret that its author did not write");
    assert_eq!(lab.model().request_count(), 0);

    lab.skill("wish", json!({}), r#"result '{"for":"watch"}'"#);
    assert_eq!(lab.plan(steps, &[]).output(), json!({"price": 1299}));
    let [[plan, own]] = serde_json::from_value::<[[String; 2]; 1]>(
        lab.rows("SELECT labels->>'plan_run', run_id FROM runs WHERE origin = 'run'"),
    )
    .unwrap();
    assert_has(&Server::view(&lab, &[]).page(&format!("/runs/{plan}")), &format!("href=\"/runs/{own}\""));
}
