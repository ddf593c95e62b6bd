"""node-problem-detector as a contestant. No distribution packages it, so it is optional."""

import json
import shutil
import time

from tests.benchmarks import logs
from tests.benchmarks.plain_loop import PATTERNS
from tests.benchmarks.readers import LOG, PATIENCE
from tests.lab import wait_until
from tests.lab.lines import text

PROGRAM = shutil.which("node-problem-detector")
ON_A_FILE = {
    "plugin": "filelog",
    "logPath": LOG,
    "pluginConfig": {
        "timestamp": r"^.(\d{4} [\d:]{8})",
        "timestampFormat": "0102 15:04:05",
        "message": r"\] (.*)",
    },
}
ON_THE_JOURNAL = {
    "plugin": "journald",
    "logPath": "/run/log/journal",
    "pluginConfig": {"source": "kubelet"},
}


def followers():
    if not PROGRAM:
        return {}
    return {
        "node-problem-detector on the journal": lambda lab: Detector(lab.node, ON_THE_JOURNAL),
        "node-problem-detector on a file": lambda lab: Detector(lab.node, ON_A_FILE),
    }


class Detector:
    def __init__(self, node, source):
        self.node, self._source = node, source
        node.write(LOG, "")
        node.journal.log("kubelet", logs.quiet_line(0))
        # It adds \z to each pattern.
        rules = [
            {"type": "temporary", "reason": f"Rule{number}", "pattern": f"{pattern}.*"}
            for number, pattern in enumerate(PATTERNS)
        ]
        monitor = {**source, "source": "bench", "lookback": "1h", "bufferSize": 1, "rules": rules}
        node.write("/etc/monitor.json", json.dumps(monitor))
        options = ["--config.system-log-monitor=/etc/monitor.json", "--enable-k8s-exporter=false"]
        self.process = node.start(PROGRAM, *options, "--hostname-override=lab-node")
        self._wait_for("Problem detector started", 0.1)

    def write(self, lines):
        now = time.time()
        if self._source is ON_A_FILE:
            self.node.append(LOG, text(lines))
        else:
            self.node.journal.log("kubelet", *lines)
        return now

    def wait(self, every):
        self._wait_for(logs.DECISIVE_PATTERN + "}", every)
        return time.time()

    def _wait_for(self, words, every):
        output = self.process.output
        wait_until(lambda: words in output(), words, PATIENCE, every, lambda: output()[-2000:])
