//! Tests of how a provider's error is classified, and how the request then changes.

use llm::ErrorKind;
use serde_json::{Value, json};

use crate::requests::conversation;
use crate::server::{MockResponse, MockServer, ONCE, QUICK, call, hello, outcome_of};

async fn kind_of(response: MockResponse) -> ErrorKind {
    outcome_of("OpenAILike", response).await.result.unwrap_err().kind
}

/// Makes two calls, and the first gets `rejection`. Returns whether each HTTP request contained `word`.
async fn requests_containing(word: &str, rejection: MockResponse) -> Vec<bool> {
    let server = MockServer::start([rejection, MockResponse::ok()]).await;
    let client = server.client("OpenAILike");
    for _ in 0..2 {
        call(&client, &conversation(), ONCE).await.result.unwrap();
    }
    assert_eq!(client.takes_images(), server.last().body.to_string().contains("image_url"));
    server.received().iter().map(|received| received.body.to_string().contains(word)).collect()
}

#[tokio::test]
async fn an_empty_account_is_recognised_under_any_status() {
    for response in [
        MockResponse::json(403, json!({"error": {"code": "AccountOverdueError", "message": "No"}})),
        MockResponse::error(429, "余额不足或无可用资源包,请充值。"),
        MockResponse::error(403, "Sorry, your account balance is insufficient"),
        MockResponse::error(400, "您的账户已欠费"),
        MockResponse::json(
            200,
            json!({"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}),
        ),
    ] {
        assert_eq!(kind_of(response).await, ErrorKind::InsufficientBalance);
    }
}

#[tokio::test]
async fn a_prompt_that_is_too_long_is_recognised_in_many_wordings() {
    for message in [
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "Your request exceeded model token limit: 262144",
        "Total tokens of image and text exceed max message tokens.",
        "invalid params, context window exceeds limit",
        "Prompt exceeds max length",
        "Input is too long for requested model.",
        "Prompt 超长",
        "输入内容的长度超过了模型的限制",
    ] {
        let response = MockResponse::json(400, json!({"object": "error", "message": message, "code": 400}));
        assert_eq!(kind_of(response).await, ErrorKind::ContextOverflow, "{message}");
    }
    for message in ["max_tokens is too large: 9999", "Invalid 'tools[0].name': string too long"] {
        assert_eq!(kind_of(MockResponse::error(400, message)).await, ErrorKind::BadRequest, "{message}");
    }
}

#[tokio::test]
async fn refused_images_are_left_out_from_then_on() {
    for (status, message) in [
        (400, "messages[1]: unknown variant `image_url`, expected `text`"),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (400, "Qwen3-8B is not a multimodal model"),
        (400, "this model does not support image input"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (400, "messages.content.type 参数非法，取值范围 ['text']"),
        (400, "当前模型不支持图片输入"),
    ] {
        let held = requests_containing("image_url", MockResponse::error(status, message)).await;
        assert_eq!(held, [true, false, false], "{message}");
    }
}

#[tokio::test]
async fn other_refusals_leave_images_on_and_name_the_text_mode() {
    for message in ["Unsupported image format", "llama3.2-vision does not support tools", "不支持该图片格式"]
    {
        let client = MockServer::start([MockResponse::error(400, message)]).await.client("OpenAILike");
        let error = call(&client, &conversation(), ONCE).await.result.unwrap_err();
        assert!(client.takes_images(), "{message}");
        assert!(error.to_string().contains("agent.perception_mode to a11y"), "{error}");
    }
}

#[tokio::test]
async fn any_400_to_a_forced_tool_is_tried_once_unforced() {
    for message in ["Tool choice must be auto", "API 调用参数有误，请检查文档。"] {
        assert_eq!(
            requests_containing("tool_choice", MockResponse::error(400, message)).await,
            [true, false, false]
        );
    }
    let server = MockServer::start([
        MockResponse::error(400, "No"),
        MockResponse::error(400, "No"),
        MockResponse::ok(),
    ])
    .await;
    let client = server.client("OpenAILike");
    assert_eq!(call(&client, &conversation(), QUICK).await.failures.len(), 2);
    call(&client, &conversation(), ONCE).await.result.unwrap();
    assert!(server.last().body["tool_choice"].is_object(), "a change that did not help is forgotten");
}

#[tokio::test]
async fn reasoning_is_sent_after_a_server_asks_for_it() {
    for message in [
        "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
        "Missing `reasoning_content` field in the assistant message at message index 2.",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "思考模式下必须回传 reasoning_content",
    ] {
        let held = requests_containing(r#""reasoning_content":" ""#, MockResponse::error(400, message)).await;
        assert_eq!(held, [false, true, true], "{message}");
    }
}

#[tokio::test]
async fn reasoning_is_left_out_after_a_server_refuses_it() {
    let server = MockServer::start([
        MockResponse::error(400, "property 'reasoning_content' is unsupported"),
        MockResponse::ok(),
    ])
    .await;
    let client = server.client_of(json!({"provider": "OpenAILike", "model": "kimi-k2.5"}));
    call(&client, &conversation(), ONCE).await.result.unwrap();
    let sent = server
        .received()
        .into_iter()
        .map(|received| received.body["messages"][2]["reasoning_content"].clone());
    assert_eq!(sent.collect::<Vec<_>>(), [json!(" "), Value::Null]);
}

#[tokio::test]
async fn a_400_inside_a_stream_is_adjusted_to_and_not_repeated() {
    for error in [
        json!({"error": {"code": 400, "message": "No"}}),
        json!({"error": {"code": "400", "message": "No"}}),
        json!({"error": {"type": "invalid_request_error", "message": "No"}}),
        json!({"object": "error", "type": "BadRequestError", "message": "No"}),
    ] {
        let server = MockServer::start([MockResponse::events(json!([error]))]).await;
        let error = call(&server.client("OpenAILike"), &hello(), QUICK).await.result.unwrap_err();
        assert_eq!((error.kind, server.received().len()), (ErrorKind::BadRequest, 1));
    }
    let stream = "event:error\n:HTTP_STATUS/400\ndata:{\"code\":\"InvalidParameter\",\"message\":\"temperature is not supported\"}\n\n";
    let held = requests_containing("temperature", MockResponse::new(200, "text/event-stream", stream)).await;
    assert_eq!(held, [true, false, false]);
}
