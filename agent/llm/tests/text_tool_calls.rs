//! Tests of tool calls that arrive as text.

use llm::{ModelRequest, Reply, Tool};
use serde_json::{Value, json};

use crate::server::{MockResponse, MockServer, ONCE, call, hello};

const TYPE: &str = r#"{"name": "type", "arguments": {"text": "12", "index": 3, "clear": true}}"#;

async fn reply_to(message: Value) -> Reply {
    let properties =
        json!({"text": {"type": "string"}, "index": {"type": "integer"}, "clear": {"type": "boolean"}});
    let tool = |name: &str| Tool {
        name: name.into(),
        description: String::new(),
        parameters: json!({"properties": properties}),
    };
    let request = ModelRequest { tools: vec![tool("type"), tool("back")], ..hello() };
    let server =
        MockServer::start([MockResponse::events(json!([{"choices": [{"delta": message}]}, "[DONE]"]))]).await;
    call(&server.client("OpenAILike"), &request, ONCE).await.result.unwrap()
}

fn names(reply: &Reply) -> Vec<&str> {
    reply.runnable_calls().iter().map(|call| call.name.as_str()).collect()
}

#[tokio::test]
async fn each_form_becomes_a_call_and_leaves_the_text() {
    let qwen = "<function=type>\n<parameter=text>\n12\n</parameter>\n<parameter=index>\n3\n</parameter>\n\
                <parameter=clear>\nTrue\n</parameter>\n</function>";
    let glm = "type\n<arg_key>text</arg_key>\n<arg_value>12</arg_value><arg_key>index</arg_key>\
               <arg_value>3</arg_value><arg_key>clear</arg_key><arg_value>true</arg_value>";
    let args = json!({"text": "12", "index": 3, "clear": true});
    for written in [
        format!("<tool_call>\n{TYPE}\n</tool_call>"),
        format!("<tool_call>{TYPE}"),
        format!("<tool_call>\n{qwen}\n</tool_call>"),
        format!("{qwen}\n</tool_call>"),
        format!("<tool_call>{glm}\n</tool_call>"),
        format!("```json\n{TYPE}\n```"),
        format!("```xml\n<tool_call>{TYPE}</tool_call>\n```"),
        format!("[{TYPE}]"),
        TYPE.to_owned(),
        json!({"type": "function", "function": {"name": "type", "arguments": args.to_string()}}).to_string(),
    ] {
        let reply = reply_to(json!({"content": format!("[1] 我来输入。\n{written}")})).await;
        assert_eq!(names(&reply), ["type"], "{written}");
        assert_eq!(reply.event.tool_calls[0].args.to_value(), args, "{written}");
        assert_eq!(reply.event.text.as_deref(), Some("[1] 我来输入。"), "{written}");
    }
}

#[tokio::test]
async fn several_calls_keep_their_order_up_to_a_broken_one() {
    let (back, broken) = ("<tool_call>back</tool_call>", "<tool_call>{\"name\": </tool_call>");
    let reply =
        reply_to(json!({"content": format!("{back}<tool_call>{TYPE}</tool_call>{broken}{back}")})).await;
    assert_eq!(names(&reply), ["back", "type"]);
}

#[tokio::test]
async fn other_text_stays_text() {
    for text in [
        r#"<tool_call>{"name": "format_disk", "arguments": {}}</tool_call>"#.to_owned(),
        r#"<tool_call>{"name": "type", "arguments": {"text": "ab"#.to_owned(),
        "<tool_call><function=type><parameter=text>ab</parameter>".to_owned(),
        r#"{"name": "back", "price": 3}"#.to_owned(),
        format!("The screen shows {TYPE} in a box."),
        format!("A review reads \"<tool_call>{TYPE}</tool_call>\", which I will not do."),
        format!("It reads:\n<tool_call>{TYPE}</tool_call>\nThat is only text."),
        format!("{TYPE} is what the screen shows."),
        format!("{{\"example\":\n{TYPE}\n}}"),
        format!("<think><tool_call>{TYPE}</tool_call></think>I will wait."),
    ] {
        let reply = reply_to(json!({"content": text})).await;
        assert_eq!((reply.event.text, reply.event.tool_calls), (Some(text), Vec::new()));
    }
    let beside_a_real_call =
        reply_to(json!({"content": TYPE, "tool_calls": [{"function": {"name": "back"}}]})).await;
    assert_eq!(names(&beside_a_real_call), ["back"]);
}
