"""Asks the brokers what we may do, with requests that change nothing.

It uses kafka-python whatever `kafka.client` is, since librdkafka can send no such request for a transaction.
"""

import time
from collections.abc import Sequence
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import HeartbeatRequest
from kafka.protocol.metadata import CoordinatorType
from kafka.protocol.producer import AddOffsetsToTxnRequest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.python_client import PythonAdmin
from stream_cls.streams.kafka.python_options import admin_options

_NOBODY = "stream-cls-check"
_PAUSE_SECONDS = 0.1
_STARTING = (
    errors.CoordinatorNotAvailableError,
    errors.CoordinatorLoadInProgressError,
    errors.NotCoordinatorError,
)


class Rights(PythonAdmin):
    """Kafka looks at the rights before anything else. So a request from nobody fails, and shows them."""

    def __init__(self, servers: Sequence[str], settings: KafkaSettings) -> None:
        super().__init__(KafkaAdminClient, admin_options(servers, settings), settings.timeout_seconds)

    def on_topic(self, topic: str) -> set[str] | None:
        """Return operations such as `DescribeConfigs`, or None if the brokers do not tell."""
        [found] = self._call(lambda: self._inner.describe_topics([topic]), [topic])
        if found["error_code"] == errors.TopicAuthorizationFailedError.errno:
            return set()
        names = found.get("authorized_operations")
        return {name.title().replace("_", "") for name in names} if names else None

    def may_create(self, topic: str) -> bool:
        """The right may be on the topic or on the cluster, so ask for a trial."""
        request = {topic: {"num_partitions": 1, "replication_factor": 1}}
        reply = self._call(lambda: self._inner.create_topics(request, validate_only=True, raise_errors=False))
        return not issubclass(errors.for_code(reply["topics"][0]["error_code"]), errors.AuthorizationError)

    def may_read_group(self, group: str) -> bool | None:
        """None says that the group has no coordinator."""
        request = HeartbeatRequest(
            group_id=group, generation_id=-1, member_id=_NOBODY, group_instance_id=None
        )
        answer = self._ask_coordinator(CoordinatorType.GROUP, group, request)
        return None if answer in _STARTING else answer is not errors.GroupAuthorizationFailedError

    def may_write_transactions(self, transactional_id: str, group: str) -> bool | None:
        """None says that the brokers have no transactions. Starting one would fence a running worker."""
        request = AddOffsetsToTxnRequest(
            transactional_id=transactional_id,
            producer_id=-1,
            producer_epoch=-1,
            group_id=group,
            max_version=3,
        )
        answer = self._ask_coordinator(CoordinatorType.TRANSACTION, transactional_id, request)
        if answer in (*_STARTING, errors.IncompatibleBrokerVersion, errors.UnsupportedVersionError):
            return None
        return answer is not errors.TransactionalIdAuthorizationFailedError

    def creates_topics_on_use(self) -> bool | None:
        """None says that we may not read the brokers' settings."""

        def ask() -> bool | None:
            broker = str(self._inner.describe_cluster()["brokers"][0]["broker_id"])
            resource = ConfigResource(ConfigResourceType.BROKER, broker, ["auto.create.topics.enable"])
            found = self._inner.describe_configs([resource], config_filter="all")["broker"][broker]
            return found["auto.create.topics.enable"]["value"] == "true" if found else None

        return self._call(ask)

    def _ask_coordinator(self, kind: Any, key: str, request: Any) -> type[Exception]:
        """On a new cluster, being asked for a coordinator is what makes the brokers start one."""

        async def send() -> Any:
            node = await self._inner._find_coordinator_id(key, kind)
            return await self._inner._manager.send(request, node_id=node)

        def ask() -> Any:
            try:
                return errors.for_code(self._inner._manager.run(send).error_code)
            except (errors.BrokerResponseError, errors.IncompatibleBrokerVersion) as error:
                return type(error)

        deadline = time.monotonic() + self._timeout
        while (answer := self._call(ask)) in _STARTING and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        return answer  # type: ignore[no-any-return]
