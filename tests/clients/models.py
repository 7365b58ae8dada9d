"""Scripted models on loopback. Each asks for one tool call, then records what it is shown."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model:
    def __init__(self, tool, arguments):
        self.tool, self.arguments = tool, arguments
        self.requests = []
        self.called = False
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.requests.append(request)
                anthropic = "/messages" in self.path
                events = model.claude(request) if anthropic else model.codex(request)
                body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def shown(self):
        """Everything in the conversations that the model was sent, without the list of tools."""
        return json.dumps([r.get("messages") or r.get("input") for r in self.requests])

    def should_call(self, request):
        if self.called or self.tool not in json.dumps(request.get("tools", [])):
            return False
        self.called = True
        return True

    def claude(self, request):
        if self.should_call(request):
            name = f"mcp__fumehood__{self.tool}"
            block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(self.arguments)}
            stop = "tool_use"
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
            stop = "end_turn"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": [],
            "usage": usage,
        }
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]

    def codex(self, request):
        if self.should_call(request):
            item = {
                "type": "function_call",
                "call_id": "call_1",
                "namespace": "mcp__fumehood",
                "name": self.tool,
                "arguments": json.dumps(self.arguments),
            }
        else:
            content = [{"type": "output_text", "text": "Done."}]
            item = {"type": "message", "role": "assistant", "content": content}
        response = {"id": f"response_{len(self.requests)}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
