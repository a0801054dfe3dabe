//! A connected phone and the models, with every use of either recorded.

use device::{App, Device, DeviceError};
use events::{Body, LlmRequested, PromptSizes, ToolCategory, ToolName, ToolRequest};
use llm::{CallProgress, ModelRequest, Reply};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::screen_observer::ScreenObserver;

use crate::verdict::Verdict;
use crate::{AgentSetup, ModelRole, Recorder, Replay};

/// Everything that a task needs while it runs.
pub(crate) struct Session<'a> {
    pub setup: &'a AgentSetup,
    pub device: &'a dyn Device,
    pub recorder: &'a Recorder,
    pub replay: Option<&'a Replay>,
    pub cancel: &'a CancellationToken,
    pub observer: ScreenObserver<'a>,
    apps: OnceCell<Vec<App>>,
}

impl<'a> Session<'a> {
    pub fn new(
        setup: &'a AgentSetup,
        device: &'a dyn Device,
        recorder: &'a Recorder,
        replay: Option<&'a Replay>,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            setup,
            device,
            recorder,
            replay,
            cancel,
            apps: OnceCell::new(),
            observer: ScreenObserver {
                settings: &setup.settings,
                device,
                recorder,
                app_versions: Default::default(),
            },
        }
    }

    /// Returns the installed apps, which are fetched from the phone only once.
    pub async fn apps(&self) -> Result<&[App], DeviceError> {
        Ok(self.apps.get_or_try_init(|| self.device.apps()).await?)
    }

    /// Returns false if the role's model is known to refuse images. That may become known only during a run.
    pub fn takes_images(&self, role: ModelRole) -> bool {
        self.setup.models.as_ref().is_some_and(|models| models.for_role(role).takes_images())
    }

    /// Calls the role's model, and records the request and the reply.
    ///
    /// If the reply may contain a password, the recorder holds it and all later events until [`Recorder::release`].
    pub async fn ask(&self, role: ModelRole, request: &ModelRequest) -> Result<Reply, llm::Error> {
        self.ask_with_sizes(role, request, PromptSizes::default()).await
    }

    /// Works like [`Self::ask`], and also records `sizes`, which has the sizes of the history and the screen's text.
    pub async fn ask_with_sizes(
        &self,
        role: ModelRole,
        request: &ModelRequest,
        sizes: PromptSizes,
    ) -> Result<Reply, llm::Error> {
        let models = self
            .setup
            .models
            .as_ref()
            .expect("only a replay that does not heal has no model, and it asks none");
        let client = models.for_role(role);
        let recorder = self.recorder;
        let call_id = recorder.new_id("c");
        let image_bytes = if client.takes_images() { request.image_bytes() } else { 0 };
        recorder.emit(Body::LlmRequested(LlmRequested {
            call_id: call_id.clone(),
            parent: recorder.open_call(),
            role: Some(role.as_str().to_owned()),
            provider: Some(client.provider().to_owned()),
            model: Some(client.model().to_owned()),
            prompt: request.blocks(),
            sizes: PromptSizes { image_bytes: image_bytes.try_into().ok(), ..sizes },
        }));
        let mut pending_text = String::new();
        let on_progress = |progress: CallProgress| match progress {
            CallProgress::Text(words) => {
                pending_text.push_str(words);
                recorder.stream_words(&recorder.redactor().redact_stream(&mut pending_text));
            }
            CallProgress::Reasoning(_) => {}
            CallProgress::Failed(failure) => {
                pending_text.clear();
                recorder.emit(Body::LlmFailed(Box::new(failure)))
            }
        };
        let reply = client.call(&call_id, request, &self.setup.settings.call, on_progress).await?;
        recorder.stream_words(&recorder.redactor().redact_sentence(&pending_text));
        // A manager's plan may spell out what its executor is about to type.
        let may_type = |call: &ToolRequest| {
            ToolName::parse(&call.name).is_some_and(|tool| {
                tool.category() == ToolCategory::Typing
                    || (tool == ToolName::Plan && recorder.screen_has_a_field())
            })
        };
        if reply.event.tool_calls.iter().any(may_type) {
            recorder.hold();
        }
        recorder.emit(Body::LlmReplied(Box::new(reply.event.clone())));
        Ok(reply)
    }

    /// Records the last step's screen as the final one too, which saves a read. Returns false if that step acted.
    pub fn reuse_last_screen_as_final(&self) -> bool {
        let screen = self.recorder.with_run(|run| {
            let last = run.steps.last().filter(|last| !last.device_ops.iter().any(|op| op.value.acts))?;
            Some(events::ScreenSeen { duration_ms: None, ..last.screen.as_ref()?.value.clone() })
        });
        let Some(screen) = screen else { return false };
        self.recorder.emit(Body::ScreenSeen(Box::new(screen)));
        true
    }

    /// Records the screen after the last action, and returns its text.
    pub async fn record_final_screen(&self, verdict: &Verdict) -> Option<String> {
        if !verdict.leaves_phone_usable() {
            return None;
        }
        Some(self.cancel.run_until_cancelled(self.observer.observe()).await?.ok()?.perception.text)
    }
}
