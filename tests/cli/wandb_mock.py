"""Runs the real `wandb sweep` and `wandb agent` against a stand-in server on loopback.

Usage, inside a network namespace of its own: wandb_mock.py SWEEP_FILE TRIALS_AS_JSON
"""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

OWNER = {"id": "1", "name": "scatflow", "entity": {"id": "1", "name": "team"}}


class Server(ThreadingHTTPServer):
    def __init__(self, trials):
        super().__init__(("127.0.0.1", 0), Handler)
        self.trials, self.config = list(enumerate(trials)), None

    def answer(self, operation, variables):
        if operation == "UpsertSweep":
            self.config = variables["config"]
            sweep = {"name": "search", "project": OWNER}
            return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}
        if operation == "SweepWithRuns":
            return {"project": {"sweep": {"config": self.config, "runs": {"edges": []}}}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "agent"}}}
        if operation == "Heartbeat":
            is_idle = self.trials and not json.loads(variables["runState"])
            return {
                "agentHeartbeat": {"commands": json.dumps([self.next_run()] if is_idle else [])}
            }
        return {"viewer": {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}}}

    def next_run(self):
        number, drawn = self.trials.pop(0)
        config = yaml.safe_load(self.config)
        fixed = {key: entry for key, entry in config["parameters"].items() if "value" in entry}
        arguments = fixed | {key: {"value": value} for key, value in drawn.items()}
        run = {"run_id": f"trial{number}", "program": config["program"], "args": arguments}
        return {"type": "run", **run}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"]).group(1)
        reply = json.dumps({"data": self.server.answer(operation, request.get("variables"))})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(reply.encode())


def main(sweep_file, trials):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under unshare --net"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    server = Server(trials)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["WANDB_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
    subprocess.run(["wandb", "sweep", "--project", "scatflow", sweep_file], check=True)
    subprocess.run(["wandb", "agent", f"--count={len(trials)}", "team/scatflow/search"], check=True)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
