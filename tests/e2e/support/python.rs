//! Creates test runs in the Python tool's format, line by line.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::write;

/// 2026-01-01T20:00:00Z, which is already the next day in China.
pub const LONG_AGO: f64 = 1_767_297_600.0;
pub const SERIAL: &str = "PHONE1";
/// The smallest image that a browser will show. Browsers accept it with any file extension.
const PICTURE: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\xdd\xdd\xdd\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

pub struct PythonRun {
    pub dir: PathBuf,
    pub clock: f64,
    screens: usize,
}

pub fn element(index: u32, class: &str, text: &str, placeholder: Option<&str>) -> Value {
    let bounds = format!("10,{},500,{}", index * 100, index * 100 + 80);
    json!({"index": index, "className": class, "text": text, "placeholder": placeholder, "bounds": bounds, "resourceId": "", "kind": "element"})
}

pub fn login_form() -> Vec<Value> {
    vec![
        element(1, "TextInput", "", Some("账号")),
        element(2, "TextInput", "", Some("请输入密码")),
        element(3, "Button", "登录", None),
    ]
}

impl PythonRun {
    pub fn new(dir: impl AsRef<Path>) -> Self {
        write(dir.as_ref().join("trace.jsonl"), "");
        Self::continuing(dir.as_ref().to_owned())
    }

    pub fn continuing(dir: PathBuf) -> Self {
        Self { dir, clock: LONG_AGO, screens: 0 }
    }

    /// Starts a run `seconds` later than the others, so that it is not taken for a copy of one.
    pub fn later(dir: impl AsRef<Path>, seconds: usize) -> Self {
        Self { clock: LONG_AGO + seconds as f64, ..Self::new(dir) }
    }

    /// Writes a run of two steps: a tap, then the verdict. Each call has 1,000 input and 10 output tokens.
    pub fn finished(dir: impl AsRef<Path>, goal: &str, success: bool) -> Self {
        let mut run = Self::new(dir);
        run.tap_step().closing_step(success, "Done.").meta(goal, success, "Done.");
        run
    }

    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        std::fs::File::options()
            .append(true)
            .open(self.dir.join("trace.jsonl"))
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
        self
    }

    /// Appends an event whose time is 0.1 s after the previous one.
    pub fn line(&mut self, kind: &str, mut fields: Value) -> &mut Self {
        self.clock += 0.1;
        fields["type"] = kind.into();
        fields["ts_unix"] = self.clock.into();
        self.raw(format!("{fields}\n"))
    }

    pub fn op(&mut self, op: &str, args: Value, readonly: bool) -> &mut Self {
        self.line(
            "DeviceActionEvent",
            json!({"op": op, "args": args, "success": true, "duration_ms": 50.0, "readonly": readonly}),
        )
    }

    /// Appends the hdc process that carried out an action, and then the action itself.
    pub fn action(&mut self, op: &str, args: Value, command: &str, output: &str) -> &mut Self {
        self.hdc(SERIAL, command, output);
        self.clock -= 0.101;
        self.op(op, args, false)
    }

    pub fn hdc(&mut self, serial: &str, command: &str, output: &str) -> &mut Self {
        self.op("hdc", json!({"cmd": ["-t", serial, "shell", command], "serial": serial, "stdout_preview": {"text": output}}), true)
    }

    pub fn screen(&mut self, elements: &[Value]) -> &mut Self {
        let name = format!("{:04}", self.screens);
        let line = |element: &Value| {
            let hint = element["placeholder"]
                .as_str()
                .map(|hint| format!(" placeholder=\"{hint}\""))
                .unwrap_or_default();
            let [class, text, bounds] =
                ["className", "text", "bounds"].map(|key| element[key].as_str().unwrap());
            format!("{}. {class}: \"{text}\"{hint} - ({bounds})\n", element["index"])
        };
        let tree: String = elements.iter().map(line).collect();
        let facts =
            "- **App**: com.example.shop\n- **Page**: pages/Login\n- **Screen**: 540×1170 px (native)";
        write(
            self.dir.join(format!("device_state/{name}.txt")),
            format!("### Phone\n{facts}\n\n### UI Tree\n\n```tree\n{tree}```"),
        );
        write(
            self.dir.join(format!("ui_states/{name}.json")),
            json!({"screen_width": 540, "screen_height": 1170, "elements": elements}).to_string(),
        );
        write(self.dir.join(format!("screenshots/{name}.jpeg")), PICTURE);
        self.line("FastAgentInputEvent", json!({})).hdc(SERIAL, "uitest dumpLayout", "saved").op(
            "get_ui_tree",
            json!({}),
            true,
        );
        for (kind, path) in [
            ("DeviceStateRef", format!("device_state/{name}.txt")),
            ("ScreenshotRef", format!("screenshots/{name}.jpeg")),
        ] {
            let line = json!({"type": kind, "idx": self.screens, "path": path});
            self.raw(format!("{line}\n"));
        }
        self.screens += 1;
        self
    }

    pub fn response(&mut self, thought: &str, code: &str) -> &mut Self {
        let usage = json!({"request_tokens": 1000, "response_tokens": 10, "cache_read_tokens": 400, "cache_creation_tokens": 0});
        let fields = json!({"thought": thought, "code": code, "usage": usage, "latency_ms": 40.0, "llm_role": "fast_agent", "llm_class": "ChatOpenAI"});
        self.line("FastAgentResponseEvent", fields)
    }

    pub fn tool(&mut self, name: &str, args: Value, success: bool) -> &mut Self {
        self.line("ToolExecutionEvent", json!({"tool_name": name, "tool_args": args, "success": success, "summary": "Did it", "latency_ms": 150.0}))
    }

    pub fn tap_step(&mut self) -> &mut Self {
        self.screen(&login_form()).response("I tap the button.", "click({'index': 3})");
        self.action("tap", json!({"x": 255, "y": 340}), "uitest uiInput click 255 340", "No Error").tool(
            "click",
            json!({"index": 3}),
            true,
        )
    }

    /// Appends a step that types `text`. Each line escapes the text in the same way as the Python tool.
    pub fn typing_step(&mut self, elements: &[Value], index: i32, text: &str) -> &mut Self {
        let in_python = text.replace('\\', "\\\\").replace('\'', "\\'");
        self.screen(elements)
            .response("I fill in the field.", &format!("type({{'index': {index}, 'text': '{in_python}'}})"));
        let command = format!("uitest uiInput text \"{}\"", text.replace('"', "\\\""));
        self.action("input_text", json!({"text": text}), &command, "No Error").tool(
            "type",
            json!({"index": index, "text": text}),
            true,
        )
    }

    pub fn closing_step(&mut self, success: bool, reason: &str) -> &mut Self {
        self.screen(&[element(1, "Text", "欢迎 1234", None)]).response("I am done.", "complete({})");
        self.tool("complete", json!({"success": success, "message": reason}), true);
        self.line("FastAgentEndEvent", json!({"success": success, "reason": reason}))
    }

    pub fn phase(
        &mut self,
        phase: &str,
        success: bool,
        reason: &str,
        steps: impl FnOnce(&mut Self),
    ) -> &mut Self {
        steps(self.line("PhaseStartEvent", json!({"phase": phase})));
        self.line("PhaseEndEvent", json!({"phase": phase, "success": success, "reason": reason}))
    }

    pub fn meta(&mut self, goal: &str, success: bool, reason: &str) -> &mut Self {
        let meta = json!({"schema_version": "1.0", "user_instruction": goal, "outcome": {"success": success, "reason": reason}});
        write(self.dir.join("meta.json"), meta.to_string());
        write(
            self.dir.join("console.log"),
            format!("🚀 Starting: {goal}\n🤖 Agent mode: direct execution\n"),
        );
        self
    }

    pub fn case_meta(&mut self, id: &str, outcome: Option<(bool, &str)>) -> &mut Self {
        let mut meta = json!({"test_case_id": id, "test_case_title": format!("Title of {id}"), "test_level": "L1", "device": {"serial": SERIAL}});
        if let Some((success, reason)) = outcome {
            meta["outcome"] = json!({"success": success, "reason": reason});
        }
        write(self.dir.join("meta.json"), meta.to_string());
        self
    }
}

