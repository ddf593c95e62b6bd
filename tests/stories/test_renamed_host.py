"""cloud-init renames the host, and writes the settings, after the daemon has started."""

from tests.lab import wait_until
from tests.lab.lines import logrus
from tests.lab.rke2 import Rke2Node
from tests.lab.webhook import Receiver

DUPLICATE = "registration.duplicate-node"
REJECTED = "Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password'"


def last_command(notice):
    return notice["finding"]["next"][-1].splitlines()[-1]


def test_advice_has_the_present_name_and_is_corrected_when_that_changes(lab, node):
    hook, worker = Receiver(lab.servers), Rke2Node(lab)
    node.configure(f'[[webhook]]\nurl = "{hook.url}"\n')  # nothing is read again for a minute
    worker.install_rke2()
    worker.start_rke2()
    daemon = node.daemon()

    node.run("hostname", "worker-2", check=True)
    worker.log_rke2("error", REJECTED)
    opened = daemon.wait_for("finding.opened", DUPLICATE)
    assert last_command(opened) == "kubectl delete node worker-2"
    hook.wait_for("finding.opened", DUPLICATE)

    node.run("hostname", "worker-3", check=True)
    updated = daemon.wait_for("finding.updated", DUPLICATE)
    assert last_command(updated) == "kubectl delete node worker-3"
    hook.wait_for("finding.updated", DUPLICATE)
    assert "lab-node" not in str([request.json["data"] for request in hook.requests])


def test_a_webhook_gets_advice_from_the_settings_as_they_are_now(lab, node):
    hook, worker = Receiver(lab.servers), Rke2Node(lab)
    node.configure(f'[[webhook]]\nurl = "{hook.url}"\n')
    worker.install_rke2()
    worker.start_rke2()
    node.daemon()
    node.write("/etc/rancher/rke2/config.yaml", "node-name: edge-7\n")
    node.journal.log("rke2-agent", logrus("error", REJECTED))
    (request,) = wait_until(lambda: hook.requests)
    assert last_command(request.json["data"]) == "kubectl delete node edge-7"


def test_a_name_that_comes_back_is_announced_again(lab, node):
    worker = Rke2Node(lab)
    worker.install_rke2()
    worker.start_rke2()
    daemon = node.daemon()
    worker.log_rke2("error", REJECTED)
    daemon.wait_for("finding.opened", DUPLICATE)
    for name in ("worker-2", "lab-node"):
        node.run("hostname", name, check=True)
        worker.log_rke2("error", REJECTED)
        step = f"kubectl delete node {name}"
        wait_until(lambda step=step: last_command(daemon.alarms()[-1]) == step)
