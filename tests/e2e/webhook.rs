//! Tests the suite summary that a webhook posts to a chat.

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::Mac;
use serde_json::{Value, json};

use crate::support::http::{read_request, respond};
use crate::support::lab::complete;
use crate::support::python::suite_files;
use crate::support::suite::{failing, passing, with};
use crate::support::{Lab, Sandbox, assert_has, assert_lacks, write};

/// Starts a fake chat bot that gives these replies in order. Returns its URL and a channel that receives each
/// request's path, with the query, and its body.
fn bot(replies: Vec<(u16, Value)>) -> (String, Receiver<(String, Value)>) {
    let (listener, (posted, posts)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = format!("http://{}/hook?key=the-bots-own-key", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for ((status, reply), stream) in replies.into_iter().zip(listener.incoming().map(Result::unwrap)) {
            let (line, body) = read_request(&stream);
            _ = posted
                .send((line.split(' ').nth(1).unwrap().to_owned(), serde_json::from_str(&body).unwrap()));
            respond(stream, status, &reply);
        }
    });
    (address, posts)
}

#[test]
fn a_summary_separates_new_and_old_failures_and_lists_flaky_cases_and_lost_phones() {
    let (lab, (url, posts)) = (Lab::with_phones(2), bot(vec![(200, json!({})); 2]));
    lab.configure(json!({"webhook": {"url": url, "chat": "slack", "when": "trouble"}}));
    lab.write_suite([passing("a")]);
    lab.test(&[]).exits(0);
    assert!(posts.try_recv().is_err());
    lab.write_suite([failing("old")]);
    lab.test(&[]).exits(1);
    assert_has(posts.try_recv().unwrap().1["text"].as_str().unwrap(), "New failures (1)\n- old");

    lab.write_suite([
        failing("old"),
        with(failing("new"), json!({"title": "<!channel> & co"})),
        passing("shaky"),
    ]);
    lab.model().when("<case>shaky", 1, complete(false));
    lab.simulator.phone(1).unplug_after(3);
    lab.test(&["--retries", "1", "--label", "build=7"]).exits(1);
    let text = posts.try_recv().unwrap().1["text"].as_str().unwrap().to_owned();
    let lines = [
        "HarmonyRun ❌ Suite shop",
        "build=7",
        "New failures (1)\n- new &lt;!channel&gt; &amp; co",
        "Still failing (1)\n- old",
        "Flaky (1)\n- shaky",
        "Lost phones (1)\n- SIM0002",
    ];
    lines.iter().for_each(|line| assert_has(&text, line));
    assert_lacks(&lab.all_that_is_stored(), "the-bots-own-key");
    assert_has(
        &lab.test(&["--case", "shaky", "--case", "old", "-d", "SIM0001"]).exits(1).stderr,
        "the webhook did not take",
    );
}

fn signature(key: &str, message: &str) -> String {
    BASE64_STANDARD.encode(
        hmac::Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes())
            .unwrap()
            .chain_update(message)
            .finalize()
            .into_bytes(),
    )
}

#[test]
fn each_chat_service_gets_its_own_format_signature_and_length_limit() {
    let mut sandbox = Sandbox::new();
    let ids: Vec<_> =
        (0..40).map(|number| format!("<at user_id=\"all\">{}{number}", "很长".repeat(30))).collect();
    let rows: Vec<_> = ids.iter().map(|id| (id.as_str(), Some((id.as_str(), false)))).collect();
    suite_files(&sandbox.root().join("shop/test_20260102_040000_0000000a"), "completed", &rows);
    sandbox.set("HARMONYRUN_WEBHOOK_SECRET", "SEC-0123456789");
    let mut post = |chat: &str, replies, code| {
        let (url, posts) = bot(replies);
        sandbox.set("HARMONYRUN_WEBHOOK_URL", url);
        write(
            sandbox.path("config.yaml"),
            format!("{{webhook: {{chat: {chat}}}, agent: {{prompt_language: zh}}}}"),
        );
        let stderr = sandbox
            .run(&[
                "export",
                "webhook",
                "trajectories/shop/test_20260102_040000_0000000a",
                "-c",
                "config.yaml",
            ])
            .exits(code)
            .stderr;
        assert_lacks(&stderr, "the-bots-own-key");
        (posts.try_iter().last().unwrap(), stderr)
    };
    let ((_, feishu), _) =
        post("feishu", vec![(200, json!({"code": 11232})), (429, json!({})), (200, json!({"code": 0}))], 0);
    assert_eq!(
        feishu["sign"],
        signature(&format!("{}\nSEC-0123456789", feishu["timestamp"].as_str().unwrap()), "")
    );
    assert_has(feishu["content"]["text"].as_str().unwrap(), "新增失败 (40)\n- ＜at");

    let ((_, wecom), _) = post("wecom", vec![(200, json!({"errcode": 0}))], 0);
    let text = wecom["text"]["content"].as_str().unwrap();
    assert!(text.len() <= 2048 && text.contains("很长") && text.contains("harmonyrun view"), "{text}");

    let ((path, _), stderr) =
        post("dingtalk", vec![(200, json!({"errcode": 310_000, "errmsg": "sign not match"}))], 3);
    assert_has(&stderr, "sign not match");
    let query: std::collections::HashMap<_, _> =
        reqwest::Url::parse(&format!("http://bot{path}")).unwrap().query_pairs().into_owned().collect();
    assert_eq!(
        query["sign"],
        signature("SEC-0123456789", &format!("{}\nSEC-0123456789", query["timestamp"]))
    );
    assert_eq!(query["key"], "the-bots-own-key");
}
