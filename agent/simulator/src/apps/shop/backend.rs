//! The shop's server, through which a test fills a cart and reads the orders. Each phone has its own account.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::catalogue;
use crate::SimulatedPhone;

type ApiResult = Result<Json<Value>, (StatusCode, &'static str)>;

pub(crate) async fn serve(listener: TcpListener, phones: Vec<SimulatedPhone>) -> std::io::Result<()> {
    let routes = Router::new().route("/{serial}/cart", put(fill_cart)).route("/{serial}/orders", get(orders));
    axum::serve(listener, routes.with_state(phones)).await
}

fn account<'a>(
    phones: &'a [SimulatedPhone],
    serial: &str,
) -> Result<&'a SimulatedPhone, (StatusCode, &'static str)> {
    phones.iter().find(|phone| phone.serial() == serial).ok_or((StatusCode::NOT_FOUND, "no such account"))
}

async fn fill_cart(
    State(phones): State<Vec<SimulatedPhone>>,
    Path(serial): Path<String>,
    Json(request): Json<Value>,
) -> ApiResult {
    let product = request["product"]
        .as_str()
        .and_then(|name| catalogue::search(name).next())
        .ok_or((StatusCode::NOT_FOUND, "no such product"))?;
    let quantity = request["quantity"]
        .as_u64()
        .filter(|count| (1..100).contains(count))
        .ok_or((StatusCode::BAD_REQUEST, "a quantity is from 1 to 99"))?;
    account(&phones, &serial)?.lock().shop.cart = vec![(product, quantity as u32)];
    Ok(Json(json!({"product": product.name, "price": product.price, "quantity": quantity})))
}

async fn orders(State(phones): State<Vec<SimulatedPhone>>, Path(serial): Path<String>) -> ApiResult {
    let state = account(&phones, &serial)?.lock();
    let order = |(cart, number): (&Vec<(&catalogue::Product, u32)>, u32)| {
        let items: Value = cart
            .iter()
            .map(|(product, quantity)| json!({"product": product.name, "quantity": quantity}))
            .collect();
        let total: u32 = cart.iter().map(|(product, quantity)| product.price * quantity).sum();
        json!({"number": number, "items": items, "total": total})
    };
    Ok(Json(state.shop.orders.iter().zip(1001..).map(order).collect()))
}
