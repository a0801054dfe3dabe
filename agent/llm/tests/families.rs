//! Tests of the built-in model table, and of how a profile overrides it.

use llm::{Client, Coordinates, Prices, Profile};
use serde_json::{Value, json};

use crate::requests::conversation;
use crate::server::{MockResponse, MockServer, ONCE, call, profile};

fn resolve(written: Value) -> Client {
    Client::new(&profile(written), &Prices::default(), |name| name.ends_with("_KEY").then(|| "key".into()))
        .unwrap()
}

async fn body_for(written: Value) -> Value {
    let server = MockServer::start([MockResponse::ok()]).await;
    call(&server.client_of(written), &conversation(), ONCE).await.result.unwrap();
    server.last().body
}

#[test]
fn the_name_gives_the_coordinates_and_whether_images_are_sent() {
    use Coordinates::*;
    for (model, coordinates, takes_images) in [
        ("qwen3-vl-plus", Thousandths, true),
        ("Qwen/Qwen3-VL-8B-Instruct", Thousandths, true),
        ("qwen3-vl:8b", Thousandths, true),
        ("qwen3.7-plus", Thousandths, true),
        ("qwen4-max", Thousandths, true),
        ("z-ai/glm-4.5v", Thousandths, true),
        ("GLM-4.1V-9B-Thinking", Thousandths, true),
        ("glm-5v-turbo", Thousandths, true),
        ("Qwen2.5-VL-72B", Pixels, true),
        ("claude-sonnet-5-5", Pixels, true),
        ("deepseek-flash", Pixels, true),
        ("unknown", Pixels, true),
        ("deepseek-v4-pro", Pixels, false),
        ("qwen3.7-max", Pixels, false),
        ("qwen3:8b", Pixels, false),
        ("glm-4.6", Pixels, false),
    ] {
        let client = resolve(json!({"model": model}));
        assert_eq!((client.coordinates(), client.takes_images()), (coordinates, takes_images), "{model}");
    }
}

#[tokio::test]
async fn a_text_only_model_gets_a_note_in_place_of_each_picture() {
    let body = body_for(json!({"provider": "DeepSeek", "model": "deepseek-v4-pro"})).await;
    let screen = body["messages"][4]["content"].as_str().unwrap();
    assert!(screen.starts_with("Screen\n\n(A picture is left out"), "{screen}");
}

#[tokio::test]
async fn each_claude_model_gets_only_what_it_accepts_and_room_to_think() {
    for (model, has_temperature, is_forced, limit) in [
        (Some("claude-opus-4-20250514"), true, true, 8192),
        (Some("claude-sonnet-4-6"), true, true, 8192),
        (Some("anthropic/claude-opus-4.7"), false, true, 8192),
        (Some("claude-sonnet-5"), false, true, 32_000),
        (Some("claude-fable-5-1"), false, false, 32_000),
        (None, false, false, 32_000),
    ] {
        let body = body_for(json!({"model": model})).await;
        assert_eq!(body["model"], model.unwrap_or("claude-sonnet-5-5"));
        let sent = (body["temperature"].is_number(), body["tool_choice"].is_object(), &body["max_tokens"]);
        assert_eq!(sent, (has_temperature, is_forced, &json!(limit)), "{model:?}");
        assert_eq!(body["tools"].as_array().unwrap().len(), if is_forced { 2 } else { 1 });
    }
    assert!(resolve(json!({})).warnings().is_empty());
    assert!(resolve(json!({"temperature": 0.7})).warnings()[0].starts_with("`temperature` is not sent"));
}

#[tokio::test]
async fn a_profile_overrides_the_table() {
    let traits = json!({
        "images": true, "forced_tool": true, "temperature": false, "send_reasoning": "never",
        "max_output_tokens": 77, "coordinates": "thousandths",
    });
    let written = json!({"provider": "DeepSeek", "model": "deepseek-v4-pro", "traits": traits});
    assert_eq!(resolve(written.clone()).coordinates(), Coordinates::Thousandths);
    let body = body_for(written).await;
    assert_eq!(body["messages"][4]["content"][1]["type"], "image_url");
    assert!(body["tool_choice"].is_object() && body["temperature"].is_null());
    assert!(body["messages"][2]["reasoning_content"].is_null());
    assert_eq!(body["max_tokens"], 77);

    let misspelt = serde_json::from_value::<Profile>(json!({"traits": {"image": false}}));
    assert!(misspelt.unwrap_err().to_string().contains("unknown field `image`"));
}

#[tokio::test]
async fn a_profile_may_set_its_own_price() {
    let usage = json!({"input_tokens": 1_000_000, "output_tokens": 500_000});
    let server = MockServer::start([MockResponse::json(200, json!({"content": [], "usage": usage}))]).await;
    let client = server.client_of(json!({"traits": {"price": {"input": 1, "output": 4}}}));
    assert_eq!(call(&client, &conversation(), ONCE).await.result.unwrap().event.cost_usd, Some(3.0));
}
