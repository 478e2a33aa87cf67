"""A scripted model server on the loopback, for OpenAI's and Anthropic's chat APIs.

    with Model(write("a.py", "x = 1\\n"), call_shell("pytest -q"), reply_with("Done.")) as model:
        ...  # Point a harness at model.url, or at model.origin for Anthropic's clients.
    assert "1 passed" in model.results[1]

Each request consumes one step, and after the last step the model replies "Done.". A step may be a
function from the `Request` to a step. `Model(sessions=choose)` serves concurrent sessions:
`choose(prompt)` returns the steps of the session that began with `prompt`.

`read`, `write`, `edit`, `search` and `call_shell` adapt to the requesting harness's tool names.
`call` uses its arguments as they are.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Event, Lock, Thread

from tests.support import model_wire

KEY = "made-up-model-key-0123456789"


@dataclass(frozen=True)
class Step:
    text: str = ""
    calls: tuple = ()
    """Pairs of a tool's name and its arguments."""
    status: int = 200
    finish_reason: str = "stop"
    """Or "length", "cut" (the stream is truncated) or "never" (it hangs)."""
    tokens: tuple = (100, 10)


@dataclass(frozen=True)
class Request:
    body: dict
    key: str
    tools: dict
    """The schema of each available tool."""
    prompts: list
    results: list
    turn: int
    """The number of earlier model responses in this session."""

    @property
    def retry_count(self):
        """The number of `WaitForMcpServers` calls that timed out, and that the model repeats."""
        return sum(result.startswith("ready: false\nStill connecting") for result in self.results)

    def find_tool(self, *names):
        """Return the first available tool in `names`, ignoring prefixes and case."""
        available_tools = {name.rpartition("__")[2].lower(): name for name in self.tools}
        return next((available_tools[name] for name in names if name in available_tools), names[0])

    def find_argument(self, tool, *names):
        properties = self.tools.get(tool, {}).get("properties", {})
        return next((name for name in names if name in properties), names[0])


def reply_with(text, **options):
    return Step(text, **options)


def call(tool, /, **arguments):
    return Step(calls=((tool, arguments),))


def fail(status):
    return Step(status=status)


def hang():
    return Step("Let me think", finish_reason="never")


def call_shell(command, **options):
    def make_step(request):
        tool = request.find_tool("terminal", "bash", "shell")
        return call(tool, **{request.find_argument(tool, "command", "cmd"): command}, **options)

    return make_step


def _call_file_tool(names, path, **options):
    def make_step(request):
        tool = request.find_tool(*names)
        return call(
            tool, **{request.find_argument(tool, "path", "file_path"): str(path)}, **options
        )

    return make_step


def read(path):
    return _call_file_tool(("read", "read_file"), path)


def write(path, content, **options):
    return _call_file_tool(("write", "write_file"), path, content=content, **options)


def search(pattern, path=".", **options):
    return _call_file_tool(("grep",), path, pattern=pattern, **options)


def edit(path, line, new):
    """Replace one whole line. The previous step must be a `read` of the file."""

    def make_step(request):
        properties = request.tools[request.find_tool("edit")]["properties"]
        if "start_anchor" in properties:
            anchor = re.search(rf"(?m)^(\d+:\w+)\|{re.escape(line)}$", request.results[-1])[1]
            change = {"start_anchor": anchor, "end_anchor": anchor, "new_content": new}
        elif "edits" in properties:
            change = {"edits": [{"oldText": line, "newText": new}]}
        else:
            change = {"old_string": line, "new_string": new}
        return _call_file_tool(("edit",), path, **change)

    return make_step


def call_in_parallel(*steps):
    """Combine the calls of `steps` into one response."""
    return lambda request: Step(
        calls=sum((_resolve_step(step, request).calls for step in steps), ())
    )


def with_token_usage(step, tokens):
    return lambda request: replace(_resolve_step(step, request), tokens=(100, tokens))


def _resolve_step(step, request):
    while callable(step):
        step = step(request)
    return step


class Model:
    def __init__(self, *steps, sessions=None):
        self.requests = []
        self._steps, self._sessions = list(steps), sessions
        self._lock, self._closed, self._ids = Lock(), Event(), count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def add_steps(self, *steps):
        self._steps += steps

    @property
    def results(self):
        """The text of each tool result, as of the last request."""
        return self.requests[-1].results

    @property
    def prompts(self):
        """The text of each of the user's messages, as of the last request."""
        return self.requests[-1].prompts

    def _take_step(self, request):
        with self._lock:
            self.requests.append(request)
            if self._sessions:
                step_index = request.turn - request.retry_count
                steps = list(self._sessions(request.prompts[0]))[step_index:]
            else:
                steps, self._steps = self._steps, self._steps[1:]
        return _resolve_step(steps[0] if steps else reply_with("Done."), request)


def _select_last_attempt(body):
    """Return `body` without the messages before a retry's prompt, which restarts the steps."""
    messages = body["messages"]
    starts = [
        index
        for index, message in enumerate(messages)
        if message["role"] == "user" and '"# Build: ' in json.dumps(message["content"])
    ]
    return body | {"messages": messages[starts[-1] :]} if len(starts) > 1 else body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (dialect := model_wire.DIALECTS.get(self.path.partition("?")[0].split("/")[-1])):
            return self.send_error(404)
        key = self.headers["x-api-key"] or self.headers.get("Authorization", "")[len("Bearer ") :]
        step = model._take_step(Request(body, key, **dialect.read(_select_last_attempt(body))))
        is_error = step.status != 200
        is_unstreamed = dialect is model_wire.ChatCompletions and not body.get("stream")
        with suppress(ConnectionError):
            self.send_response(step.status)
            self.send_header(
                "Content-Type",
                "application/json" if is_error or is_unstreamed else "text/event-stream",
            )
            self.send_header("x-should-retry", "false")
            self.end_headers()
            if is_error:
                self.wfile.write(json.dumps(model_wire.make_error_body(step.status)).encode())
                return None
            calls = [(f"call_{next(model._ids)}", *pair) for pair in step.calls]
            parts = dialect.whole(step, calls) if is_unstreamed else dialect.write(step, calls)
            self.wfile.write("".join(parts).encode())
            if step.finish_reason == "never":
                model._closed.wait()
        return None

    def log_message(self, *_):
        pass
