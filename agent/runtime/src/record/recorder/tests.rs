use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use super::*;

/// Keeps the number and the text of each notice, and whether the recorder's state was locked at the time.
#[derive(Default)]
struct Spy {
    state: OnceLock<Arc<Mutex<RecorderState>>>,
    notices: Mutex<Vec<(u64, String, bool)>>,
}

impl Listener for Spy {
    fn event(&self, event: &Event, run: &Run) {
        let Body::AgentNotice(notice) = &event.body else { return };
        assert_eq!(run.outside_steps.agent_notices.last().unwrap().seq, event.seq);
        let is_locked = self.state.get().unwrap().try_lock().is_none();
        self.notices.lock().push((event.seq, notice.text.clone(), is_locked));
    }
}

fn spied_recorder(dir: Option<&Path>) -> (Recorder, Arc<Spy>) {
    let spy = Arc::new(Spy::default());
    let storage = dir.map(|dir| RunStorage { dir: dir.to_owned(), logs_calls: false });
    let recorder = Recorder::new(storage, Secrets::default(), spy.clone()).unwrap();
    spy.state.get_or_init(|| recorder.state.clone());
    (recorder, spy)
}

#[test]
fn a_held_password_reaches_neither_the_log_nor_the_listener_and_the_listener_runs_unlocked() {
    let dir = tempfile::tempdir().unwrap();
    let (recorder, spy) = spied_recorder(Some(dir.path()));
    recorder.begin(RunStarted { goal: Some("Enter swordfish".into()), ..RunStarted::default() });
    recorder.hold();
    recorder.notice(AgentNoticeKind::Warning, "Typing swordfish");
    assert!(spy.notices.lock().is_empty());
    recorder.redact_password("swordfish");
    recorder.release();
    assert_eq!(*spy.notices.lock(), [(1, "Typing ${secret:PASSWORD1}".to_owned(), false)]);
    assert!(!std::fs::read_to_string(dir.path().join(TRACE_LOG)).unwrap().contains("swordfish"));
}

#[test]
fn the_listener_gets_the_events_of_several_threads_in_order() {
    let (recorder, spy) = spied_recorder(None);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..100 {
                    recorder.notice(AgentNoticeKind::Warning, "Tick");
                }
            });
        }
    });
    assert!(spy.notices.lock().iter().map(|(seq, ..)| *seq).eq(0..400));
}

/// Stops in its first event until it is told to go on. Then it writes each notice to `console.log`, as a printer does.
struct SlowListener {
    log: PathBuf,
    has_stopped: mpsc::Sender<()>,
    go_on: Mutex<mpsc::Receiver<()>>,
}

impl Listener for SlowListener {
    fn event(&self, event: &Event, run: &Run) {
        let Body::AgentNotice(notice) = &event.body else { return };
        if event.seq == 0 {
            self.has_stopped.send(()).unwrap();
            // The time limit only turns a deadlock into a failure.
            self.go_on.lock().recv_timeout(Duration::from_secs(60)).unwrap();
        }
        self.append(&format!("{} ({})", notice.text, run.outside_steps.agent_notices.len()));
    }

    fn words(&self, words: &str) {
        self.append(words);
    }
}

impl SlowListener {
    fn append(&self, line: &str) {
        let earlier = std::fs::read_to_string(&self.log).unwrap_or_default();
        std::fs::write(&self.log, format!("{earlier}{line}\n")).unwrap();
    }
}

/// Runs `meanwhile` while another thread is in the listener, and returns what the listener wrote.
///
/// `meanwhile` gets a function that lets the listener go on.
fn while_the_listener_is_busy(meanwhile: impl FnOnce(&Recorder, &dyn Fn())) -> String {
    let dir = tempfile::tempdir().unwrap();
    let log = dir.path().join("console.log");
    let (has_stopped, stopped) = mpsc::channel();
    let (resume, go_on) = mpsc::channel();
    let listener = Arc::new(SlowListener { log: log.clone(), has_stopped, go_on: Mutex::new(go_on) });
    let storage = RunStorage { dir: dir.path().to_owned(), logs_calls: false };
    let recorder = Recorder::new(Some(storage), Secrets::default(), listener).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| recorder.notice(AgentNoticeKind::Warning, "First"));
        stopped.recv().unwrap();
        meanwhile(&recorder, &|| resume.send(()).unwrap());
    });
    std::fs::read_to_string(log).unwrap()
}

#[test]
fn a_busy_listener_blocks_no_other_thread_and_gets_the_rest_in_order() {
    let written = while_the_listener_is_busy(|recorder, go_on| {
        recorder.notice(AgentNoticeKind::Warning, "Second");
        recorder.stream_words("Words");
        recorder.hold();
        recorder.notice(AgentNoticeKind::Warning, "Third");
        recorder.release();
        assert_eq!(recorder.with_run(|run| run.outside_steps.agent_notices.len()), 3);
        go_on();
    });
    assert_eq!(written, "First (1)\nSecond (2)\nWords\nThird (3)\n");
}

#[test]
fn a_password_in_a_queued_event_is_removed_from_what_the_listener_writes() {
    let written = while_the_listener_is_busy(|recorder, go_on| {
        recorder.notice(AgentNoticeKind::Warning, "Typing swordfish");
        go_on();
        recorder.redact_password("swordfish");
    });
    assert_eq!(written, "First (1)\nTyping ${secret:PASSWORD1} (2)\n");
}

#[test]
fn a_run_can_finish_after_its_listener_has_panicked() {
    struct PanickingListener;
    impl Listener for PanickingListener {
        fn event(&self, event: &Event, _run: &Run) {
            assert!(matches!(event.body, Body::RunFinished(_)));
        }
    }
    let recorder = Recorder::new(None, Secrets::default(), Arc::new(PanickingListener)).unwrap();
    let notice =
        std::thread::scope(|scope| scope.spawn(|| recorder.notice(AgentNoticeKind::Warning, "Tick")).join());
    assert!(notice.is_err());
    let run = recorder.finish(RunFinished::new(events::Status::Passed, None));
    assert_eq!(run.status(), events::Status::Passed);
}
