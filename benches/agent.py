"""What a step costs harmonyrun itself: processes, CPU time and prompt. It needs strace.

usage: agent.py HARMONYRUN

The phone is simulated, at 540x1170. The model here scrolls the shop's list until told to stop.
"""

import json
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from measure import Cost, cost_of, in_turns
from simulated import simulator

SHORT_RUN, LONG_RUN = 2, 102


class Model(BaseHTTPRequestHandler):
    steps = 0
    requests: list[dict[str, Any]]

    def next_call(self) -> tuple[str, dict[str, Any]]:
        step = len(self.requests)
        if step == 1:
            return "open_app", {"text": "com.example.shop"}
        if step == self.steps:
            return "complete", {"success": True, "message": "Done."}
        start, end = ([100 + step, y] for y in ((900, 400) if step % 2 else (400, 900)))
        return "swipe", {"coordinate": start, "coordinate2": end, "duration": 0.1}

    def do_POST(self) -> None:
        self.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        name, arguments = self.next_call()
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{len(self.requests):04}", "type": "function", "function": function}
        delta = {"content": "I scroll on, to see more of the list.", "tool_calls": [call]}
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def kilobytes(*parts: object) -> float:
    return (
        sum(len(json.dumps(part, ensure_ascii=False, separators=(",", ":")).encode()) for part in parts)
        / 1000
    )


def main(harmonyrun: str, variables: dict[str, str], scratch: Path) -> None:
    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    config = scratch / "config.yaml"
    profile = {
        "provider": "OpenAILike",
        "model": "scroller",
        "base_url": f"http://127.0.0.1:{model.server_port}/v1",
    }
    config.write_text(json.dumps({"llm_profiles": {"fast_agent": profile}}))

    def command(steps: int) -> list[str]:
        Model.steps, Model.requests = steps, []
        return [harmonyrun, "run", "Scroll the shop", "-c", str(config), "--steps", str(steps)]

    def run(steps: int) -> Cost:
        return cost_of(command(steps), variables, scratch)

    short, long = in_turns([lambda: run(SHORT_RUN), lambda: run(LONG_RUN)], rounds=3)
    print(
        f"CPU time a step       {(long.cpu_seconds - short.cpu_seconds) / (LONG_RUN - SHORT_RUN) * 1000:.1f} ms"
    )
    print(f"peak memory           {long.megabytes:.0f} MB")

    first = Model.requests[0]
    print(f"prompt, fixed part    {kilobytes(first['tools'], first['messages'][0]):.1f} KB")
    without_screen = [kilobytes(request["tools"], request["messages"][:-1]) for request in Model.requests]
    for start in range(0, 100, 25):
        print(
            f"  steps {start + 1:2} to {start + 25:<3}     at most {max(without_screen[start : start + 25]):.1f} KB"
        )

    calls = scratch / "calls"
    tracing = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve,execveat", "-o", str(calls)]
    subprocess.run(tracing + command(LONG_RUN), env=variables, cwd=scratch, capture_output=True, check=True)
    print(f"processes started     {calls.read_text().count('execve') - 1} in {LONG_RUN} steps")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    program = str(Path(sys.argv[1]).resolve())
    with simulator(program) as variables, tempfile.TemporaryDirectory() as scratch:
        main(program, variables | {"HOME": scratch}, Path(scratch))
