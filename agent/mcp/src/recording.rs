//! Starts the run in which a client's use of a phone is recorded.

use device::Device;
use events::{Origin, RunStarted};
use runs::RunId;
use runtime::{ManualRun, Passwords, Recorder, RunStorage, folder_stamp};

use crate::Server;
use crate::error::ToolError;

/// Connects to a phone that the caller has reserved, and starts a run on it.
///
/// Also returns the run's id, which is `None` if the run is not stored.
pub(crate) async fn start_run(
    server: &Server,
    serial: &str,
    client_name: Option<&str>,
) -> Result<(ManualRun, Option<RunId>), ToolError> {
    let device = Box::new(server.devices.connect(serial).await?);
    let (recorder, run_id) = match open_recorder(server, serial) {
        Ok(opened) => opened,
        Err(error) => {
            _ = device.close().await;
            return Err(error);
        }
    };
    let config = &server.loaded.config;
    let started = RunStarted {
        origin: Origin::Mcp,
        goal: Some(format!("MCP: {}", client_name.unwrap_or("an unnamed client"))),
        labels: config.logging.labels.clone(),
        config: Some(config.to_logged_json()),
        ..RunStarted::default()
    };
    Ok((ManualRun::begin(device, server.settings.clone(), recorder, started), run_id))
}

/// Returns a recorder and its run's id. If the folder of runs cannot be written, the recorder stores nothing:
/// some clients start a server in a read-only folder, and they must still be able to use a phone.
fn open_recorder(server: &Server, serial: &str) -> Result<(Recorder, Option<RunId>), ToolError> {
    let config = &server.loaded.config;
    let secrets = server.loaded.secrets([], Passwords::default(), serial)?;
    if config.is_recorded() {
        let run_id = RunId::from(folder_stamp());
        let dir = config.logging.trajectory_path.join(&run_id);
        let listener = server.backend.listener(Some(&dir));
        match Recorder::new(Some(RunStorage { dir, logs_calls: false }), secrets.clone(), listener) {
            Ok(recorder) => return Ok((recorder, Some(run_id))),
            Err(error) => tracing::warn!(
                "this session is not recorded: {error}; set logging.trajectory_path to a folder that can be written"
            ),
        }
    }
    Ok((Recorder::new(None, secrets, server.backend.listener(None))?, None))
}
