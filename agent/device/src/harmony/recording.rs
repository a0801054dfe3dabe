//! Records the screen with the system's recorder. The same command starts and stops that recorder.

use std::time::Duration;

use super::{SharedPhone, poll_until};
use crate::error::ignore_unless_lost;
use crate::hdc::Command;
use crate::{DeviceError, Result};

const RECORDER: &str = "com.huawei.hmos.screenrecorder";
const FETCH_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_VIDEO_BYTES: usize = 1 << 30;

fn force_stop_command() -> Command {
    Command::new("aa force-stop").arg(RECORDER)
}

fn toggle_command() -> Command {
    Command::new("aa start").args(["-b", RECORDER, "-a", &format!("{RECORDER}.ServiceExtAbility")])
}

impl SharedPhone {
    pub(super) async fn start_recording(&self) -> Result<()> {
        if self.state().recording.is_some() {
            return Err(DeviceError::Invalid("the screen is already being recorded".into()));
        }
        // A recorder that is already running is stopped first, because the toggle would stop it instead of
        // starting it. Its process must end before the toggle, which would otherwise be lost.
        let processes = || Command::new("pidof").arg(RECORDER);
        let is_running = |command| async { Ok(self.shell.run(command).await?.succeeded().is_ok()) };
        if is_running(force_stop_command().then(processes())).await? {
            let limit = self.settings.effect_timeout / 4;
            poll_until(limit, || is_running(processes()), |is_running| !is_running).await?;
        }
        let name = format!("harmonyrun_{:08x}.mp4", fastrand::u32(..));
        self.shell
            .run_expecting(toggle_command().args(["--ps", "CustomizedFileName", &name]), "successfully")
            .await?;
        self.state().recording = Some(name);
        Ok(())
    }

    pub(super) async fn stop_recording(&self) -> Result<Vec<u8>> {
        let (name, address) = self
            .end_recording()
            .await?
            .ok_or_else(|| DeviceError::Invalid("the screen is not being recorded".into()))?;
        let file = format!("/data/local/tmp/{name}");
        // The video appears in the gallery before the recorder has written its index, so it may need fetching
        // again.
        let fetch = || async {
            let copy = Command::new("mediatool recv")
                .args([&address, "/data/local/tmp"])
                .with_extra_time(FETCH_TIMEOUT);
            self.shell.run(copy).await?.succeeded()?;
            let print = Command::new("cat").arg(&file).with_extra_time(FETCH_TIMEOUT);
            let video = self.shell.run(print.with_max_bytes(MAX_VIDEO_BYTES)).await;
            self.shell.run(Command::new("rm -f").arg(&file)).await?;
            Ok(video?.succeeded()?.bytes)
        };
        let has_index = |video: &Vec<u8>| memchr::memmem::rfind(video, b"moov").is_some();
        let video = poll_until(self.settings.effect_timeout, fetch, has_index).await?;
        if !has_index(&video) {
            return Err(DeviceError::failed(
                "recording the screen",
                format!("the recorder has not finished {name}, so it is left in the phone's gallery"),
            ));
        }
        self.delete_from_gallery(&address).await?;
        Ok(video)
    }

    pub(super) async fn discard_recording(&self) -> Result<()> {
        match self.end_recording().await? {
            Some((_, address)) => self.delete_from_gallery(&address).await,
            None => Ok(()),
        }
    }

    /// Stops the recorder, and returns the video's name and its address in the gallery. Returns `None` if no
    /// recording was in progress.
    async fn end_recording(&self) -> Result<Option<(String, String)>> {
        let Some(name) = self.state().recording.take() else { return Ok(None) };
        let has_stopped =
            ignore_unless_lost(self.shell.run_expecting(toggle_command(), "successfully").await)?.is_some();
        let query = || async {
            let output = self.shell.run(Command::new("mediatool query").args([&name, "-u"])).await?;
            let text = output.text();
            let mut words = text.split(['"', '\r', '\n']).map(str::trim);
            Ok(words.find(|word| word.starts_with("file://")).map(str::to_owned))
        };
        let wait_time = if has_stopped { self.settings.effect_timeout * 2 } else { Duration::ZERO };
        let mut address = poll_until(wait_time, query, Option::is_some).await?;
        if address.is_none() {
            // The recorder must not be left running. When it is stopped by force, it may still save the
            // video.
            self.shell.run(force_stop_command()).await?;
            address = poll_until(self.settings.effect_timeout / 2, query, Option::is_some).await?;
        }
        match address {
            Some(address) => Ok(Some((name, address))),
            None => Err(DeviceError::failed(
                "recording the screen",
                format!("{name} did not reach the phone's gallery"),
            )),
        }
    }

    async fn delete_from_gallery(&self, address: &str) -> Result<()> {
        self.shell.run(Command::new("mediatool delete").arg(address)).await.map(drop)
    }
}
