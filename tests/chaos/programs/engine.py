"""An engine that streams completions, with each token computed on the GPU. Usage: JOURNAL NAME REVISION PORT

It calls CUDA only for a request, so it can sleep. At SIGTERM it finishes the requests that it has.
"""

import contextlib
import json
import os
import signal
import socketserver
import sys
import threading
import time

from work import Journal, Work

TOKEN_SECONDS = 0.08


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            lines = list(iter(lambda: self.rfile.readline().decode().strip().lower(), ""))
            headers = dict(line.split(": ", 1) for line in lines[1:])
            if body := self.rfile.read(int(headers.get("content-length", 0))):
                self.stream(json.loads(body))
            else:
                self.begin("Content-Length: 0")

    def stream(self, request):
        self.begin("Content-Type: text/event-stream\r\nTransfer-Encoding: chunked")
        value = int(request["prompt"])
        for index in range(request["max_tokens"]):
            value = work.step(value, index)
            self.chunk(f"data: {json.dumps({'choices': [{'text': str(value)}], 'pid': os.getpid()})}\n\n")
            time.sleep(TOKEN_SECONDS)
        work.churn()
        self.chunk("data: [DONE]\n\n")
        self.chunk("")

    def begin(self, headers):
        self.wfile.write(f"HTTP/1.1 200 OK\r\nConnection: close\r\n{headers}\r\n\r\n".encode())

    def chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 64


signal.signal(signal.SIGTERM, lambda *_: None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
journal = Journal(*sys.argv[1:4])
work = Work(journal)
work.churn()
with Server(("127.0.0.1", int(sys.argv[4])), Handler) as server:
    threading.Thread(target=server.serve_forever, args=[0.25]).start()
    signal.sigwait([signal.SIGTERM])
    journal.note("terminated")
    server.shutdown()
