//! Reads from a leased phone, and saves what the host archives of it.

use std::path::PathBuf;

use device::{
    CaptureOptions, Device, DeviceError, HarmonyDevice, ScreenCapture, ScreenSnapshot, SettleOptions,
};
use remote_api::UiEvent;

use super::ArchiveSettings;
use super::event_buffer::EventBuffer;
use crate::observation::to_observation;
use crate::wire::{RawScreen, ScreenState};

/// A connected phone, with the state that the host keeps for it during one lease.
pub(super) struct LeasedPhone {
    pub device: HarmonyDevice,
    /// True if the host records the screen for its archive.
    is_host_recording: bool,
    archive_folder: PathBuf,
    /// The number for the next screen in the archive, or `None` if screens are not saved.
    next_screen_number: Option<usize>,
    events: EventBuffer,
}

impl LeasedPhone {
    /// Starts the host's screen recording, if the archive needs one.
    pub async fn open(device: HarmonyDevice, archive: &ArchiveSettings, lease_id: &str) -> Self {
        let mut phone = Self {
            device,
            is_host_recording: false,
            archive_folder: archive.folder.join(lease_id),
            next_screen_number: archive.saves_screens.then_some(0),
            events: EventBuffer::default(),
        };
        if archive.saves_video {
            match phone.device.start_recording().await {
                Ok(()) => phone.is_host_recording = true,
                Err(error) => phone.warn(&error),
            }
        }
        phone
    }

    /// Saves the host's recording and restores the phone's settings. Failures are only logged.
    pub async fn close(&self) {
        if self.is_host_recording {
            match self.device.stop_recording().await {
                Ok(video) => self.save("recording.mp4", &video).await,
                Err(error) => self.warn(&error),
            }
        }
        if let Err(error) = self.device.close().await {
            self.warn(&error);
        }
    }

    fn warn(&self, error: &DeviceError) {
        tracing::warn!("{}: {error}", self.device.facts().serial);
    }

    /// Takes a snapshot, and saves it if the archive holds screens.
    pub async fn snapshot(
        &mut self,
        with_screenshot: bool,
        settle: SettleOptions,
    ) -> Result<ScreenSnapshot, DeviceError> {
        let snapshot = self.device.snapshot(with_screenshot, settle).await?;
        if let Some(number) = self.next_screen_number {
            self.next_screen_number = Some(number + 1);
            self.save(&format!("uitest_raw/{number:04}.json"), &snapshot.layout).await;
            if let Some(jpeg) = &snapshot.screenshot {
                self.save(&format!("uitest_raw/{number:04}.jpeg"), jpeg).await;
            }
        }
        Ok(snapshot)
    }

    /// Returns a state that holds only events: those after the first `received`, or else those not yet sent.
    pub async fn read_events(&mut self, received: Option<usize>) -> Result<ScreenState, DeviceError> {
        let notices = self.device.take_notices().await?;
        let events = self.events.update(notices.into_iter().map(UiEvent::from).collect(), received);
        Ok(ScreenState { events, event_count: self.events.total(), ..ScreenState::default() })
    }

    /// Builds the state for our own client, which parses the layout itself.
    pub async fn raw_state(
        &mut self,
        snapshot: ScreenSnapshot,
        events_received: usize,
    ) -> Result<ScreenState, DeviceError> {
        let ScreenSnapshot { layout, back_stack, fold, moving, .. } = snapshot;
        let layout = events::decode_text(&layout).0.into_owned();
        let raw = Some(RawScreen { layout, back_stack, fold, moving });
        Ok(ScreenState { raw, ..self.read_events(Some(events_received)).await? })
    }

    /// Builds the state for the Python tool's client.
    pub async fn observation_state(
        &mut self,
        snapshot: ScreenSnapshot,
        options: &CaptureOptions,
    ) -> Result<ScreenState, DeviceError> {
        let observation = to_observation(&ScreenCapture::of(snapshot, options)?);
        Ok(ScreenState { observation, ..self.read_events(None).await? })
    }

    /// Ends the recording that the client started, and returns its video.
    pub async fn stop_client_recording(&self) -> Result<Vec<u8>, DeviceError> {
        if self.is_host_recording {
            return Err(DeviceError::Invalid("the farm keeps this recording for itself".to_owned()));
        }
        self.device.stop_recording().await
    }

    /// Writes a file to the archive. A failure is only logged, because it must not stop the client.
    async fn save(&self, name: &str, contents: &[u8]) {
        let path = self.archive_folder.join(name);
        let write = async {
            tokio::fs::create_dir_all(path.with_file_name("")).await?;
            tokio::fs::write(&path, contents).await
        };
        if let Err(error) = write.await {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }
}
