//! Simulated HarmonyOS phones and a scripted model, behind the real protocols on loopback.
//!
//! [`Simulator::start`] is an ordinary function. The servers run on a runtime of their own, so a
//! test may block, await or spawn a program while they serve, and they stop when it is dropped.
//!
//! ```ignore
//! let simulator = Simulator::start([PhoneOptions::default()])?;
//! let server = simulator.hdc_address();       // speaks hdc's client-to-server protocol
//! let phone = simulator.phone(0);             // serial SIM0001, on the launcher, 540×1170
//!
//! phone.launch(SHOP);
//! let (x, y) = phone.locate("search").unwrap();   // by id or text
//! // … tap and type through the protocol …
//! assert_eq!(phone.field(Field::Search), "pa$$word");
//! assert_eq!(phone.state().page, "pages/Index");
//!
//! phone.switch(|switches| switches.transition_captures = 3);
//! phone.inject("uiInput click", 1, Fault::Hang);
//! phone.unplug_after(5);
//!
//! let model = simulator.model();              // at openai_base_url() or anthropic_base_url()
//! model.queue([Turn::status(500), Turn::call("click", json!({"index": 99}))]);
//! // … from the third request on, its script answers …
//! model.when("<case>checkout", 3, Turn::status(503));     // an outage for one case alone
//! assert_eq!(model.requests()[0].body["model"], MODEL_NAME);
//! ```
//!
//! [`PhoneOptions`] says what a phone is, [`Switches`] and [`Fault`] what can go wrong on it, and
//! [`Snapshot`] what a test can read. [`Turn`] is what the model can be told to answer.
//! `docs/simulator.md` lists the apps, the commands and the goals that the model knows.

#![deny(missing_docs)]

mod apps;
mod commands;
mod hdc;
mod model;
mod phone;
mod shell;
mod ui;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub use crate::apps::{CAMERA, Field, LAUNCHER, SETTINGS, SHOP};
pub use crate::model::{Call, MODEL_NAME, Model, Reply, Request, Turn};
pub use crate::phone::{
    CartBug, DumpFault, Fault, Fold, Link, Phone, PhoneOptions, PopUp, Row, Snapshot, Switches, Timings,
    agent_library,
};

/// Some phones behind one hdc server, and a model, each on a free loopback port.
pub struct Simulator {
    hdc_address: SocketAddr,
    shop_address: SocketAddr,
    phones: Vec<Phone>,
    model: Model,
    runtime: Option<Runtime>,
}

impl Simulator {
    /// Starts the servers, with a phone for each of the options; there may be none.
    pub fn start(phones: impl IntoIterator<Item = PhoneOptions>) -> io::Result<Self> {
        let phones: Vec<_> = phones.into_iter().map(Phone::new).collect();
        let (hdc, http, shop) = (listen()?, listen()?, listen()?);
        let model = Model::new(http.local_addr()?);
        let hdc_address = hdc.local_addr()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(phones.len().clamp(2, 8))
            .thread_name("simulator")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let simulator =
            Self { hdc_address, shop_address: shop.local_addr()?, phones, model, runtime: Some(runtime) };
        let _inside = handle.enter();
        handle.spawn(hdc::serve(TcpListener::from_std(hdc)?, simulator.phones.clone()));
        handle.spawn(model::serve(TcpListener::from_std(http)?, simulator.model.clone()));
        handle.spawn(apps::shop::backend::serve(TcpListener::from_std(shop)?, simulator.phones.clone()));
        Ok(simulator)
    }

    /// Starts the servers with this many ordinary phones, from `SIM0001` on.
    pub fn with_phones(count: usize) -> io::Result<Self> {
        Self::start((1..=count).map(PhoneOptions::numbered))
    }

    /// What `HDC_SERVER_HOST` and `HDC_SERVER_PORT` should name.
    pub fn hdc_address(&self) -> SocketAddr {
        self.hdc_address
    }

    /// The shop's server: `PUT /SERIAL/cart` with a `product` and a `quantity`, and `GET /SERIAL/orders`.
    pub fn shop_url(&self) -> String {
        format!("http://{}", self.shop_address)
    }

    /// The scripted model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The phones, in the order given.
    pub fn phones(&self) -> &[Phone] {
        &self.phones
    }

    /// The phone at an index, from 0. Panics if there is none.
    pub fn phone(&self, index: usize) -> &Phone {
        &self.phones[index]
    }
}

fn listen() -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl Drop for Simulator {
    /// Returns once every port is closed. A runtime may not be dropped inside another, hence the thread.
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        std::thread::spawn(move || drop(runtime)).join().ok();
    }
}