/// Writes a suite run's `report.json` and `meta.json`. Each row has a case id and, if the case has finished,
/// its folder and verdict.
pub fn suite_files(dir: &Path, status: &str, rows: &[(&str, Option<(&str, bool)>)]) {
    let row = |(id, result): &(&str, Option<(&str, bool)>)| match result {
        Some((folder, success)) => json!({
            "id": id, "title": format!("Title of {id}"), "level": "L1", "success": success, "skipped": false, "reason": "From the report",
            "device_serial": SERIAL, "trajectory_path": format!("C:\\Users\\qa\\trajectories\\cases\\{folder}"),
        }),
        None => {
            json!({"id": id, "title": format!("Title of {id}"), "level": "L1", "success": false, "reason": "(未执行)", "device_serial": "—"})
        }
    };
    let timing =
        json!({"started_at": "2026-01-01T20:00:00+00:00", "finished_at": "2026-01-01T20:01:00+00:00"});
    let results: Vec<_> = rows.iter().map(row).collect();
    write(
        dir.join("report.json"),
        json!({"suite_id": "shop", "batch_name": "商城", "timing": timing, "results": results}).to_string(),
    );
    write(
        dir.join("meta.json"),
        json!({"type": "test", "status": status, "suite_id": "shop", "devices_used": [SERIAL]}).to_string(),
    );
}

/// Writes a completed suite run in which `good` passed and `bad` failed.
pub fn suite_run(dir: &Path) {
    for (id, success) in [("good", true), ("bad", false)] {
        let mut case = PythonRun::new(dir.join(format!("cases/{id}_0000000a")));
        case.clock += if success { 0.0 } else { 10.0 };
        case.phase("test_execution", success, "Judged.", |case| {
            _ = case.tap_step().closing_step(success, "Judged.")
        });
        case.case_meta(id, Some((success, "Judged.")));
    }
    suite_files(
        dir,
        "completed",
        &[("good", Some(("good_0000000a", true))), ("bad", Some(("bad_0000000a", false)))],
    );
}
