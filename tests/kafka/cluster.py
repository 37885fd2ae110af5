"""Three brokers from tools/kafka, and which of them has which role. Brokers go by their node ids."""

import contextlib
import os
import signal

from kafka.errors import KafkaError

from tests.kafka.broker import Broker, wait_until


class Cluster(Broker):
    REPLICAS = 3
    NODES = (1, 2, 3)

    def __init__(self, folder):
        super().__init__(folder, "--cluster")

    def kill(self):
        for node in self.NODES:
            with contextlib.suppress(ProcessLookupError):
                self.kill_node(node)
        self._tool("stop", self.folder)

    def kill_node(self, node):
        os.kill(int((self.folder / f"node-{node}" / "pid").read_text()), signal.SIGKILL)

    def restore(self):
        """Start the brokers that were killed, and wait until another may fail."""
        self.start()
        wait_until(self._in_sync, seconds=180)

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def leaders(self, topic):
        with self.admin() as admin:
            return [partition["leader_id"] for partition in admin.describe_topics([topic])[0]["partitions"]]

    def transaction_coordinators(self):
        """Return those that have an open transaction."""
        with self.admin() as admin:
            found = admin.list_transactions(state_filters=["Ongoing"])
        return [node for node, transactions in found.items() if transactions]

    def group_coordinators(self):
        with self.admin() as admin:
            return [node for node in self.NODES if admin.list_groups(broker_ids=[node])]

    def _in_sync(self):
        with contextlib.suppress(KafkaError), self.admin() as admin:
            partitions = [each for topic in admin.describe_topics() for each in topic["partitions"]]
            return all(len(each["isr_nodes"]) == self.REPLICAS for each in partitions)
